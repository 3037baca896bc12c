"""A session ticket is worth no more than the certificates that earned it."""

import contextlib
import ssl
import time

import pytest
from harness import connect, wait_until
from harness.clients import Peer
from harness.scenes import is_echoed, serving


def visit(gw, context, session=None):
    """Returns whether it resumed, and its newest ticket; or None if it was refused."""
    with contextlib.suppress(ssl.SSLError, ConnectionError), connect(gw.address()) as plain:
        tls = context.wrap_socket(plain.sock, server_hostname="localhost", session=session)
        with Peer(tls) as client:
            if is_echoed(client):
                return tls.session_reused, tls.session
    return None


@pytest.mark.parametrize("expiring", ["leaf", "intermediate"])
@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_a_client_cannot_resume_once_its_chain_has_expired(gateway, certs, version, expiring):
    tls = {**certs.server._asdict(), "client_ca": certs.ca}
    gw = gateway(serving("line", tls=tls, identity={"from": "certificate"}))
    # On a loaded machine the first certificate may expire before it has been used.
    for lifetime in 3, 10, 30:
        end = int(time.time()) + lifetime
        ends = (end, end + 3600) if expiring == "leaf" else (end + 3600, end)
        context = certs.client_context(certs.issue_chain("meter-7", *ends))
        context.maximum_version = ssl.TLSVersion[version]
        visits = [visit(gw, context)]
        while visits[-1] and len(visits) < 3:
            visits.append(visit(gw, context, visits[-1][1]))
        if time.time() < end:
            break
    assert [each and each[0] for each in visits] == [False, True, True]

    wait_until(lambda: time.time() > end + 1.1, "the certificate to expire", timeout=60)
    assert [visit(gw, context, ticket) for _, ticket in visits] == [None] * 3
