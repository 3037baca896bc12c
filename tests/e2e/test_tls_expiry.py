"""A session ticket outlives a process, but not the certificates that earned it."""

import ssl
import time

import pytest
from harness import wait_until
from harness.scenes import serving
from harness.tls_visits import visit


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
            visits.append(visit(gw, context, visits[-1].ticket))
        if time.time() < end:
            break
    assert [each and each.resumed for each in visits] == [False, True, True]

    wait_until(lambda: time.time() > end + 1.1, "the certificate to expire", timeout=60)
    assert [visit(gw, context, each.ticket) for each in visits] == [None] * 3


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_a_ticket_of_the_released_version_resumes_after_takeovers(
    succession, certs, released, version
):
    context = certs.client_context()
    context.maximum_version = ssl.TLSVersion[version]
    old = succession.next(serving("line", tls=certs.server._asdict()), binary=released)
    ticket = visit(old, context).ticket
    for _ in range(2):
        assert visit(succession.replace(), context, ticket).resumed
