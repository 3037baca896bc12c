"""A certificate authority for tests, made with the openssl command."""

import itertools
import ssl
import subprocess
from typing import NamedTuple


class Pair(NamedTuple):
    """Two paths. `_asdict()` gives the keys of a listener's `tls`."""

    certificate: str
    key: str


class Authority:
    """`ca` is the path of its certificate; `server` is a Pair for localhost, 127.0.0.1 and ::1."""

    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self._paths = (directory / str(number) for number in itertools.count())
        self._root = self._make(f"test authority {directory.name}")
        self.ca = self._root.certificate
        self.server = self.issue("localhost", "DNS:localhost,IP:127.0.0.1,IP:::1")

    def issue(self, common_name, alt_names=None):
        return self._make(
            common_name,
            *("-CA", self._root.certificate, "-CAkey", self._root.key),
            *("-addext", "basicConstraints=CA:FALSE"),
            *(("-addext", f"subjectAltName={alt_names}") if alt_names else ()),
        )

    def client_context(self, pair=None):
        """Trusts this authority, and presents `pair` if it is given."""
        context = ssl.create_default_context(cafile=self.ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if pair:
            context.load_cert_chain(*pair)
        return context

    def server_context(self, pair=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*(pair or self.server))
        return context

    def _make(self, common_name, *options):
        path = next(self._paths)
        pair = Pair(f"{path}.crt", f"{path}.key")
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
        files = ["-out", pair.certificate, "-keyout", pair.key]
        command = [*request.split(), "-subj", f"/CN={common_name}", *files, *options]
        subprocess.run(command, check=True, capture_output=True)
        return pair
