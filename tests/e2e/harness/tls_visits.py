"""Short visits to a listener with TLS that echoes lines."""

import contextlib
import ssl
from pathlib import Path
from typing import NamedTuple

from .clients import Peer, connect
from .scenes import is_echoed


class Visit(NamedTuple):
    resumed: bool
    ticket: ssl.SSLSession
    certificate: bytes
    version: str
    cipher: str

    def showed(self, pair):
        return self.certificate == ssl.PEM_cert_to_DER_cert(Path(pair.certificate).read_text())


def visit(gw, context, ticket=None, name="localhost"):
    """Returns None if the client is refused."""
    with contextlib.suppress(ssl.SSLError, ConnectionError), connect(gw.address()) as plain:
        tls = context.wrap_socket(plain.sock, server_hostname=name, session=ticket)
        with Peer(tls) as client:
            if is_echoed(client):
                shown = tls.getpeercert(binary_form=True)
                return Visit(tls.session_reused, tls.session, shown, tls.version(), tls.cipher()[0])
    return None
