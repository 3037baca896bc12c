"""The rows that measure `reconnect`: what it costs, and a deploy behind it and its peers."""

import json
import selectors
import socket
import statistics
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from .admin import Admin
from .model import Figure, Measurements, Row, Target, Verdict, at_most, times
from .peer_rows import NO_HISTORY, PROXIES
from .process import PATIENCE, Process, free_port
from .rig import Bench
from .subjects import IDLEGATE, Job

OFF, ON = "without", "with reconnect"
BACKEND = Path(__file__).resolve().parents[2] / "echo_backend.py"
DEPLOY_CLIENTS = 2000
LINES_A_SECOND = 2000

_MEMORY = Figure(
    "Memory per idle session",
    "B",
    Target(f"≤ {OFF} + 128", (OFF, ON), lambda values: Verdict(values[ON] <= values[OFF] + 128)),
)
_MESSAGE = Figure("CPU per small message and reply", "µs", times(1.05, ON, OFF))
_DISCONNECTED = Figure("Clients disconnected by a rolling deploy", "", at_most(0))
_ROUND_TRIP = Figure("Round trip of the frames that were answered, p99", "ms")
_MOVE = Figure("Longest that a planned move can delay a frame, p99", "ms", at_most(20))


def _p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100)[98]


def cost(bench: Bench, column: str) -> Measurements:
    job = Job(settings=NO_HISTORY, listener={"reconnect": column == ON})
    with bench.rig(job) as rig:
        size = rig.bytes_per_session(bench.clients)
        return {_MEMORY: size, _MESSAGE: rig.steady("talk", 10_000, bench.duration)["cpu"]}


class Talkers:
    """Clients that take turns to send the time, on a thread, and note how late its echo is."""

    def __init__(self, port: int, count: int, stack: ExitStack) -> None:
        self.round_trips: list[float] = []
        self.disconnected: set[socket.socket] = set()
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._clients = []
        for _ in range(count):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
            client.sendall(b"hello\n")
            client.recv(64)
            self._selector.register(client, selectors.EVENT_READ)
            self._clients.append(client)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._talk)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _talk(self) -> None:
        started, sent = time.monotonic(), 0
        while not self._stop.is_set():
            while sent < (time.monotonic() - started) * LINES_A_SECOND:
                with suppress(OSError):
                    self._clients[sent % len(self._clients)].send(b"%f\n" % time.monotonic())
                sent += 1
            for key, _ in self._selector.select(0.001):
                assert isinstance(key.fileobj, socket.socket)
                self._hear(key.fileobj)

    def _hear(self, client: socket.socket) -> None:
        lines = b""
        with suppress(OSError):
            lines = client.recv(4096)
        self.round_trips += [time.monotonic() - float(line) for line in lines.split()]
        if not lines:
            self.disconnected.add(client)
            self._selector.unregister(client)


def deploy(bench: Bench, subject: str) -> Measurements:
    ports, folder, admin = [free_port(), free_port()], bench.new_folder(), Admin()
    events = {"events": {"stdout": {"types": ["reconnect"]}}}
    job = Job(
        backend_ports=ports,
        spin=False,
        settings={**admin.settings, **events},
        listener={"reconnect": True},
    )
    with ExitStack() as stack:

        def start(port: int) -> Process:
            command: list[object] = [BACKEND, "line", port, folder / "journal"]
            backend = stack.enter_context(
                closing(Process(command, [bench.load_core], folder / str(port)))
            )
            backend.await_port(port)
            return backend

        backends = {port: start(port) for port in ports}
        rig = stack.enter_context(bench.rig(job, subject))
        talkers = stack.enter_context(
            closing(Talkers(rig.site.port, bench.scaled(DEPLOY_CLIENTS), stack))
        )
        for port in ports:
            route = f"/upstreams/127.0.0.1:{port}"
            if subject == IDLEGATE:
                admin.call("POST", f"{route}/drain", {"over": "3s"})
            time.sleep(4)
            backends[port].close()
            start(port)
            if subject == IDLEGATE:
                admin.call("POST", f"{route}/resume")
            time.sleep(0.5)
        talkers.close()
        measured = {
            _DISCONNECTED: float(len(talkers.disconnected)),
            _ROUND_TRIP: _p99(talkers.round_trips),
        }
        if subject == IDLEGATE:
            moves = map(json.loads, rig.server.stdout.read_text().splitlines())
            # The event rounds down.
            measured[_MOVE] = (_p99([move["held_ms"] for move in moves]) + 1) / 1000
    return measured


ROWS = [
    Row("reconnect-cost", "operation", (OFF, ON), cost, repeats=7),
    Row("deploy", "operation", PROXIES, deploy, repeats=1),
]
