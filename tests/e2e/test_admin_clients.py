"""The commands that are clients of the admin API."""

import json
import os
import pty
import subprocess

import pytest
from harness import BINARY, PATIENCE, Crowd, free_port, run_cli, wait_until
from harness.admin_api import DEVICES, join
from harness.hooks import Answer, Hook

HOSTILE = "evil\x1b[2J\u009b\u202e"
SPELLED_OUT = r"evil\u001b[2J\u009b\u202e"


@pytest.fixture
def g(gateway):
    return gateway({"listeners": [{**DEVICES, "messages": "event"}]})


def output(g, *arguments, **options):
    done = run_cli(*arguments, "--admin", g.admin_address, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def failure(*arguments, **options):
    done = run_cli(*arguments, **options)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def test_sessions_prints_a_table_or_json(gateway, own):
    # Only the hook can give a name that has control characters.
    hook = own(
        Hook(lambda request: Answer(body={"identity": HOSTILE} if b"evil" in request.body else {}))
    )
    g = gateway({"listeners": [{**DEVICES, "messages": "event", "auth": {"url": hook.url}}]})
    plain, hostile = join(g, "meter-7"), join(g, "evil")
    header, *rows = output(g, "sessions").splitlines()
    row = next(row for row in rows if row.startswith(plain.session + " "))
    assert row.split()[1:3] == ["devices", plain.address]
    assert "heartbeat_timeout" in row
    column = header.index("IDENTITY")
    assert {row[column:] for row in rows} == {"meter-7", SPELLED_OUT}
    assert SPELLED_OUT in output(g, "sessions", hostile.session)

    as_json = output(g, "sessions", "--json", "--identity", HOSTILE)
    assert as_json.isascii()
    assert [each["identity"] for each in json.loads(as_json)["sessions"]] == [HOSTILE]


def test_sessions_follows_pages(g, own):
    own(Crowd()).join(g.address(), 1100, lambda number: f"ID {number}\n")
    g.wait_events(1100, "open")
    listed = json.loads(output(g, "sessions", "--json"))
    assert sorted(int(each["identity"]) for each in listed["sessions"]) == list(range(1100))
    assert listed["next"] is None
    assert len(output(g, "sessions", "--limit", 1001).splitlines()) == 1 + 1001


def test_send_and_kick_reach_a_session_or_an_identity(g):
    first, second, dots = join(g, "a"), join(g, "a"), join(g, "..")
    assert output(g, "send", first.session, "-m", "only you") == f"sent to {first.session}\n"
    assert output(g, "send", "--identity", "a", input="both") == "sent to 2 sessions of a\n"
    assert output(g, "kick", first.session) == f"kicked {first.session}\n"
    assert "will be kicked in 50ms" in output(g, "kick", second.session, "--after", "50ms")
    assert json.loads(output(g, "kick", "--identity", "..", "--json")) == {"sessions": 1}
    ends = [client.read_to_end() for client in (first, second, dots)]
    assert ends == [b"only you\nboth\n", b"both\n", b""]

    admin = ["--admin", g.admin_address]
    assert "there is no session" in failure("kick", first.session, *admin)
    assert "either" in failure("kick", *admin)
    assert "1 MiB" in failure("send", "--identity", "a", *admin, input="x" * (2**20 + 1))


def test_send_takes_the_line_that_echo_writes(g):
    client = join(g, "a")
    output(g, "send", client.session, input="REBOOT\n")
    output(g, "kick", client.session)
    assert client.read_to_end() == b"REBOOT\n"


def test_events_replays_and_follows(g):
    client = join(g, "a")
    client.send_line(HOSTILE)
    last = g.wait_event("message", text=HOSTILE)["seq"]
    lines = output(g, "events", "--after", 0, "-n", last).splitlines()
    assert [line.split()[1] for line in lines] == [event["type"] for event in g.events()]
    assert lines[-1].endswith(SPELLED_OUT)

    command = [BINARY, "events", "--json", "--admin", g.admin_address]
    wait_until(lambda: g.metric("idlegate_admin_event_streams") == 0)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as follower:
        wait_until(lambda: g.metric("idlegate_admin_event_streams") == 1)
        client.send_line("live")
        followed = [follower.stdout.readline()]
        assert g.stop() == 0
        followed += follower.stdout.readlines()
        assert follower.wait(PATIENCE) == 1
    assert [json.loads(line) for line in followed] == g.events()[last:]


def test_events_carries_on_across_a_takeover(gateway, tmp_path_factory):
    config = {"handoff": tmp_path_factory.mktemp("h") / "s", "listeners": [DEVICES]}
    old = gateway(config)
    command = [BINARY, "events", "--json", "--after", "0", "-n", "5", "--admin", old.admin_address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        client = join(old, "a")
        lines = [follower.stdout.readline() for _ in range(3)]
        gateway(config, arguments=["--takeover"])
        assert old.wait() == 0
        client.close()
        lines += follower.stdout.readlines()
    assert [json.loads(line)["seq"] for line in lines] == [1, 2, 3, 4, 5]
    assert follower.returncode == 0


def test_reload_reports_the_outcome(g):
    assert output(g, "reload") == "reloaded\n"
    g.write_config({"listeners": [{**DEVICES, "timeouts": {"heartbeat": 30}}]})
    assert "timeouts.heartbeat" in failure("reload", "--admin", g.admin_address)


def test_shed_then_drain_with_progress(g, own):
    crowd = own(Crowd())
    crowd.join(g.address(), 40, lambda number: f"ID {number}\n")
    g.wait_events(40, "open")
    assert output(g, "shed", 25, "--over", "0s") == "shedding 10 sessions over 0s\n"
    g.wait_events(10, "close", reason="shed")
    assert output(g, "health", "--ready") == "ready\n"

    screen, terminal = pty.openpty()
    options = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": terminal}
    assert output(g, "drain", "--over", "1s", **options) == "drained 30 sessions\n"
    assert g.metric("idlegate_sessions") == 0
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        progress = shown.read(4096).decode()
    assert progress.startswith("\r[") and "100%  0 of 30 left" in progress
    assert progress.count("\n") == 1
    assert output(g, "health") == "ok\n"
    assert "draining" in failure("health", "--ready", "--admin", g.admin_address)


def test_the_gateway_is_found_from_a_file_a_flag_or_the_environment(gateway, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    g = gateway({"admin": {"listen": address, "token": "s3cret"}, "listeners": [DEVICES]})
    # A fault elsewhere in the file must not make a running gateway look dead.
    (tmp_path / "server.yaml").write_text(g.config_path.read_text() + "wokers: ${UNSET}\n")
    elsewhere = f"127.0.0.1:{free_port()}"
    for arguments, options in [
        (["-c", g.config_path], {"env": {"IDLEGATE_ADMIN": elsewhere, "http_proxy": elsewhere}}),
        (["--admin", f"http://{address}/", "--token", "s3cret"], {}),
        ([], {"env": {"IDLEGATE_ADMIN": address, "IDLEGATE_ADMIN_TOKEN": "s3cret"}}),
        ([], {"cwd": tmp_path}),
    ]:
        done = run_cli("sessions", *arguments, **options)
        assert done.stdout.startswith("ID"), done.stderr

    assert "--token" in failure("sessions", "--admin", address, cwd=tmp_path)
    assert f"no answer from http://{elsewhere}" in failure("health", "--admin", elsewhere)
    (tmp_path / "server.yaml").unlink()
    assert "--admin" in failure("health", cwd=tmp_path)


def test_each_help_has_examples():
    for command in "sessions kick send events reload drain shed health".split():
        assert f"Examples:\n  idlegate {command}" in run_cli(command, "--help").stdout
