"""The rows for what no peer does: listing live sessions, presence and takeover."""

import os
import select
import socket
import time
from contextlib import ExitStack, closing

from .admin import IDENTIFIED, Admin, identity_of
from .model import Figure, Measurements, Row, at_most, times
from .peer_rows import NO_HISTORY
from .rig import HEARTBEAT_RATE, Bench, Rig
from .sinks import SINKS, repeating, rig_with_sinks
from .subjects import IDLEGATE, Job

USUAL, LISTING = "usual", "listing"
EVENT_STREAMS = 50


def listing(bench: Bench, column: str) -> Measurements:
    with ExitStack() as stack:
        admin = stack.enter_context(closing(Admin()))
        rig = stack.enter_context(bench.rig(Job(spin=False, settings=admin.settings)))
        rig.connect(bench.clients)
        streams: list[socket.socket] = []

        def list_once() -> None:
            # This thread must never keep the generator from their core.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
            admin.list_all("/sessions")
            # A visitor gives the streams some events to carry.
            with socket.create_connection(("127.0.0.1", rig.site.port)) as visitor:
                visitor.sendall(b"PING\n")
                visitor.recv(16)
            for stream in select.select(streams, [], [], 0)[0]:
                stream.recv(65536)

        if column == LISTING:
            streams += [
                stack.enter_context(admin.open_event_stream()) for _ in range(EVENT_STREAMS)
            ]
            stack.enter_context(repeating(list_once))
        with rig.observed():
            results = rig.load.run("beat", 2 * bench.duration * HEARTBEAT_RATE, HEARTBEAT_RATE)
    return {
        Figure("Heartbeat round trip, median", "µs"): results["p50"],
        Figure("Heartbeat round trip, p99", "µs", times(2, LISTING, USUAL)): results["p99"],
    }


def offline(bench: Bench, _: str) -> Measurements:
    with rig_with_sinks(bench, Job(listener=IDENTIFIED), SINKS, "offline") as (rig, counters):
        rig.connect(bench.clients)
        with rig.observed():
            start = time.monotonic()
            rig.load.run("drop")
            return {
                Figure(f"All identities drop, to the last offline: {sink}", "ms", at_most(1000)): (
                    counter.await_count(bench.clients) - start
                )
                for sink, counter in counters.items()
            }


def identity_memory(bench: Bench, _: str) -> Measurements:
    def per_session(job: Job) -> float:
        with bench.rig(job) as rig:
            return rig.bytes_per_session(bench.clients)

    named = per_session(Job(settings=NO_HISTORY, listener=IDENTIFIED))
    extra = named - per_session(Job(settings=NO_HISTORY)) - len(identity_of(0))
    return {Figure("Memory per identity, beyond its text", "B", at_most(160)): extra}


def time_takeover(bench: Bench, rig: Rig) -> tuple[float, float]:
    """The longest wait for a pong, and the time from the new start to the old exit."""
    with rig.observed():
        seconds = max(bench.duration, 1.5)
        start = time.monotonic()
        rig.load.start("beat", seconds * HEARTBEAT_RATE, HEARTBEAT_RATE)
        time.sleep(0.1)
        whole = rig.take_over()
        outlasted = time.monotonic() - start > seconds
        results = rig.load.finish()
    # A pause may have gone unseen if the heartbeats ended first.
    return max(results["max"], whole) if outlasted else results["max"], whole


def takeover(bench: Bench, _: str) -> Measurements:
    settings = {"handoff": str(bench.new_folder() / "handoff")}
    with bench.rig(Job(spin=False, settings=settings, listener=IDENTIFIED)) as rig:
        rig.connect(bench.clients)
        pause, whole = time_takeover(bench, rig)
    return {
        Figure("Takeover, longest wait for a pong", "ms", at_most(200)): pause,
        Figure("Takeover, from the new start to the old exit", "ms"): whole,
    }


ROWS = [
    Row("listing", "operation", (USUAL, LISTING), listing, repeats=9),
    Row("offline", "operation", (IDLEGATE,), offline),
    Row("identity-memory", "operation", (IDLEGATE,), identity_memory, repeats=1),
    Row("takeover", "operation", (IDLEGATE,), takeover),
]
