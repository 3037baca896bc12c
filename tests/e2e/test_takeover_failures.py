"""Whatever befalls the new process before the commit, the old one carries on with nothing lost."""

import os
import signal
import socket
import struct
import subprocess
import time

import pytest
from harness.scenes import PING_PONG
from harness.succession import SENT_BY_OLD, STEPS, relay_up_to


class Scene:
    """A gateway with relayed clients that stand in mid-frame, and checks that they are unharmed."""

    def __init__(self, succession, backend, own, clients=5):
        self.succession = succession
        listener = {"protocol": "line", "upstream": backend().address, "heartbeat": PING_PONG}
        self.old = succession.next({"listeners": [{**listener, "timeouts": {"heartbeat": "5m"}}]})
        self._own = own
        self.clients = [own(self.old.connect()) for _ in range(clients)]
        self.send("before\nPI")
        self.expect("before")

    def send(self, text):
        for client in self.clients:
            client.send(text)

    def expect(self, *lines):
        for client in self.clients:
            assert tuple(client.read_line() for _ in lines) == lines

    def relay_up_to(self, step):
        return relay_up_to(step, self.succession, self._own)

    def check_unharmed(self):
        self.send("NG\nafter\n")
        self.expect("PONG", "after")
        self.clients.append(self._own(self.old.connect()))
        assert self.old.admin("POST", "/reload").status == 200
        self.succession.replace()
        self.send("at last\n")
        self.expect("at last")
        self.succession.finish()


@pytest.fixture
def scene(succession, backend, own):
    return Scene(succession, backend, own)


@pytest.mark.threaded
@pytest.mark.parametrize("step", STEPS)
def test_the_new_process_is_killed(scene, step):
    new, relay, (frame, descriptors) = scene.relay_up_to(step)
    if step in SENT_BY_OLD:
        relay.give(relay.new, frame[: len(frame) // 2], descriptors)
    new.kill()
    relay.close()
    scene.old.wait_log("is off")
    assert not new.events()
    scene.check_unharmed()


def test_the_new_process_dies_just_after_it_said_that_it_holds_everything(scene):
    new, relay, holding = scene.relay_up_to("holding")
    new.kill()
    relay.old.shutdown(socket.SHUT_RD)
    relay.give(relay.old, *holding)
    scene.old.wait_log("is off")
    scene.check_unharmed()


@pytest.mark.parametrize("step", STEPS)
def test_the_new_process_hangs(scene, step):
    new, relay, message = scene.relay_up_to(step)
    new.signal(signal.SIGSTOP)
    if step in SENT_BY_OLD:
        relay.give(relay.new, *message)
    scene.old.wait_log("is off.*took too long")

    # A close reaches the client although the hung process has a copy of its socket.
    kicked = scene.clients.pop()
    session = scene.old.wait_event("open", address=kicked.address)["session"]
    assert scene.old.admin("DELETE", f"/sessions/{session}").status < 300
    assert kicked.read_to_end() == b""

    relay.close()
    new.signal(signal.SIGCONT)
    assert new.wait() == 1 and not new.events()
    scene.check_unharmed()


def test_the_new_process_reads_no_socket_before_the_commit(scene, own):
    new, relay, _ = scene.relay_up_to("holding")
    scene.send("NG\nPI")
    newcomer = own(scene.old.connect())
    newcomer.send_line("waiting")
    assert newcomer.stays_quiet(0.3) or scene.old.logged("is off")
    new.kill()
    relay.close()
    scene.expect("PONG")
    assert newcomer.read_line() == "waiting"
    scene.check_unharmed()


def test_sigterm_calls_a_takeover_off(scene):
    new, relay, _ = scene.relay_up_to("holding")
    assert scene.old.stop() == 0
    assert len(scene.old.events("close", reason="shutdown")) == len(scene.clients)
    relay.give(relay.new, *relay.take(relay.old))
    assert new.wait() == 1 and new.logged("draining")


@pytest.mark.parametrize("step", ["offer", "state"])
def test_a_new_process_that_is_told_to_stop_takes_nothing_with_it(scene, step):
    new, relay, message = scene.relay_up_to(step)
    new.signal(signal.SIGINT)
    relay.give(relay.new, *message)
    assert new.wait() == 1
    relay.give(relay.old, *relay.take(relay.new))
    scene.old.wait_log("is off.*told to stop")
    scene.check_unharmed()


def test_a_long_pause_is_not_the_clients_silence(succession, own):
    listener = {"protocol": "line", "messages": "echo", "timeouts": {"heartbeat": "5m"}}
    old = succession.next({"listeners": [listener]})
    talking, unasked = own(old.connect()), own(old.connect())
    for client in talking, unasked:
        client.send_line("hello")
        assert client.read_line() == "hello"
    hasty = {**listener, "timeouts": {"heartbeat": "3s"}, "heartbeat": {"interval": "100ms"}}
    new, relay, commit = relay_up_to("commit", succession, own, {"listeners": [hasty]})
    talking.send_line("in time")
    time.sleep(3)
    relay.give(relay.new, *commit)
    assert talking.read_until(b"in time") and unasked.read_line() == "PING"
    unasked.send_line("still here")
    assert unasked.read_until(b"still here")
    assert old.wait() == 0
    relay.close()


def test_a_reload_during_a_takeover_is_refused(scene):
    new, relay, _ = scene.relay_up_to("prepared")
    assert "a takeover is under way" in scene.old.admin("POST", "/reload").text
    relay.close()
    assert new.wait() == 1
    scene.old.wait_log("is off")
    scene.check_unharmed()


def test_a_bad_configuration_is_refused(scene, own):
    assert scene.succession.launch({"workers": "many"}).wait() == 1
    taken = own(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    assert scene.succession.launch({"admin": {"listen": f"127.0.0.1:{taken}"}}).wait() == 1
    scene.old.wait_log("is off.*in use")
    scene.check_unharmed()


@pytest.mark.parametrize("limit", [64, 130], ids=["to receive them", "to run with them"])
def test_too_few_descriptors_are_refused(succession, backend, own, limit):
    scene = Scene(succession, backend, own, clients=50)
    assert succession.launch(descriptors=limit).wait() == 1
    scene.old.wait_log("is off.*descriptor limit")
    scene.check_unharmed()


# Field 1000 of protobuf, with the number 1.
LATER_FIELD = b"\xc0\x3e\x01"


def with_message(frame, change):
    """The frame, with change(bytes) in the place of its first piece, which is the Message."""
    kind, _, descriptors, size = struct.unpack_from("<BQQI", frame)
    message, rest = change(frame[21:][:size]), frame[21:][size:]
    whole = 21 + len(message) + len(rest)
    return struct.pack("<BQQI", kind, whole, descriptors, len(message)) + message + rest


def test_a_field_of_a_later_release_does_not_block_a_takeover(scene):
    new, relay, (offer, descriptors) = scene.relay_up_to("offer")
    relay.give(relay.new, with_message(offer, lambda known: known + LATER_FIELD), descriptors)
    relay.give(relay.old, *relay.take(relay.new))
    state, descriptors = relay.take(relay.old)
    relay.give(relay.new, with_message(state, lambda known: known + LATER_FIELD), descriptors)
    relay.give(relay.old, *relay.take(relay.new))
    relay.give(relay.new, *relay.take(relay.old))
    new.wait_ready()
    assert scene.old.wait() == 0
    relay.close()
    scene.send("NG\nafter\n")
    scene.expect("PONG", "after")


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda state: bytes([99]) + state[1:], "kind is out of range"),
        (lambda state: with_message(state, lambda _: LATER_FIELD), "a message is unknown"),
        # Message.state, with one of State.owed, whose SessionEvent.type is 77.
        (
            lambda state: with_message(state, lambda known: known + b"\x22\x04\x12\x02\x08\x4d"),
            "the event type 77 is unknown",
        ),
    ],
    ids=["a format", "a message", "an enum value"],
)
def test_a_new_process_declines_what_it_does_not_know(scene, change, cause):
    new, relay, (state, descriptors) = scene.relay_up_to("state")
    relay.give(relay.new, change(state), descriptors)
    assert new.wait() == 1 and new.logged(cause)
    relay.close()
    scene.old.wait_log("is off")
    scene.check_unharmed()


def test_release_0_1_cannot_take_over(scene, released):
    old_release = scene.succession.launch(binary=released)
    assert old_release.wait() == 1 and old_release.logged("cannot read version 2")
    scene.check_unharmed()


@pytest.mark.parametrize(
    "sent, cause",
    [
        (struct.pack("<BQQB", 0, 18, 0, 0), "cannot read version 2"),
        (struct.pack("<BQQ", 5, 17, 0), "out of turn"),
        (b"GET / HTTP/1.1\r\n\r\n", "out of range"),
    ],
    ids=["an older format", "a skipped step", "another protocol"],
)
def test_the_old_process_refuses_a_caller_that_it_cannot_serve(scene, own, sent, cause):
    caller = own(socket.socket(socket.AF_UNIX))
    caller.connect(str(scene.succession.path))
    caller.sendall(sent)
    answer, descriptors, _, _ = socket.recv_fds(caller, 999, 9)
    assert cause.encode() in answer and not descriptors
    scene.check_unharmed()


def test_a_process_on_another_monotonic_clock_is_refused(scene):
    shifted = ["unshare", "--map-root-user", "--time", "--fork", "--monotonic", "1000"]
    assert scene.succession.launch(prefix=shifted).wait() == 1
    scene.old.wait_log("is off.*monotonic clock")
    scene.check_unharmed()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_another_user_is_refused_even_if_the_socket_is_open_to_all(scene):
    path = scene.succession.path
    path.parent.chmod(0o755)
    path.chmod(0o666)
    caller = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); "
    command = ["/usr/bin/python3", "-c", caller + "print(s.recv(999))", path]
    assert b"user 65534 may not" in subprocess.check_output(command, user=65534, cwd="/")
    scene.old.wait_log("is off")
    scene.check_unharmed()
