"""Settings that need a client's first bytes get them, and no default works against them."""

import pytest
from harness import record
from harness.hooks import Answer, Hook
from harness.scenes import is_echoed, serving


@pytest.fixture
def hook(own):
    return own(Hook(lambda _: Answer(body={"identity": "ann"})))


@pytest.mark.parametrize("relayed", [True, False])
@pytest.mark.parametrize("protocol", ["line", "raw"])
def test_a_hook_that_names_the_client_gets_its_frame(gateway, backend, hook, protocol, relayed):
    keys = {"identity": {"from": "auth"}, "auth": {"url": hook.url}}
    if protocol == "line":
        keys["heartbeat"] = {"ping": "PING"}
    with gateway(serving(protocol, relayed and backend(), **keys)).connect() as client:
        assert is_echoed(client, "LOGIN ann")
    assert hook.requests[0].json["frame"].strip() == "LOGIN ann"


def test_with_dial_accept_the_hook_is_asked_before_any_frame(gateway, backend, hook):
    upstream = backend(lambda peer: (peer.send_line("welcome"), record(peer)))
    keys = {"identity": {"from": "auth"}, "auth": {"url": hook.url}, "dial": "accept"}
    with gateway(serving("raw", upstream, **keys)).connect() as client:
        assert client.read_line() == "welcome"
    assert "frame" not in hook.requests[0].json


def test_a_raw_login_goes_to_the_hook_and_is_not_published(gateway, hook):
    gw = gateway(serving("raw", messages="event", auth={"url": hook.url}))
    with gw.connect() as client:
        client.send("LOGIN hunter2")
        gw.wait_event("open")
        client.send("reading")
    gw.wait_event("close")
    assert "".join(event["text"] for event in gw.events("message")) == "reading"
    assert hook.requests[0].json["frame"] == "LOGIN hunter2"


def test_on_raw_the_hash_is_of_the_name_in_the_first_frame(gateway, backend):
    pool = [backend(), backend()]
    identity = {"from": "first_frame", "trust_client": True}
    gw = gateway(serving("raw", pool, balance="hash", identity=identity))
    for number in range(40):
        with gw.connect() as client:
            assert is_echoed(client, f"meter-{number}")
    assert all(upstream.peers for upstream in pool)
