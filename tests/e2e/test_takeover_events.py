"""Undelivered events across a takeover, in memory and in a state directory."""

import re
import socket
from pathlib import Path

import pytest
from harness.messages import MIB, Receiver, numbered, publish, publishing, wait_delivered
from harness.presence import assert_complete
from harness.succession import relay_up_to

LINES = numbered(6000, 500)


def check_all_arrive_once(hook, g, lines=LINES):
    hook.up = True
    hook.wait_event("message", text=lines[-1])
    wait_delivered(g)
    assert [event["text"] for event in hook.taken if event["type"] == "message"] == lines
    first = hook.taken[0]["boot"]
    assert_complete([event for event in hook.taken if event["boot"] == first])


def crash_and_restart(succession):
    succession.current.let_rest()
    succession.current.kill()
    return succession.next()


@pytest.mark.threaded
def test_takeovers_keep_the_backlog(succession, own, any_state):
    hook = own(Receiver(up=False))
    client = own(succession.next(publishing(hook, any_state, stdout={"types": "all"})).connect())
    for part in LINES[:2000], LINES[2000:4000]:
        publish(client, part)
        succession.replace()
    publish(client, LINES[4000:])
    check_all_arrive_once(hook, succession.current)
    succession.finish()
    assert hook.taken == succession.events()


def test_the_successor_holds_the_directory(succession, gateway, own, tmp_path):
    config = publishing(own(Receiver()), tmp_path / "state")
    succession.next(config)
    succession.replace()
    assert gateway(config, wait=False).wait() == 1


@pytest.mark.parametrize("old", ["this release", "0.1"])
def test_a_backlog_in_memory_moves_to_a_directory(succession, own, tmp_path, request, old):
    hook = own(Receiver(up=False))
    if old == "0.1":
        g = succession.next(publishing(hook, None), binary=request.getfixturevalue("released"))
    else:
        g = succession.next(publishing(hook))
    client = own(g.connect())
    publish(client, LINES[:3000])
    succession.replace({"state": tmp_path / "state"})
    publish(client, LINES[3000:])
    check_all_arrive_once(hook, crash_and_restart(succession))


def test_a_backlog_of_0_1_moves_to_memory(succession, own, released):
    hook = own(Receiver(up=False))
    client = own(succession.next(publishing(hook, None), binary=released).connect())
    publish(client, LINES[:3000])
    new = succession.replace({"state": "off"})
    publish(client, LINES[3000:])
    check_all_arrive_once(hook, new)


@pytest.mark.parametrize("state", ["off", "elsewhere"])
def test_a_takeover_that_would_leave_the_log_behind_is_refused(succession, own, tmp_path, state):
    hook = own(Receiver(up=False))
    old = succession.next(publishing(hook, tmp_path / "state"))
    client = own(old.connect())
    publish(client, LINES[:3000])
    new = succession.launch({"state": state})
    assert new.wait() == 1 and new.logged("error.*state")
    publish(client, LINES[3000:])
    check_all_arrive_once(hook, crash_and_restart(succession))


def test_a_takeover_into_another_volume_at_the_same_path_is_refused(succession, own, tmp_path):
    hook, state = own(Receiver(up=False)), tmp_path / "state"
    client = own(succession.next(publishing(hook, state)).connect())
    publish(client, LINES)
    # A container that was not given the old one's volume sees this.
    mount = ["sh", "-ec", 'mount -t tmpfs tmpfs "$0"; exec "$@"', state]
    new = succession.launch(prefix=["unshare", "--map-root-user", "--mount", *mount])
    assert new.wait() == 1 and new.logged("error.*state")
    check_all_arrive_once(hook, succession.current)


@pytest.mark.parametrize("to_disk", [False, True])
def test_a_successor_that_fails_leaves_the_log_to_the_old_process(
    succession, own, tmp_path, to_disk
):
    hook, state = own(Receiver(up=False)), tmp_path / "state"
    old = succession.next(publishing(hook, "off" if to_disk else state))
    client = own(old.connect())
    publish(client, LINES[:2000])

    busy = own(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    unusable = {"state": state, "admin": {"listen": f"127.0.0.1:{busy}"}}
    assert succession.launch(unusable).wait() == 1
    publish(client, LINES[2000:3000])

    new, relay, _ = relay_up_to("holding", succession, own, {"state": state})
    new.kill()
    relay.close()
    publish(client, LINES[3000:4000])

    succession.replace({"state": state})
    publish(client, LINES[4000:])
    check_all_arrive_once(hook, crash_and_restart(succession))


def bytes_read(g):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{g.pid}/io").read_text())[1])


@pytest.mark.heavy
def test_a_takeover_neither_copies_nor_reads_a_large_backlog(succession, own, tmp_path):
    hook = own(Receiver(up=False, keep=lambda event: event.get("text", "")[:10]))
    client = own(succession.next(publishing(hook, tmp_path / "state")).connect())
    for first in range(0, 4600, 100):
        publish(client, numbered(100, 100_000, first))
    new = succession.replace()
    publish(client, [])
    assert bytes_read(new) < 32 * MIB and new.peak_rss() < 64e6
    hook.up = True
    wait_delivered(new)
    assert list(filter(None, hook.taken)) == numbered(4600, 10)
