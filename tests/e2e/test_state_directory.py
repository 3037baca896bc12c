"""A state directory that is taken, full, read-only, damaged or too new destroys nothing."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest
from harness import wait_until
from harness.messages import (
    Receiver,
    fill_log,
    is_full,
    numbered,
    publish,
    publishing,
    send_lines,
    wait_delivered,
)
from harness.presence import assert_complete
from harness.scenes import PING_PONG, is_echoed, serving

LINES = numbered(2000, 200)


class Site:
    """A state directory, and gateways on it that publish messages and relay."""

    def __init__(self, gateway, backend, own, directory):
        self.directory = directory
        self.database = directory / "events.db"
        self.hook = own(Receiver())
        self._config = {**publishing(self.hook, directory), "drain": "1s"}
        relayed = serving("line", backend(), heartbeat=PING_PONG, name="relayed")
        self._config["listeners"] += relayed["listeners"]
        self._gateway = gateway

    def start(self, **options):
        return self._gateway(self._config, **options)

    def leave_a_backlog(self, lines=LINES):
        self.hook.up = False
        g = self.start()
        with g.connect() as client:
            publish(client, lines)
        assert g.stop() == 0
        self.hook.up = True

    def mount_a_disk(self, size):
        self.directory.mkdir()
        options = ["-t", "tmpfs", "-o", f"size={size}"]
        subprocess.run(["mount", *options, "tmpfs", self.directory], check=True)

    def files(self):
        """SQLite's index of its journal holds no data, and even a reader rebuilds it."""
        files = [file for file in self.directory.iterdir() if not file.name.endswith("-shm")]
        return {file.name: file.read_bytes() for file in files}

    def check_it_serves_but_touches_nothing(self, cause, **options):
        before = self.files()
        g = self.start(**options)
        assert str(self.directory) in g.wait_log(f"error.*({cause})")
        with g.connect() as sender:
            send_lines(sender, ["must wait", "PING"])
            check_heartbeats_and_relaying(g)
            self.hook.wait_event("close", listener="relayed")
            assert sender.stays_quiet(0.2) and is_full(g)
            assert g.stop() == 0
            assert (sender.read_to_end(), sender.ending) == (b"", "reset")
        assert self.hook.texts() == []
        after = self.files()
        assert [name for name in before if after.get(name) != before[name]] == []

    def check_the_backlog_arrives(self):
        g = self.start()
        self.hook.wait_event("message", text=LINES[-1])
        assert self.hook.texts() == LINES and not is_full(g)


def check_heartbeats_and_relaying(g):
    with g.connect() as beating, g.connect("relayed") as relayed:
        publish(beating, [])
        assert is_echoed(relayed)


@pytest.fixture
def site(gateway, backend, own, tmp_path):
    return lambda: Site(gateway, backend, own, tmp_path / "state")


def test_a_second_gateway_on_the_directory_exits_and_the_first_goes_on(site):
    s = site()
    s.hook.up = False
    first = s.start()
    with first.connect() as client:
        publish(client, LINES[:1000])
        second = s.start(wait=False)
        assert second.wait() == 1
        assert str(s.directory) in second.wait_log("in use|another gateway")
        assert second.events() == []
        publish(client, LINES[1000:])
    first.let_rest()
    first.kill()
    s.hook.up = True
    s.check_the_backlog_arrives()


def test_the_directory_may_be_a_link_as_under_systemd(site, tmp_path):
    s = site()
    (tmp_path / "private").mkdir()
    s.directory.symlink_to("private")
    s.leave_a_backlog()
    s.check_the_backlog_arrives()


def test_only_its_user_can_read_the_messages(site):
    s = site()
    s.leave_a_backlog()
    assert {file.stat().st_mode & 0o777 for file in s.directory.iterdir()} == {0o600}


def test_a_directory_that_its_user_may_not_write(site):
    s = site()
    s.leave_a_backlog()
    subprocess.run(["chmod", "-R", "u-w", s.directory], check=True)
    # In a user namespace that maps nobody, even root obeys the modes.
    s.check_it_serves_but_touches_nothing("(?i:read-?only|denied)", prefix=["unshare", "--user"])
    subprocess.run(["chmod", "-R", "u+w", s.directory], check=True)
    s.check_the_backlog_arrives()


@pytest.mark.own_network
def test_a_directory_on_a_read_only_mount(site, network):
    network()
    s = site()
    s.leave_a_backlog()
    subprocess.run(["mount", "--bind", "-o", "ro", s.directory, s.directory], check=True)
    s.check_it_serves_but_touches_nothing("(?i:read-?only)")
    subprocess.run(["umount", s.directory], check=True)
    s.check_the_backlog_arrives()


DAMAGE = {
    "header": lambda whole: b"?" * 100 + whole[100:],
    "pages": lambda whole: whole[:100].ljust(len(whole), b"?"),
    "cut": lambda whole: whole[: len(whole) // 2],
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file(site, kind):
    s = site()
    s.leave_a_backlog()
    whole = s.database.read_bytes()
    s.database.write_bytes(DAMAGE[kind](whole))
    s.check_it_serves_but_touches_nothing("damaged|malformed|not a database")
    s.database.write_bytes(whole)
    s.check_the_backlog_arrives()


def test_damage_deep_in_a_large_file_stops_messages_there(site):
    s = site()
    lines = numbered(800, 100_000)
    s.leave_a_backlog(lines)
    with s.database.open("r+b") as file:
        file.seek(s.database.stat().st_size // 2)
        file.write(b"?" * 100_000)
    g = s.start()
    assert str(s.directory) in g.wait_log("error.*(damaged|malformed)")
    check_heartbeats_and_relaying(g)
    assert is_full(g)
    g.kill()
    assert set(s.hook.texts()) < set(lines)
    assert lines[-1].encode()[:20] in s.database.read_bytes()


@pytest.mark.parametrize("crashed", [False, True])
def test_a_file_of_a_newer_release(site, tmp_path, crashed):
    s = site()
    s.leave_a_backlog()
    with contextlib.closing(sqlite3.connect(s.database)) as database:
        database.execute("PRAGMA user_version = 1000")
        # While the database is open, the change is only in its journal.
        copy = shutil.copytree(s.directory, tmp_path / "crashed")
    if crashed:
        shutil.copytree(copy, s.directory, dirs_exist_ok=True)
    s.check_it_serves_but_touches_nothing("newer")


@pytest.mark.own_network
@pytest.mark.parametrize("room", [0, 4 << 20])
def test_a_full_disk_pauses_messages_until_it_has_room(site, network, room):
    network()
    s = site()
    s.mount_a_disk("96m")
    ballast = s.directory / "ballast"
    subprocess.run(["fallocate", "-l", str((96 << 20) - room), ballast], check=True)
    s.hook.up = False
    g = s.start()
    filler, lines = fill_log(g)
    assert str(s.directory) in g.wait_log("error.*(full|space)")
    check_heartbeats_and_relaying(g)

    ballast.unlink()
    wait_until(lambda: not is_full(g), "readiness")
    publish(filler, [""])
    assert len(g.logged("error.*(full|space)")) == 1
    g.let_rest()
    g.kill()
    s.hook.up = True
    wait_delivered(s.start())
    assert s.hook.texts()[: len(lines)] == lines
    boot = g.wait_event("start")["boot"]
    assert_complete([event for event in s.hook.taken if event["boot"] == boot])


@pytest.mark.own_network
def test_a_log_that_filled_the_disk_makes_room_by_delivering(site, network):
    network()
    s = site()
    s.mount_a_disk("12m")
    s.hook.up = False
    g = s.start()
    filler, lines = fill_log(g)
    s.hook.up = True
    publish(filler, ["", "last"])
    s.hook.wait_event("message", text="last")
    assert s.hook.texts()[: len(lines)] == lines
    wait_until(lambda: not is_full(g), "readiness")


@pytest.mark.own_network
def test_a_restart_on_the_disk_that_the_log_filled_delivers_the_backlog(site, network):
    network()
    s = site()
    s.mount_a_disk("32m")
    s.hook.up = False
    g = s.start()
    with g.connect() as client:
        publish(client, LINES)
    g.let_rest()
    fill_log(g)[0].reset()
    g.kill()
    s.hook.up = True
    g = s.start()
    with g.connect() as client:
        publish(client, ["last"])
    s.hook.wait_event("message", text="last")
    assert s.hook.texts()[: len(LINES)] == LINES


@pytest.mark.own_network
def test_a_log_that_is_opened_on_a_full_disk_recovers_by_itself(site, network):
    network()
    s = site()
    s.mount_a_disk("32m,nr_inodes=64")
    s.leave_a_backlog()
    # SQLite rebuilds this index at each start, for which it needs room.
    (s.directory / "events.db-shm").unlink(missing_ok=True)
    ballast = s.directory / "ballast"
    ballast.mkdir()
    with pytest.raises(OSError, match="No space"):
        (ballast / "bytes").write_bytes(bytes(32 << 20))
    with pytest.raises(OSError, match="No space"):
        for number in range(64):
            (ballast / str(number)).touch()
    s.hook.up = False
    g = s.start()
    wait_until(lambda: is_full(g), "messages to be paused")
    check_heartbeats_and_relaying(g)
    s.hook.up = True
    s.hook.wait_event("message", text=LINES[-1])

    s.hook.up = False
    shutil.rmtree(ballast)
    wait_until(lambda: not is_full(g), "readiness")
    with g.connect() as client:
        publish(client, ["last"])
    g.let_rest()
    # Another process can open it again, as a takeover must.
    with contextlib.closing(sqlite3.connect(s.database)) as database:
        assert database.execute("PRAGMA quick_check").fetchone() == ("ok",)
    g.kill()
    s.hook.up = True
    s.start()
    s.hook.wait_event("message", text="last")
    assert s.hook.texts() == [*LINES, "last"]
