"""The rows that set idlegate against its peers."""

import time
from collections.abc import Callable

from .generator import Results
from .model import NEAR_FLOOR, Figure, Measurements, Row, at_most, of_best_peer
from .rig import HEARTBEAT_RATE, Bench
from .subjects import FLOOR, GATHERING_FLOOR, HAPROXY, IDLEGATE, MOSQUITTO, NGINX, Job

PROXIES = (IDLEGATE, NGINX, HAPROXY)
NO_HISTORY = {"events": {"history": 0}}
TLS_CLIENTS = 2000


def heartbeat(job: Job, clients: int, cpu: Figure) -> Callable[[Bench, str], Measurements]:
    def measure(bench: Bench, subject: str) -> Measurements:
        with bench.rig(job, subject) as rig:
            rig.connect(bench.scaled(clients))
            return {cpu: rig.steady("beat", HEARTBEAT_RATE, bench.duration)["cpu"]}

    return measure


def memory(bench: Bench, subject: str) -> Measurements:
    local = ("answered locally", 256, Job(relayed=False, settings=NO_HISTORY))
    relayed = ("relayed", 320, Job(settings=NO_HISTORY))
    others = [
        ("WebSocket, relayed", 320, Job("websocket", settings=NO_HISTORY)),
        ("MQTT, relayed", 320, Job("mqtt", settings=NO_HISTORY)),
    ]
    tls = ("TLS, relayed", 512, Job(tls=True, settings=NO_HISTORY))
    cases = {IDLEGATE: [local, relayed, *others, tls], MOSQUITTO: [local]}
    measured: Measurements = {}
    for kind, limit, job in cases.get(subject, [relayed, tls]):
        figure = Figure(f"Memory per idle session, {kind}", "B", at_most(limit), kind == "relayed")
        with bench.rig(job, subject) as rig:
            clients = bench.scaled(TLS_CLIENTS) if job.tls else bench.clients
            measured[figure] = rig.bytes_per_session(clients)
    return measured


def _expire(bench: Bench, subject: str, rate: float, timeout: float) -> Results:
    with bench.rig(Job(timeout=timeout), subject) as rig:
        rig.connect(bench.clients)
        # nginx would not move a timer by less than 300 ms, and so close that much too early.
        time.sleep(0.3)
        with rig.observed():
            return rig.load.run("expire", rate, timeout)


def reap(bench: Bench, subject: str) -> Measurements:
    results = _expire(bench, subject, rate=4500, timeout=3)
    return {
        Figure("Reaped early, at 4,500 a second", "%", at_most(0)): results["early"]
        / results["count"],
        Figure("Reap lateness, median", "ms"): results["p50"],
        Figure("Reap lateness, p99", "ms", at_most(2)): results["p99"],
    }


def mass_expiry(bench: Bench, subject: str) -> Measurements:
    results = _expire(bench, subject, rate=1e9, timeout=3)
    clients = Figure("Mass expiry, time to the last client's close", "ms", of_best_peer(0.5), True)
    sockets = Figure("Mass expiry, time to the last upstream's close", "ms")
    return {clients: results["last_client"], sockets: results["last_socket"]}


def connection(bench: Bench, subject: str) -> Measurements:
    with bench.rig(Job(), subject) as rig:
        results = rig.steady("churn", 5000, bench.duration)
    title = "CPU per relayed connection, set up and closed"
    return {Figure(title, "µs", of_best_peer(0.8), True): results["cpu"]}


def message(bench: Bench, subject: str) -> Measurements:
    with bench.rig(Job(), subject) as rig:
        rig.connect(bench.clients)
        results = rig.steady("talk", 10_000, bench.duration)
    return {
        Figure("CPU per small message and reply", "µs", of_best_peer(1), True): results["cpu"],
        Figure("Its round trip, median", "µs", of_best_peer(1)): results["p50"],
        Figure("Its round trip, p99", "µs"): results["p99"],
    }


def bulk(bench: Bench, subject: str) -> Measurements:
    with bench.rig(Job("raw", message_size=1 << 20, bulk=True), subject) as rig:
        rig.connect(4)
        results = rig.measure("stream", bench.duration)
    return {
        Figure("CPU per GB in bulk", "ms/GB", of_best_peer(1), True): results["cpu"],
        Figure("Bulk throughput", "GB/s"): results["count"] / results["seconds"],
    }


def tls_handshake(bench: Bench, subject: str) -> Measurements:
    with bench.rig(Job(tls=True), subject) as rig:
        results = rig.steady("churn", 1000, bench.duration)
    title = "CPU per TLS connection, with a full handshake"
    return {Figure(title, "µs", of_best_peer(0.9), True): results["cpu"]}


def tls_bulk(bench: Bench, subject: str) -> Measurements:
    with bench.rig(Job("raw", tls=True, message_size=1 << 20, bulk=True), subject) as rig:
        rig.connect(4)
        results = rig.measure("stream", bench.duration)
    return {Figure("CPU per GB in bulk, with TLS", "ms/GB", of_best_peer(0.9)): results["cpu"]}


def idle(bench: Bench, subject: str) -> Measurements:
    with bench.rig(Job(), subject) as rig:
        rig.connect(bench.scaled(1000))
        time.sleep(1.2)
        before = rig.server.wake_ups()
        with rig.observed():
            time.sleep(2 * bench.duration)
        count = rig.server.wake_ups() - before
    return {Figure("Wake-ups a second with no traffic", "", at_most(0)): count / 2 / bench.duration}


_RELAYED = Figure("CPU per heartbeat, with an upstream", "µs", of_best_peer(0.4), True)
_LOCAL = Figure("CPU per heartbeat, answered locally", "µs", NEAR_FLOOR, True)
_TLS = Figure("CPU per TLS heartbeat", "µs", of_best_peer(0.4), True)

ROWS = [
    Row("heartbeat", "peers", PROXIES, heartbeat(Job(), 9000, _RELAYED)),
    Row(
        "heartbeat-local",
        "peers",
        (IDLEGATE, MOSQUITTO, FLOOR, GATHERING_FLOOR),
        heartbeat(Job(relayed=False), 9000, _LOCAL),
    ),
    Row("memory", "peers", (*PROXIES, MOSQUITTO), memory, repeats=1),
    Row("reap", "peers", (*PROXIES, MOSQUITTO), reap),
    Row("mass-expiry", "peers", PROXIES, mass_expiry),
    Row("connection", "peers", PROXIES, connection),
    Row("message", "peers", PROXIES, message),
    Row("bulk", "peers", PROXIES, bulk),
    Row("tls-handshake", "peers", PROXIES, tls_handshake),
    Row("tls-heartbeat", "peers", PROXIES, heartbeat(Job(tls=True), TLS_CLIENTS, _TLS)),
    Row("tls-bulk", "peers", PROXIES, tls_bulk),
    Row("idle", "peers", (*PROXIES, MOSQUITTO), idle, repeats=1),
]
