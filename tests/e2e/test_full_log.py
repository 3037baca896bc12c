"""While the event log is full, senders take turns, leavers go offline, and losses are one gap."""

import contextlib
import threading

import pytest
from harness import wait_until
from harness.hooks import Answer, Hook
from harness.messages import (
    Receiver,
    distinct,
    fill_log,
    is_full,
    numbered,
    publish,
    publishing,
    push,
    send_lines,
    wait_delivered,
)
from harness.presence import assert_complete, online, sign_in
from harness.scenes import Repeating, is_echoed, wait_descriptors


@pytest.mark.threaded
def test_readiness_fails_until_the_receiver_is_back_and_nothing_is_lost(gateway, own, any_state):
    hook = own(Receiver(up=False))
    g = gateway(publishing(hook, any_state, max_size="8MiB"))
    filler, lines = fill_log(g)
    assert is_full(g)
    publish(own(g.connect()), [])
    assert g.admin("GET", "/healthz").status == 200
    hook.up = True
    own(filler).half_close()
    hook.wait_event("close", address=filler.address)
    assert hook.texts()[: len(lines)] == lines
    assert_complete(hook.taken)
    assert not is_full(g)


def test_the_log_stays_within_its_size_on_disk(gateway, own, tmp_path):
    hook = own(Receiver(keep=lambda event: None))
    g = gateway(publishing(hook, tmp_path / "state", max_size="8MiB"))
    publish(own(g.connect()), numbered(3000, 20_000))
    wait_delivered(g)
    hook.up = False
    own(fill_log(g)[0])
    # SQLite's write-ahead file of up to 16 MiB comes on top.
    assert sum(file.stat().st_size for file in (tmp_path / "state").iterdir()) < (8 + 16) << 20
    hook.up = True


def test_a_sender_beside_a_flood_waits_for_only_a_few_batches(gateway, own, any_state):
    allowed = threading.Semaphore(0)
    hook = own(Hook(lambda _: Answer(200 if allowed.acquire(timeout=10) else 503)))
    g = gateway({**publishing(hook, any_state, max_size="8MiB"), "workers": 1})
    flooder, sender = own(g.connect()), own(g.connect())
    with Repeating(lambda: push([flooder], b"x\n" * 100_000, 0.1), 0):
        for turn in range(3):
            wait_until(lambda: g.metric("idlegate_messages_paused"), "the flood to be held back")
            g.let_rest()
            send_lines(sender, [f"turn {turn}", "PING"])
            batches = 0
            while sender.stays_quiet(0.05):
                # A receiver that takes 50 ms for each would have taken half a second.
                assert batches < 10
                allowed.release()
                batches += 1
                g.let_rest()
            assert sender.read_line() == "PONG"
    g.kill()


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_senders_that_leave_go_offline_and_may_come_back(gateway, own, any_state, leave):
    hook = own(Receiver(up=False))
    g = gateway(publishing(hook, any_state, max_size="8MiB"))
    own(fill_log(g)[0])
    descriptors, names = g.descriptors(), [f"meter-{number:03}" for number in range(100)]
    for visit in range(1, 4):
        clients = [g.connect(1) for _ in names]
        for client, name in zip(clients, names):
            send_lines(client, [f"ID {name}", f"visit {visit}"])
        g.wait_events(visit * len(names), "online")
        for client in clients:
            getattr(client, leave)()
        g.wait_events(visit * len(names), "offline")
        assert online(g) == []
        wait_descriptors(g, descriptors)
    assert is_full(g) and not g.events("close", reason="denied")

    hook.up = True
    wait_delivered(g)
    for name in names[0], names[-1]:
        assert hook.texts(identity=name)[1::2] == ["visit 1", "visit 2", "visit 3"]


def waiting_sender(g, client):
    """Has the client send a message, which the gateway reads and holds."""
    read = g.metric("idlegate_bytes_total")
    client.send_line("held")
    g.wait_metric("idlegate_bytes_total", read + len("held\n"))
    return client


def test_a_crash_resets_a_sender_whose_message_was_held(gateway, own, tmp_path):
    g = gateway(publishing(own(Receiver(up=False)), tmp_path / "state", max_size="8MiB"))
    own(fill_log(g)[0])
    sender = waiting_sender(g, own(g.connect()))
    g.let_rest()
    g.kill()
    assert (sender.read_to_end(), sender.ending) == (b"", "reset")


def test_a_kick_keeps_the_message_that_was_held_and_names_what_is_lost(gateway, own, any_state):
    hook = own(Receiver(up=False))
    g = gateway(publishing(hook, any_state, max_size="8MiB"))
    filler = own(fill_log(g)[0])
    sender = waiting_sender(g, own(g.connect()))
    for client in sender, filler:
        g.admin("DELETE", f"/sessions/{g.wait_event('open', address=client.address)['session']}")
        client.read_to_end()
    assert (sender.ending, filler.ending) == ("eof", "reset")
    hook.up = True
    assert "left unread" in hook.wait_event("close", address=filler.address)["cause"]
    assert "cause" not in hook.wait_event("close", address=sender.address)
    assert "held" in hook.texts()


def test_a_waiting_sender_that_cannot_move_loses_nothing(succession, own, certs, tmp_path):
    hook = own(Receiver(up=False))
    config = publishing(hook, tmp_path / "state", max_size="8MiB")
    config["listeners"][1] = {
        **config["listeners"][0],
        "name": "secure",
        "tls": certs.server._asdict(),
    }
    old = succession.next(config)
    sender = own(old.connect(1, tls=certs.cbc_client_context()))
    publish(sender, ["first"])
    own(fill_log(old)[0])
    send_lines(sender, ["second", "PING"])
    assert sender.stays_quiet(0.5)
    succession.replace()
    hook.up = True
    wait_until(lambda: "second" in hook.texts(), "the message")


def test_each_outage_that_overflows_the_log_gives_one_gap(gateway, own, any_state):
    hook = own(Receiver())
    config = publishing(hook, any_state, max_size="8MiB")
    config["listeners"][1]["messages"] = "echo"
    # Each event carries the node's name, which makes the log quick to fill.
    g = gateway({**config, "node": "n" * 20_000})
    talker, said = own(g.connect()), []
    for outage in 1, 2:
        hook.up = False
        for visit in range(600):
            said += numbered(1, first=len(said))
            send_lines(talker, said[-1:])
            sign_in(g, f"{outage}-{visit}", 1).close()
            if visit % 10 == 9:
                # Stdout is neither held up nor made to share the loss.
                wait_delivered(g, "stdout")
        g.wait_events(600 * outage, "offline")
        hook.up = True
        publish(talker, [])
        g.wait_events(600 * outage, "close")
        wait_delivered(g)
        assert sum(event["type"] == "gap" for event in distinct(hook.taken)) == outage
    assert hook.texts(address=talker.address) == said
    assert not g.events("gap")


def test_a_closed_stdout_is_logged_once_and_holds_up_nothing(gateway, own):
    hook = own(Receiver())
    g = gateway(publishing(hook, stdout={"types": "all"}), unread=["stdout"])
    g.stdout.hang_up()
    client, lines = own(g.connect()), numbered(400, 100_000)
    publish(client, lines)
    wait_delivered(g)
    assert g.stop() == 0
    assert hook.texts() == lines
    assert len(g.logged("stdout")) == 1


def test_senders_that_wait_for_room_leave_descriptors_for_other_listeners(gateway, own, tmp_path):
    hook = own(Receiver(up=False))
    config = publishing(hook, tmp_path / "state", max_size="8MiB")
    config["listeners"].append(
        {"name": "echo", "protocol": "line", "messages": "echo", "timeouts": {"heartbeat": "10m"}}
    )
    g = gateway({**config, "drain": "0s"}, descriptors=256)
    own(fill_log(g)[0])
    for host in range(1, 256):
        with contextlib.suppress(ConnectionError):
            own(g.connect(source=f"127.0.1.{host}")).send_line("waits")
    g.wait_metric("idlegate_refusals_total", cause="event_log_full")
    assert is_echoed(own(g.connect("echo")))
