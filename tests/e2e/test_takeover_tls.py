"""TLS across a takeover."""

import pytest
from harness.presence import named_listener

pytestmark = pytest.mark.threaded


def test_a_ticket_of_the_old_process_resumes_in_the_new(succession, certs, own):
    old = succession.next({"listeners": [{**named_listener(), "tls": certs.server._asdict()}]})
    context = certs.client_context()
    with old.connect(tls=context) as client:
        client.send_line("ID a")
        assert client.read_line() == "ID a"
        ticket = client.sock.session
    plain = succession.replace().connect()
    assert own(
        context.wrap_socket(plain.sock, False, server_hostname="localhost", session=ticket)
    ).session_reused
