"""The default idle timeout of `raw` gives way to any deadline that the user sets."""

import pytest
from harness.scenes import is_echoed, serving


@pytest.mark.parametrize(
    "key, reason",
    [("heartbeat", "heartbeat_timeout"), ("client_idle", "idle_timeout"), ("lifetime", "lifetime")],
)
def test_a_raw_session_gets_the_whole_hour_that_it_was_given(gateway, backend, key, reason):
    gw = gateway(serving("raw", backend(), {key: "1h"}))
    with gw.connect() as client:
        assert is_echoed(client)
        session = gw.admin("GET", f"/sessions/{gw.wait_event('open')['session']}").json
    assert session["deadline"]["reason"] == reason
    assert session["deadline"]["in_ms"] > 50 * 60_000
