"""Revoked certificates, and names that must be the certificate's."""

import shutil
import ssl
import time

import harness
import pytest
from harness import mqtt, wait_until
from harness.scenes import serving
from harness.tls_visits import visit


def checking(certs, crl, **keys):
    tls = {**certs.server._asdict(), "client_ca": certs.ca, "crl": crl, **keys}
    return serving("line", tls=tls)


def test_a_revoked_client_can_neither_connect_nor_resume(gateway, certs):
    crl, stolen = certs.revocation_list(), certs.issue("stolen")
    gw = gateway(checking(certs, crl))
    contexts = [certs.client_context(stolen), certs.client_context(stolen)]
    contexts[0].maximum_version = ssl.TLSVersion.TLSv1_2
    tickets = {context: visit(gw, context).ticket for context in contexts}
    assert all(visit(gw, *each).resumed for each in tickets.items())

    shutil.copy(certs.revocation_list(stolen), crl)
    gw.wait_log("took up the changed files")
    for context, ticket in tickets.items():
        assert not visit(gw, context, ticket) and not visit(gw, context)
    assert visit(gw, certs.client_context(certs.issue("honest")))


@pytest.mark.parametrize("trusted", ["root", "both"])
def test_the_issuer_needs_a_list_and_may_itself_be_revoked(gateway, certs, tmp_path, trusted):
    middle = harness.Authority(tmp_path / "middle", parent=certs)
    pair = middle.issue("meter-7")
    chain = middle.bundle(pair.certificate, middle.ca)
    context = certs.client_context((chain, pair.key))
    ca = certs.ca if trusted == "root" else certs.bundle(certs.ca, middle.ca)
    own = middle.revocation_list()
    for lists, admitted in [
        ([own], True),
        ([own, certs.revocation_list()], True),
        ([certs.revocation_list()], False),
        ([own, certs.revocation_list(middle.root)], False),
    ]:
        gw = gateway(checking(certs, certs.bundle(*lists), client_ca=ca))
        assert bool(visit(gw, context)) == admitted


def test_an_expired_list_refuses_everybody_even_with_a_ticket(gateway, certs):
    context = certs.client_context(certs.issue("meter-7"))
    # On a loaded machine the first list may expire before it has been used.
    for lifetime in 3, 10, 30:
        end = int(time.time()) + lifetime
        gw = gateway(checking(certs, certs.revocation_list(ends=end)))
        first = visit(gw, context)
        if time.time() < end:
            break
    wait_until(lambda: time.time() > end + 1.1, "the list to expire", timeout=60)
    assert not visit(gw, context, first.ticket) and not visit(gw, context)
    gw.wait_log("a revocation list in .* expired on")
    assert gw.metric("idlegate_certificate_expiry_seconds", kind="crl") < 0


def test_an_expired_list_can_stay_in_use(gateway, certs):
    stolen = certs.issue("stolen")
    crl = certs.revocation_list(stolen, ends=time.time() - 60, form="DER")
    gw = gateway(checking(certs, crl, expired_crl="use"))
    assert not visit(gw, certs.client_context(stolen))
    context = certs.client_context(certs.issue("honest"))
    assert visit(gw, context, visit(gw, context).ticket).resumed


@pytest.mark.parametrize("field", ["client_id", "username"])
def test_a_client_must_use_its_certificates_name(gateway, certs, mosquitto, field):
    broker = mosquitto()
    tls = {**certs.server._asdict(), "client_ca": certs.ca}
    identity = {"from": "certificate", "must_match": field, "namespace": "fleet/"}
    gw = gateway(serving("mqtt", broker, tls=tls, identity=identity))
    context = certs.client_context(certs.issue("meter-7"))

    def answer(client_id, username, level=4):
        with gw.connect(tls=context) as client:
            client.send(mqtt.connect(client_id, level=level, login=username and (username, "pw")))
            return client.read(4)[3]

    right, wrong = ("meter-7", "meter-8"), ("meter-8", "meter-7")
    if field == "username":
        right, wrong = wrong, right
    assert [answer(*wrong), answer(*wrong, level=5), answer(wrong[0], None)] == [5, 0x87, 5]
    gw.wait_metric("idlegate_failed_handshakes_total", 3, reason="denied")
    assert "New client connected" not in broker.log_path.read_text()
    assert answer(*right) == 0
    gw.wait_event("online", identity="fleet/meter-7")


def test_a_reload_revokes_a_client_that_has_connected_but_sent_no_hello(gateway, certs, own):
    crl, stolen = certs.revocation_list(), certs.issue("stolen")
    gw = gateway(checking(certs, crl))
    client = own(gw.connect())
    gw.wait_metric("idlegate_accepted_total")
    shutil.copy(certs.revocation_list(stolen), crl)
    assert gw.admin("POST", "/reload").status == 200
    with pytest.raises(ssl.SSLError, match="revoked"):
        own(
            certs.client_context(stolen).wrap_socket(client.sock, server_hostname="localhost")
        ).recv()
