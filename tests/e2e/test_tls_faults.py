"""Peers that break off a TLS exchange, or do not speak TLS."""

import contextlib
import ssl
import threading

import pytest
from harness import wait_until, websocket
from harness.hooks import Answer, Hook


@pytest.fixture
def patient(gateway, certs):
    listener = {"protocol": "line", "messages": "echo", "tls": certs.server._asdict()}
    return gateway(
        {"listeners": [{**listener, "timeouts": {"heartbeat": "5m", "handshake": "5m"}}]}
    )


def test_plain_http_is_turned_away_at_once(patient, own):
    own(patient.connect()).send("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    patient.wait_log("protocol_error: http request")


def test_the_log_has_the_alert_of_a_client_that_distrusts_the_certificate(patient):
    with pytest.raises(ssl.SSLCertVerificationError):
        patient.connect(tls=ssl.create_default_context())
    patient.wait_log("protocol_error: tlsv1 alert unknown ca")


def test_an_upstream_that_speaks_no_tls_fails_at_once(gateway, backend, certs, own):
    upstream = backend(lambda peer: (peer.send("220 welcome\r\n"), peer.read_to_end()))
    listener = {"protocol": "raw", "upstream": upstream.address, "upstream_tls": {"ca": certs.ca}}
    gw = gateway({"listeners": [{**listener, "timeouts": {"connect": "5m"}}]})
    own(gw.connect()).send("hello")
    gw.wait_log("upstream .*: wrong version number")


def test_a_close_notify_while_the_hook_is_asked_is_giving_up(gateway, backend, certs, own):
    answer = threading.Event()
    hook = own(Hook(lambda _: answer.wait(30) and Answer()))
    listener = {"protocol": "websocket", "upstream": backend(None).address}
    secure = {"tls": certs.server._asdict(), "auth": {"url": hook.url, "timeout": "5m"}}
    gw = gateway({"listeners": [listener | secure]})
    client = own(gw.connect(tls=certs.client_context()))
    client.send(websocket.request())
    wait_until(lambda: hook.requests, "the call to the hook")
    client.sock.setblocking(False)
    with contextlib.suppress(ssl.SSLError):
        client.sock.unwrap()
    gw.wait_metric("idlegate_failed_handshakes_total", reason="client_closed")
    answer.set()
