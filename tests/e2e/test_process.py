"""The process: its command line, its log, its signals and what it tells the service manager."""

import json
import os
import signal
import socket
import subprocess
import time

import pytest
from harness import BINARY, PATIENCE, Crowd, connect, free_port, run_cli, wait_until

ECHO = {"protocol": "line", "messages": "echo", "timeouts": {"heartbeat": "5m"}}


def test_the_version_and_each_commands_help_with_examples():
    assert run_cli("--version").stdout.startswith("idlegate 0.")
    overview = run_cli("--help").stdout
    for command in "run check sessions kick send events reload drain shed health".split():
        assert f"\n  {command} " in overview
        assert f"Examples:\n  idlegate {command}" in run_cli(command, "--help").stdout


@pytest.mark.parametrize(
    "arguments, cause",
    [([], "command is required"), (["runn"], "runn"), (["run", "--take"], "--take")],
)
def test_a_wrong_command_line_is_told_apart_from_a_failure(arguments, cause):
    done = run_cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_check_loads_certificates_and_binds_nothing(gateway, certs):
    running = gateway({"listeners": [ECHO]})
    listener = {**ECHO, "listen": running.address(), "tls": certs.server._asdict()}
    running.write_config({"listeners": [listener]})
    assert run_cli("check", "-c", running.config_path).returncode == 0

    listener["tls"]["key"] = certs.issue("other").key
    running.write_config({"listeners": [listener]})
    done = run_cli("check", "-c", running.config_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "listeners[0].tls" in done.stderr and listener["tls"]["key"] in done.stderr


def test_a_busy_port_starts_nothing(gateway):
    taken = gateway({"listeners": [ECHO]}).address()
    for config in {"listeners": [{**ECHO, "listen": taken}]}, {
        "listeners": [ECHO],
        "admin": {"listen": taken},
    }:
        second = gateway(config, wait=False)
        assert second.wait() == 1
        assert second.logged(f"{taken}.*in use") and not second.events()


def test_workers_auto_follows_the_cpu_affinity(gateway):
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    g = gateway({"workers": "auto", "listeners": [ECHO]}, prefix=one_cpu)
    assert g.metric("idlegate_workers") == 1


def test_a_json_log_is_one_object_on_each_line(gateway):
    g = gateway({"log": {"format": "json"}, "listeners": [ECHO]})
    g.config_path.write_text('"quo\\"te\\e[31m": 1\n')
    g.signal(signal.SIGHUP)
    g.wait_log("reload failed")
    lines = [json.loads(line) for line in g.stderr.lines]
    assert all(line.keys() == {"time", "level", "message"} for line in lines)
    assert any(line["level"] == "error" and "quo" in line["message"] for line in lines)


@pytest.mark.threaded
@pytest.mark.parametrize("closed", [False, True], ids=["stuck", "closed"])
def test_a_stderr_that_nobody_reads_stops_nothing(gateway, closed):
    listener = {**ECHO, "timeouts": {"heartbeat": "300ms"}}
    g = gateway({"listeners": [listener]}, unread=["stderr"])
    if closed:
        g.stderr.hang_up()
    g.config_path.write_text("".join(f"{'k' * 200}{i}: 1\n" for i in range(100)))

    def loses_lines():
        for _ in range(20):
            assert g.admin("POST", "/reload").status >= 400
        return g.metric("idlegate_log_lines_dropped_total")

    wait_until(loses_lines, "a lost log line")
    with g.connect() as client:
        client.send_line("hello")
        g.wait_event("close", reason="heartbeat_timeout")
    assert g.stop() == 0


def test_no_client_gets_the_log_when_the_standard_streams_are_closed(gateway):
    address = f"127.0.0.1:{free_port()}"
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    g = gateway({"listeners": [{**ECHO, "listen": address}]}, prefix=closing, wait=False)

    def listening():
        try:
            return connect(address)
        except ConnectionRefusedError:
            return None

    with wait_until(listening) as client:
        client.send_line("hello")
        assert client.read_line() == "hello"
        assert {os.readlink(f"/proc/{g.pid}/fd/{fd}") for fd in range(3)} == {"/dev/null"}


@pytest.mark.threaded
@pytest.mark.parametrize(
    "number, as_pid_1", [(signal.SIGTERM, False), (signal.SIGINT, False), (signal.SIGTERM, True)]
)
def test_a_stop_reports_every_session_and_exits_0(gateway, own, number, as_pid_1):
    listener = {**ECHO, "identity": {"from": "first_frame", "trust_client": True}}
    g = gateway({"drain": "2s", "listeners": [listener]}, as_pid_1=as_pid_1)
    crowd = own(Crowd())
    crowd.join(g.address(), 200, lambda index: f"meter-{index}\n")
    opened = g.wait_events(200, "open")

    g.signal(number)
    assert g.wait() == 0
    closed = g.events("close", reason="shutdown")
    assert sorted(e["session"] for e in closed) == sorted(e["session"] for e in opened)
    assert len(g.events("offline")) == 200
    crowd.wait_ended()
    assert {member.ending for member in crowd.members} == {"eof"}


def test_during_drain_delay_readiness_fails_and_clients_are_still_served(gateway):
    g = gateway({"drain_delay": "1h", "drain": "1h", "listeners": [ECHO]})
    assert g.admin("GET", "/readyz").status == 200
    g.signal(signal.SIGTERM)
    wait_until(lambda: g.admin("GET", "/readyz").status == 503)
    assert g.admin("GET", "/healthz").status == 200
    assert "draining" in g.admin("POST", "/reload").text
    with g.connect() as late:
        late.send_line("hello")
        assert late.read_line() == "hello"

        g.signal(signal.SIGINT)
        assert g.wait() == 0
    assert len(g.events("close", reason="shutdown")) == 1


def test_the_drain_starts_once_drain_delay_has_passed(gateway):
    g = gateway({"drain_delay": "700ms", "listeners": [ECHO]})
    with g.connect() as client:
        client.send_line("hello")
        assert client.read_line() == "hello"
        signalled = time.monotonic()
        g.signal(signal.SIGTERM)
        client.read_to_end()
        assert time.monotonic() - signalled >= 0.7
    assert g.wait() == 0


def test_a_second_signal_cuts_a_long_drain_short(gateway, own):
    g = gateway({"drain": "1h", "listeners": [ECHO]})
    own(Crowd()).join(g.address(), 600, lambda _: "hello\n")
    g.wait_events(600, "open")
    g.signal(signal.SIGTERM)
    g.wait_event("close")
    assert g.stop() == 0
    assert len(g.events("close", reason="shutdown")) == 600


def test_neither_a_stuck_client_nor_a_stuck_sink_holds_a_stop_up(gateway, backend, own):
    flood = backend(lambda peer: [peer.send(bytes(1 << 20)) for _ in range(64)])
    sink = own(socket.create_server(("127.0.0.1", 0)))
    g = gateway(
        {
            "drain": "1s",
            "events": {"webhook": {"url": f"http://127.0.0.1:{sink.getsockname()[1]}/"}},
            "listeners": [
                {"protocol": "raw", "upstream": flood.address, "timeouts": {"linger": "1h"}}
            ],
        }
    )
    own(g.connect(receive_buffer=4096)).send("hello")
    wait_until(lambda: g.metric("idlegate_buffered_bytes"))
    assert g.stop() == 0
    assert len(g.events("close", reason="shutdown")) == 1


@pytest.mark.parametrize("abstract", [False, True])
def test_the_service_manager_hears_of_each_stage(gateway, own, tmp_path, abstract):
    path = str(tmp_path / "notify")
    manager = own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind("\0" + path if abstract else path)
    manager.settimeout(PATIENCE)
    g = gateway({"listeners": [ECHO]}, env={"NOTIFY_SOCKET": "@" + path if abstract else path})
    assert manager.recv(99) == b"READY=1"

    for _ in "a reload that works", "one that fails":
        before = time.monotonic_ns() // 1000
        g.signal(signal.SIGHUP)
        state, _, micros = manager.recv(99).partition(b"\nMONOTONIC_USEC=")
        assert state == b"RELOADING=1" and before <= int(micros) <= time.monotonic() * 1e6
        assert manager.recv(99) == b"READY=1"
        g.config_path.write_text("{")
    assert g.stop() == 0
    assert manager.recv(99) == b"STOPPING=1\nEXTEND_TIMEOUT_USEC=15000000"


def test_check_fails_when_it_cannot_print_the_settings(gateway):
    path = gateway({"listeners": [ECHO]}).config_path
    with open("/dev/full", "w") as full:
        done = subprocess.run([BINARY, "check", "-c", path], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"No space left" in done.stderr
