"""The rows that run idlegate alone at small and large sizes, to see how its costs grow."""

import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial

from .admin import IDENTIFIED, Admin, identity_of
from .model import Figure, Measurements, Row, Target, times
from .process import BenchError, wait_until
from .rig import HEARTBEAT_RATE, Bench, Rig
from .sinks import SINKS, rig_with_sinks
from .subjects import GATHERING_FLOOR, Job

SESSIONS = {"100 sessions": 100, "18,000 sessions": 18_000}
RELAYED_SESSIONS = {"100 sessions": 100, "9,000 sessions": 9000}
LISTENERS = {"1 listener": 1, "500 listeners": 500}
WORKERS = {"1 worker": 1, "2 workers": 2}
# A message's size, and a rate for it that leaves the server time to spare.
SIZES = {"10B": (10, 5000), "100kB": (100_000, 1000), "10MB": (10_000_000, 12)}

LOCAL = {protocol: Job(protocol, relayed=False) for protocol in ("line", "length", "websocket")}
RELAYED = {
    **{protocol: Job(protocol) for protocol in ("raw", "line", "length", "websocket", "mqtt")},
    "line in TLS": Job(tls=True),
}

# A large job misses the caches that a small one fits in.
CACHE_ALLOWANCE = 3


def flat(columns: Iterable[str]) -> Target:
    *_, smaller, largest = columns
    return times(CACHE_ALLOWANCE, largest, smaller)


def _timed(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def _median_time(action: Callable[[], object], runs: int = 5) -> float:
    return statistics.median(_timed(action) for _ in range(runs))


def _command(rig: Rig, *words: str) -> None:
    command = [str(rig.site.idlegate), *words, "-c", str(rig.site.config)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise BenchError(f"idlegate {words[0]}: {done.stderr.strip()}")


def sessions(
    jobs: dict[str, Job], sizes: dict[str, int], bench: Bench, column: str
) -> Measurements:
    measured: Measurements = {}
    figure = partial(Figure, unit="µs", target=flat(sizes))
    for name, job in jobs.items():
        with bench.rig(job) as rig:
            opened = rig.measure("connect", bench.scaled(sizes[column]))
            measured[figure(f"{name}: CPU per session opened")] = opened["cpu"]
            verbs = {"talk": "message"} | ({} if name == "raw" else {"beat": "heartbeat"})
            for verb, unit in verbs.items():
                results = rig.steady(verb, HEARTBEAT_RATE, bench.duration / 2)
                measured[figure(f"{name}: CPU per {unit}")] = results["cpu"]
    with bench.rig(Job(), GATHERING_FLOOR) as rig:
        rig.connect(bench.scaled(sizes[column]))
        floor = rig.steady("beat", HEARTBEAT_RATE, bench.duration / 2)["cpu"]
    return measured | {Figure(f"{GATHERING_FLOOR}, for comparison: CPU per heartbeat", "µs"): floor}


def _per_kilobyte(title: str, column: str, cpu: float) -> Measurements:
    return {Figure(f"{title}: CPU per kB", "µs", flat(SIZES)): cpu * 1000 / SIZES[column][0]}


def message_sizes(bench: Bench, column: str) -> Measurements:
    size, rate = SIZES[column]
    measured: Measurements = {}
    for how, jobs in (("relayed", RELAYED), ("echoed", LOCAL)):
        for name, job in jobs.items():
            with bench.rig(replace(job, message_size=size)) as rig:
                rig.connect(4)
                cpu = rig.steady("talk", rate, bench.duration / 3)["cpu"]
            measured |= _per_kilobyte(f"{name}, {how}", column, cpu)
    return measured


def sink_sizes(bench: Bench, column: str) -> Measurements:
    size, rate = SIZES[column]
    count = max(round(rate * bench.duration / 6), 1)
    job = Job(relayed=False, message_size=size, listener={"messages": "event"})
    measured: Measurements = {}
    for sink in SINKS:
        with rig_with_sinks(bench, job, [sink], "message") as (rig, seen):
            rig.load.run("dial", 4)
            seen[sink].await_count(4)
            with rig.cpu_meter() as cpu:
                rig.load.run("tell", count, rate)
                seen[sink].await_count(4 + count)
        measured |= _per_kilobyte(f"message event to {sink}", column, cpu.seconds / count)
    return measured


def sink_sessions(bench: Bench, column: str) -> Measurements:
    count = bench.scaled(SESSIONS[column])
    job = Job(relayed=False, listener=IDENTIFIED)
    measured: Measurements = {}
    for sink in SINKS:
        with rig_with_sinks(bench, job, [sink], "offline") as (rig, seen), rig.cpu_meter() as cpu:
            rig.connect(count)
            rig.load.run("drop")
            seen[sink].await_count(count)
        title = f"{sink}: CPU per session and its four events"
        measured[Figure(title, "µs", flat(SESSIONS))] = cpu.seconds / count
    return measured


def routes(bench: Bench, column: str) -> Measurements:
    count = bench.scaled(SESSIONS[column])
    with closing(Admin()) as admin:
        job = Job(relayed=False, spin=False, settings=admin.settings, listener=IDENTIFIED)
        with bench.rig(job) as rig:
            rig.connect(count)
            with rig.observed():
                seconds = _route_times(admin, count)
    return {Figure(title, "µs", flat(SESSIONS)): value for title, value in seconds.items()}


def _route_times(admin: Admin, count: int) -> dict[str, float]:
    runs = 15
    # Sessions are kicked from the front, and identities from the back.
    subjects = list(zip(admin.session_ids(runs), map(identity_of, range(count - runs, count))))

    def time_route(route: str, body: object = None) -> tuple[str, float]:
        method, path = route.split()
        paths = (path.format(id=session, identity=identity) for session, identity in subjects)
        return f"`{route}`", _median_time(lambda: admin.call(method, next(paths), body), runs)

    def per_session(title: str, action: Callable[[], object]) -> tuple[str, float]:
        return f"{title}, per session", _median_time(action) / count

    timed = [
        *(time_route(f"GET {path}") for path in ("/", "/healthz", "/readyz", "/metrics")),
        time_route("GET /sessions?limit=100"),
        time_route("GET /sessions?identity={identity}"),
        per_session(
            "`GET /sessions?address=`", partial(admin.list_all, "/sessions", "address=::1")
        ),
        per_session("`GET /sessions`, every page", partial(admin.list_all, "/sessions")),
        time_route("GET /presence?limit=100"),
        per_session("`GET /presence`, every page", partial(admin.list_all, "/presence")),
        ("`GET /events`", _median_time(lambda: admin.open_event_stream().close(), runs)),
        per_session("`POST /reload`", partial(admin.call, "POST", "/reload")),
        time_route("GET /sessions/{id}"),
        time_route("PATCH /sessions/{id}", {"timeouts": {"idle": "5m"}}),
        time_route("POST /sessions/{id}/touch"),
        time_route("POST /sessions/{id}/send", "hello"),
        time_route("GET /presence/{identity}"),
        time_route("POST /presence/{identity}/send", "hello"),
        time_route("DELETE /sessions/{id}"),
        time_route("DELETE /presence/{identity}"),
    ]
    return dict(timed)


def commands(bench: Bench, column: str) -> Measurements:
    count = bench.scaled(SESSIONS[column])
    fixed = partial(Figure, unit="ms", target=flat(SESSIONS))
    per_session = partial(Figure, unit="µs", target=flat(SESSIONS))
    measured: Measurements = {}
    with closing(Admin()) as admin:
        with bench.rig(Job(relayed=False, spin=False, settings=admin.settings)) as rig:
            rig.connect(count)
            ids = iter(admin.session_ids(10))
            run = partial(_command, rig)
            actions: dict[Figure, Callable[[], object]] = {
                fixed("`idlegate health`"): lambda: run("health"),
                fixed("`idlegate events`"): lambda: run("events", "--after", "0", "-n", "100"),
                fixed("`idlegate send`"): lambda: run("send", next(ids), "-m", "hello"),
                fixed("`idlegate kick`"): lambda: run("kick", next(ids)),
                per_session("`idlegate sessions`, per session"): lambda: run("sessions"),
                per_session("`idlegate reload`, per session"): lambda: run("reload"),
            }
            for figure, action in actions.items():
                measured[figure] = _median_time(action, 3) / (count if figure.unit == "µs" else 1)
            with rig.cpu_meter() as cpu:
                run("shed", "50", "--over", "500ms")
                time.sleep(0.5)
            measured[per_session("`idlegate shed`, CPU per close")] = cpu.seconds / (count / 2)
            with rig.cpu_meter() as cpu:
                run("drain", "--over", "500ms")
            measured[per_session("`idlegate drain`, CPU per close")] = cpu.seconds / (count / 2)
    return measured


def lifecycle(bench: Bench, column: str) -> Measurements:
    count = bench.scaled(SESSIONS[column])
    settings = {"handoff": str(bench.new_folder() / "handoff"), "drain": "0s"}
    with bench.rig(Job(relayed=False, spin=False, settings=settings, listener=IDENTIFIED)) as rig:
        rig.connect(count)
        takeover = rig.take_over()
        rig.load.run("beat", count, 1e6)
        rig.server.settle()
        rig.server.child.send_signal(signal.SIGTERM)
        shutdown = _timed(rig.server.await_exit)
    return {
        Figure("Takeover, per session", "µs", flat(SESSIONS)): takeover / count,
        Figure("SIGTERM to exit, per session", "µs", flat(SESSIONS)): shutdown / count,
    }


def _traffic(bench: Bench, rig: Rig, target: Target) -> Measurements:
    seconds = bench.duration / 2
    connection = rig.steady("churn", 5000, seconds)
    rig.connect(bench.clients)
    figure = partial(Figure, unit="µs", target=target)
    return {
        figure("CPU per connection"): connection["cpu"],
        figure("CPU per heartbeat"): rig.steady("beat", HEARTBEAT_RATE, seconds)["cpu"],
        figure("CPU per message"): rig.steady("talk", HEARTBEAT_RATE, seconds)["cpu"],
    }


def listeners(bench: Bench, column: str) -> Measurements:
    count = LISTENERS[column]
    with closing(Admin()) as admin:
        with bench.rig(Job(listeners=count, settings=admin.settings)) as rig:
            wait_until("the start", lambda: "ready" in rig.server.stderr.read_text())
            seconds = {"Start-up": time.monotonic() - rig.server.started}
            resident = rig.server.resident_bytes()
            seconds["`idlegate check`"] = _median_time(lambda: _command(rig, "check"), 3)
            seconds["`POST /reload`"] = _median_time(lambda: admin.call("POST", "/reload"), 3)
            seconds["`GET /metrics`"] = _median_time(lambda: admin.call("GET", "/metrics"))
            linear = times(max(LISTENERS.values()), *reversed(LISTENERS))
            measured = {Figure(title, "ms", linear): value for title, value in seconds.items()}
            measured[Figure("Resident memory at the start", "MB")] = resident
            return measured | _traffic(bench, rig, flat(LISTENERS))


def workers(bench: Bench, column: str) -> Measurements:
    with bench.rig(Job(workers=WORKERS[column], spin=False)) as rig:
        return _traffic(bench, rig, flat(WORKERS))


def _row(name: str, columns: Iterable[str], measure: Callable[[Bench, str], Measurements]) -> Row:
    return Row(name, "wide", tuple(columns), measure, repeats=1)


ROWS = [
    _row("local-sessions", SESSIONS, partial(sessions, LOCAL, SESSIONS)),
    _row("relayed-sessions", RELAYED_SESSIONS, partial(sessions, RELAYED, RELAYED_SESSIONS)),
    _row("message-sizes", SIZES, message_sizes),
    _row("sink-sizes", SIZES, sink_sizes),
    _row("sink-sessions", SESSIONS, sink_sessions),
    _row("routes", SESSIONS, routes),
    _row("commands", SESSIONS, commands),
    _row("lifecycle", SESSIONS, lifecycle),
    _row("listeners", LISTENERS, listeners),
    _row("workers", WORKERS, workers),
]
