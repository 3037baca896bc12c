"""Every key under `limits`, exact over two workers."""

import contextlib
import re
import time
from pathlib import Path

import pytest

from harness import wait_until
from harness.scenes import is_echoed, serving, wait_closed

pytestmark = pytest.mark.threaded


def admitted(gateway, count=1, **options):
    """Connects `count` clients together, and returns those that are served."""
    clients = []
    for _ in range(count):
        # A refusal may be a reset that is there before connect() returns.
        with contextlib.suppress(ConnectionResetError):
            clients.append(gateway.connect(**options))
    return [client for client in clients if is_echoed(client)]


def test_connections(gateway, backend):
    upstream = backend()
    gw = gateway(serving("raw", upstream, limits={"connections": 7}))
    served = admitted(gw, 40)
    assert len(served) == len(upstream.peers) == 7
    assert gw.wait_metric("idlegate_refusals_total", 33, cause="connections") == 33
    assert all(map(is_echoed, served))
    served.pop().close()
    served += wait_until(lambda: admitted(gw, 10), "the place to be free")
    assert len(served) == 7


def test_per_address(gateway):
    gw = gateway(serving("line", limits={"per_address": 3}))
    first, second = (admitted(gw, 20, source=host) for host in ("127.0.0.2", "127.0.0.3"))
    assert (len(first), len(second)) == (3, 3)
    assert gw.wait_metric("idlegate_refusals_total", 34, cause="per_address") == 34
    first.pop().reset()
    assert len(wait_until(lambda: admitted(gw, 5, source="127.0.0.2"), "the place")) == 1
    assert admitted(gw, source="127.0.0.3") == []


def test_a_limit_is_for_its_own_listener(gateway):
    (listener,) = serving("line", limits={"connections": 2, "per_address": 2})["listeners"]
    gw = gateway({"listeners": [{**listener, "name": name} for name in "ab"]})
    served = [admitted(gw, 5, listener=name) for name in "ab"]
    assert list(map(len, served)) == [2, 2]


def test_accept_rate(gateway):
    gw = gateway(serving("line", limits={"accept_rate": "10/s"}))
    began = time.monotonic()
    served = admitted(gw, 100)
    # A second's worth may come at once.
    assert 10 <= len(served) <= 10 + 10 * (time.monotonic() - began)
    gw.wait_metric("idlegate_refusals_total", 100 - len(served), cause="accept_rate")
    assert all(map(is_echoed, served))
    wait_until(lambda: admitted(gw), "the rate to allow another")


def test_an_accept_rate_below_one_a_second_admits_one_at_a_time(gateway):
    assert len(admitted(gateway(serving("line", limits={"accept_rate": "1/h"})), 10)) == 1


def test_allow_and_deny(gateway):
    limits = {"allow": ["127.0.0.0/29", "::1"], "deny": "127.0.0.4/31"}
    gw = gateway(serving("line", limits=limits))
    served = [host for host in range(1, 10) if admitted(gw, source=f"127.0.0.{host}")]
    assert served == [1, 2, 3, 6, 7]
    assert gw.wait_metric("idlegate_refusals_total", 4, cause="address") == 4


def test_max_message(gateway):
    gw = gateway(serving("line", messages="event", limits={"max_message": "1KiB"}))
    fits, too_long, endless = gw.connect(), gw.connect(), gw.connect()
    fits.send(b"x" * 1024 + b"\r\n")
    too_long.send(b"y" * 1025 + b"\n")
    endless.send(b"z" * 4096)
    wait_closed(gw, too_long, "protocol_error")
    wait_closed(gw, endless, "protocol_error")
    assert [event["text"] for event in gw.wait_events(1, "message")] == ["x" * 1024]
    assert len(gw.events("close")) == 2


def test_the_soft_descriptor_limit_is_raised_to_the_hard_one(gateway):
    gw = gateway(serving("line"), descriptors="64:1000")
    assert re.search(r"Max open files +1000 +1000", Path(f"/proc/{gw.pid}/limits").read_text())
    assert len(admitted(gw, 200)) == 200
