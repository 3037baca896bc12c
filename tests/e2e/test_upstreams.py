"""Pools of upstreams: who is chosen, and what happens when one is down."""

import pytest

from harness import free_port, wait_until
from harness.scenes import PING_PONG, serving, wait_closed


def named(name):
    def script(peer):
        peer.send_line(name)
        peer.read_to_end()

    return script


def reach(gateway, **options):
    """A new client, and the name of the backend that it got."""
    client = gateway.connect(**options)
    client.send_line("hello")
    return client, client.read_line()


def who_answers(gateway, **options):
    client, name = reach(gateway, **options)
    client.close()
    return name


@pytest.mark.threaded
def test_least_connections_fills_the_emptiest_upstream(gateway, backend):
    gw = gateway(serving("line", [backend(named(name)) for name in "abc"], heartbeat=PING_PONG))
    sessions = [reach(gw) for _ in range(30)]
    assert sorted(name for _, name in sessions) == ["a"] * 10 + ["b"] * 10 + ["c"] * 10
    for client, name in sessions:
        if name == "b":
            client.close()
    gw.wait_events(10, "close")
    wait_until(lambda: gw.metric("idlegate_upstream_connections") == 20, "the counts to fall")
    refill = [reach(gw) for _ in range(10)]
    assert [name for _, name in refill] == ["b"] * 10


def test_first_fails_over_in_order_and_returns(gateway, backend):
    port = free_port()
    pool = [f"127.0.0.1:{port}", backend(named("second")), backend(named("third"))]
    gw = gateway(serving("line", pool, balance="first", heartbeat=PING_PONG))
    assert {who_answers(gw) for _ in range(5)} == {"second"}
    backend(named("first"), port=port)
    wait_until(lambda: who_answers(gw) == "first", "the first upstream to be tried again")


def test_hash_keeps_an_address_on_one_upstream_and_moves_only_those_of_a_dead_one(gateway, backend):
    pool = {name: backend(named(name), port=free_port()) for name in "abc"}
    gw = gateway(serving("line", list(pool.values()), balance="hash", heartbeat=PING_PONG))

    def placement():
        return [who_answers(gw, source=f"127.0.0.{host}") for host in range(2, 62)]

    before = placement()
    assert set(before) == set(pool)
    assert placement() == before
    pool["b"].close()
    after = placement()
    assert "b" not in after
    assert all(new == old for old, new in zip(before, after) if old != "b")


def test_hash_follows_the_identity_where_there_is_one(gateway, backend):
    pool = [backend(named(name)) for name in "abc"]
    identity = {"from": "first_frame", "trust_client": True}
    gw = gateway(serving("line", pool, balance="hash", identity=identity, heartbeat=PING_PONG))
    assert len({who_answers(gw, source=f"127.0.0.{host}") for host in range(2, 22)}) == 1


def test_a_failed_upstream_is_set_aside_and_no_byte_is_lost_on_the_way_to_the_next(
    gateway, backend
):
    live = backend()
    gw = gateway(
        serving("line", [f"127.0.0.1:{free_port()}", live], balance="first", heartbeat=PING_PONG)
    )
    for number in range(100):
        with gw.connect() as client:
            client.send(f"early {number}\nPING\n")
            assert {client.read_line(), client.read_line()} == {f"early {number}", "PONG"}
    assert 1 <= gw.metric("idlegate_upstream_connect_failures_total") < 50
    assert gw.metric("idlegate_upstream_up", upstream=live.address) == 1
    assert gw.metric("idlegate_upstream_up") == 1


def test_with_every_upstream_down_a_client_is_told_and_service_resumes_by_itself(gateway, backend):
    ports = free_port(), free_port()
    gw = gateway(
        serving(
            "line",
            [f"127.0.0.1:{port}" for port in ports],
            goodbye="BYE {reason}",
            heartbeat=PING_PONG,
        )
    )
    for _ in range(3):
        client, answer = reach(gw)
        assert answer == "BYE upstream_unreachable"
        client.half_close()
        wait_closed(gw, client, "upstream_unreachable")
    # With no other choice, an upstream that was set aside is tried at once.
    backend(named("back"), port=ports[1])
    assert who_answers(gw) == "back"
