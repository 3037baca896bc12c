"""The rows for the event log: its rates and its cost with `state`, and its effect on clients."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from .admin import IDENTIFIED
from .model import Figure, Measurements, Row, at_least, at_most, times
from .operation_rows import time_takeover
from .process import PATIENCE, BenchError, free_port
from .rig import Bench, Rig
from .sinks import STDOUT, WEBHOOK, Counter, repeating, rig_with_sinks
from .subjects import IDLEGATE, Job

RELEASED = "0.1"
WITH_ROOM, FULL = "room in the log", "full log"
LARGE_BACKLOG = "460 MB"
BACKLOGS = {"no backlog": 0, LARGE_BACKLOG: 4600}  # In messages of 100 kB.


SENDERS = 1000
MESSAGES = 1_000_000
UNPACED = 1e9
PUBLISHING = Job(relayed=False, message_size=100, listener={"messages": "event"})


@contextmanager
def _rig_with_state(
    bench: Bench, job: Job, sink: str, event_type: str, **event_settings: object
) -> Iterator[tuple[Rig, Counter]]:
    # The scratch folder may be in memory.
    with tempfile.TemporaryDirectory(prefix="bench-state-", dir=bench.build) as state:
        job = replace(job, settings={"state": state, **job.settings})
        with rig_with_sinks(bench, job, [sink], event_type, **event_settings) as (rig, counters):
            yield rig, counters[sink]


def _dial(rig: Rig) -> socket.socket:
    return socket.create_connection(("127.0.0.1", rig.site.port), PATIENCE)


def _publish(client: socket.socket, lines: bytes) -> None:
    """Returns once the gateway has read them."""
    client.sendall(lines + b"PING\n")
    if client.recv(16) != b"PONG\n":
        raise BenchError("a sender got no pong")


def message_rate(bench: Bench, _: str) -> Measurements:
    count = bench.scaled(MESSAGES)
    with _rig_with_state(bench, PUBLISHING, WEBHOOK, "message") as (rig, seen):
        rig.load.run("dial", SENDERS)
        seen.await_count(SENDERS)
        with rig.cpu_meter() as cpu:
            start = time.monotonic()
            rig.load.run("tell", count, UNPACED)
            seconds = seen.await_count(SENDERS + count) - start
    return {
        Figure("Messages a second, to a webhook", "", at_least(100_000)): count / seconds,
        Figure("CPU per message", "µs"): cpu.seconds / count,
        Figure("The gateway's use of its core", "%"): cpu.seconds / seconds,
    }


def backlog(bench: Bench, _: str) -> Measurements:
    count = bench.scaled(MESSAGES)
    with _rig_with_state(bench, PUBLISHING, WEBHOOK, "message") as (rig, seen):
        seen.accepting = False
        with _dial(rig) as client:
            _publish(client, (b"x" * PUBLISHING.message_size + b"\n") * count)
        with rig.cpu_meter() as cpu:
            seen.accepting = True
            seconds = seen.await_count(count) - seen.first_arrival
    return {
        Figure("Messages a second, from a backlog", "", at_least(300_000)): count / seconds,
        Figure("CPU per message", "µs"): cpu.seconds / count,
        Figure("The gateway's use of its core", "%"): cpu.seconds / seconds,
    }


def _released_binary(bench: Bench) -> Path:
    command = [Path(__file__).resolve().parents[2] / "released.py", bench.build]
    return Path(subprocess.check_output([*command, "--optimised"], text=True).strip())


def session_events(bench: Bench, column: str) -> Measurements:
    job = Job(relayed=False, listener=IDENTIFIED)
    if column == RELEASED:
        bench = replace(bench, idlegate=_released_binary(bench))
        job = replace(job, settings={"state": None})
    measured: Measurements = {}
    for sink in STDOUT, WEBHOOK:
        with _rig_with_state(bench, job, sink, "offline") as (rig, seen), rig.cpu_meter() as cpu:
            rig.connect(bench.clients)
            rig.load.run("drop")
            seen.await_count(bench.clients)
        title = f"CPU per session and its four events, to {sink}"
        measured[Figure(title, "µs", times(1, IDLEGATE, RELEASED))] = cpu.seconds / bench.clients
    return measured


def flood(bench: Bench, column: str) -> Measurements:
    size = "8MiB" if column == FULL else "16GiB"
    with _rig_with_state(bench, PUBLISHING, WEBHOOK, "message", max_size=size) as (rig, seen):
        seen.delay = 0.05
        with _dial(rig) as flooder, _dial(rig) as sender:
            flooder.settimeout(0.05)

            def pour() -> None:
                with suppress(TimeoutError):
                    flooder.send(b"x\n" * 32768)

            waits = []
            with repeating(pour), rig.observed():
                end = time.monotonic() + 2 * bench.duration
                while (start := time.monotonic()) < end:
                    _publish(sender, b"reading\n")
                    waits.append(time.monotonic() - start)
                    time.sleep(0.01)
    title = f"Longest wait for a pong beside a flood, {column}"
    return {Figure(title, "ms", at_most(500, column)): max(waits)}


def takeover_backlog(bench: Bench, column: str) -> Measurements:
    port = free_port()
    publisher = {
        "listen": f"127.0.0.1:{port}",
        "protocol": "line",
        "messages": "event",
        "timeouts": {"heartbeat": "10m"},
    }
    settings = {"handoff": str(bench.new_folder() / "handoff")}
    job = Job(relayed=False, settings=settings, other_listeners=[publisher])
    with _rig_with_state(bench, job, WEBHOOK, "message") as (rig, seen):
        seen.accepting = False
        rig.server.await_port(port)
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
            for _ in range(bench.scaled(BACKLOGS[column])):
                _publish(client, b"x" * 100_000 + b"\n")
        rig.connect(SENDERS)
        pause, whole = time_takeover(bench, rig)
    return {
        Figure("Longest wait for a pong", "ms", at_most(200, LARGE_BACKLOG)): pause,
        Figure("From the new start to the old exit", "ms"): whole,
    }


ROWS = [
    Row("message-rate", "log", (IDLEGATE,), message_rate),
    Row("backlog", "log", (IDLEGATE,), backlog),
    Row("session-events", "log", (IDLEGATE, RELEASED), session_events, repeats=5),
    Row("flood", "log", (WITH_ROOM, FULL), flood),
    Row("takeover-backlog", "log", tuple(BACKLOGS), takeover_backlog),
]
