#!/usr/bin/python3
"""Relays thousands of clients through churn, resets, paused readers and stalls of the gateway.

Every client knows how its session must end, and every byte that it sends must come back. At the
end the gateway's memory and descriptors must be back where they began.
"""

import argparse
import collections
import functools
import heapq
import ipaddress
import itertools
import json
import os
import random
import re
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

HEARTBEAT = 12
IDLE = 40
PAUSE = 15  # Of a reader or of the gateway: longer than HEARTBEAT.
WRITE = 60
MEAN_LIFE = 90
MEMORY_SLACK = 2 << 20
FIRST_SOURCE = ipaddress.IPv4Address("127.1.0.0")

# The reasons for which sessions end, and the odds of each.
FATES = {
    "client_closed": 4,
    "client_reset": 2,
    "upstream_closed": 1,
    "upstream_reset": 1,
    "heartbeat_timeout": 1,
    "idle_timeout": 1,
}


class Loop:
    def __init__(self) -> None:
        self.epoll = select.epoll()
        self.handlers: dict[int, Callable[[int], None]] = {}
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def watch(self, descriptor: int, handler: Callable[[int], None]) -> None:
        self.handlers[descriptor] = handler
        self.epoll.register(descriptor, select.EPOLLIN)

    def after(self, delay: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (time.monotonic() + delay, next(self._order), action))

    def run(self, seconds: float, done: Callable[[], bool] = lambda: False) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not done():
            for descriptor, events in self.epoll.poll(0, 20000):
                if handler := self.handlers.get(descriptor):
                    handler(events)
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                heapq.heappop(self._timers)[2]()
            time.sleep(0.01)  # Working in batches keeps the driver light.


class Link:
    """One end of a connection that carries lines."""

    def __init__(self, soak: "Soak", sock: socket.socket) -> None:
        self.soak = soak
        self.sock = sock
        self.ending = ""
        self.paused = False
        self.finishing = False
        self.outbox = bytearray()
        self.last_sent = time.monotonic()
        self._partial = b""
        self._interest = select.EPOLLIN
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        soak.loop.watch(sock.fileno(), self._ready)

    def on_line(self, line: bytes) -> None:
        raise NotImplementedError

    def on_eof(self) -> None:
        self.end("eof")

    def send(self, data: bytes = b"") -> None:
        self.outbox += data
        if self.ending:
            return
        try:
            if self.outbox:
                now = time.monotonic()
                del self.outbox[: self.sock.send(self.outbox)]
                self.last_sent = now
            if self.finishing and not self.outbox:
                self.sock.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            pass
        except OSError:
            return self.end("reset")
        interest = (0 if self.paused else select.EPOLLIN) | (select.EPOLLOUT if self.outbox else 0)
        if interest != self._interest:
            self._interest = interest
            self.soak.loop.epoll.modify(self.sock, interest)

    def pause(self, paused: bool = True) -> None:
        self.paused = paused
        if paused:
            self.soak.loop.after(PAUSE, functools.partial(self.pause, False))
        self.send()

    def reset(self) -> None:
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.end("reset")

    def end(self, ending: str) -> None:
        self.ending = ending
        del self.soak.loop.handlers[self.sock.fileno()]
        self.sock.close()

    def _ready(self, events: int) -> None:
        if events == select.EPOLLOUT:
            return self.send()
        try:
            data = self.sock.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            return self.end("reset")
        if not data:
            return self.on_eof()
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            if not self.ending:
                self.on_line(line)


class Upstream(Link):
    """Echoes, and pauses, closes or resets when a client tells it to."""

    def on_line(self, line: bytes) -> None:
        if line.startswith((b"PING", b"PONG")):
            self.soak.fault("an upstream saw a heartbeat")
        elif line == b"upstream_reset":
            self.reset()
        elif line == b"upstream_closed":
            self.end("eof")
        elif line == b"pause":
            self.pause()
        else:
            self.send(line + b"\n")

    def on_eof(self) -> None:
        if self.outbox:
            self.send()
        else:
            self.end("eof")


class Client(Link):
    def __init__(self, soak: "Soak", source: str) -> None:
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
        sock.bind((source, 0))
        sock.connect(("127.0.0.1", soak.port))
        super().__init__(soak, sock)
        self.source = source
        self.fate = ""
        self.reported: list[str] = []
        self.awaited: collections.deque[bytes] = collections.deque()
        self.last_data = self.ended_at = self.slow_until = 0.0
        # The others only answer the gateway's pings.
        self.beats = soak.dice.random() < 0.5
        self.leaves_at = time.monotonic() + soak.dice.expovariate(1 / MEAN_LIFE)
        self.send_data(1, 20)
        soak.loop.after(soak.dice.uniform(0, HEARTBEAT / 3), self.step)

    def send_data(self, count: int, size: int) -> None:
        name = self.source.encode()
        lines = [b"%s %0*d" % (name, size, next(self.soak.serials)) for _ in range(count)]
        self.awaited += lines
        self.last_data = time.monotonic()
        self.send(b"\n".join(lines) + b"\n")

    def step(self) -> None:
        if self.ending or self.fate not in ("", "idle_timeout"):
            return
        self.soak.loop.after(HEARTBEAT / 3, self.step)
        is_settled = not (self.fate or self.awaited or self.paused)
        if is_settled and (time.monotonic() > self.leaves_at or self.soak.winding_down):
            return self.leave()
        if is_settled and self.soak.dice.random() < 0.001:
            self.jam()
        elif not self.fate and time.monotonic() > self.last_data + IDLE / 3:
            self.send_data(1, self.soak.dice.randrange(300))
        elif self.beats or self.paused:
            self.send(b"PING\n")

    def jam(self) -> None:
        """Sends more than the kernels hold while this client or its upstream does not read."""
        if self.soak.dice.random() < 0.5:
            self.pause()
            # The gateway cannot see it catch up, and may wait for it for timeouts.write more.
            self.slow_until = time.monotonic() + 2 * PAUSE + WRITE
        else:
            self.send(b"pause\n")
        self.soak.counts["paused readers"] += 1
        self.send_data(self.soak.dice.choice([10, 30, 600]), 10_000)

    def leave(self) -> None:
        (self.fate,) = self.soak.dice.choices(list(FATES), list(FATES.values()))
        if self.fate == "client_closed":
            self.finishing = True
            self.send_data(3, 1000)
        elif self.fate == "heartbeat_timeout":
            self.send_data(1, 20)  # So that not even a stall lets the idle deadline come first.
        elif self.fate == "client_reset":
            self.reset()
        elif self.fate.startswith("upstream"):
            self.send(self.fate.encode() + b"\n")

    def on_line(self, line: bytes) -> None:
        if line == b"PING":
            if self.fate in ("", "idle_timeout"):
                self.send(b"PONG\n")
        elif line != b"PONG":
            self.soak.counts["bytes echoed"] += len(line) + 1
            if not self.awaited or self.awaited.popleft() != line:
                self.soak.fault(f"{self.source} got {line[:40]!r} out of turn")

    def end(self, ending: str) -> None:
        super().end(ending)
        self.ended_at = time.monotonic()
        self.judge_if_over()

    def judge_if_over(self) -> None:
        if not self.ending or self.reported[-1:] in ([], ["open"]):
            return
        clean = {"client_closed": "eof", "upstream_closed": "eof", "upstream_reset": "reset"}
        earliest = {
            "heartbeat_timeout": self.last_sent + HEARTBEAT,
            "idle_timeout": self.last_data + IDLE,
        }
        was_waited_for = self.fate == "heartbeat_timeout" and self.last_data < self.slow_until
        if was_waited_for and self.reported[-1] == "idle_timeout":
            self.soak.counts["slow readers that fell silent and were idle first"] += 1
            self.fate = "idle_timeout"
        if self.reported != ["open", self.fate]:
            self.soak.fault(f"{self.source} had {self.reported}, not {self.fate or 'no close'}")
        elif self.ended_at < earliest.get(self.fate, 0):
            self.soak.fault(f"{self.source} had {self.fate} early")
        elif self.ending != clean.get(self.fate, self.ending):
            self.soak.fault(f"{self.source} saw {self.ending} for {self.fate}")
        elif self.awaited:
            self.soak.fault(f"{self.source} lost {len(self.awaited)} lines")
        self.soak.counts[self.fate] += 1
        del self.soak.clients[self.source]


class Soak:
    def __init__(self, binary: Path, directory: Path, seed: int) -> None:
        self.loop = Loop()
        self.dice = random.Random(seed)
        self.serials = itertools.count()
        self.counts: collections.Counter[str] = collections.Counter()
        self.clients: dict[str, Client] = {}
        self.winding_down = False
        self._stall_ends = 0.0
        self._unparsed = b""
        listener = {
            "listen": "127.0.0.1:0",
            "protocol": "line",
            "upstream": [self._start_upstream(), self._start_upstream()],
            "heartbeat": {"interval": f"{HEARTBEAT // 2}s"},
            "timeouts": {"heartbeat": f"{HEARTBEAT}s", "idle": f"{IDLE}s"},
        }
        config, self.log = directory / "soak.yaml", directory / "soak.log"
        settings = {"workers": 2, "events": {"history": 0}, "listeners": [listener]}
        config.write_text(json.dumps(settings))
        self._events, sink = os.pipe()
        with self.log.open("w") as log:
            self.gateway = subprocess.Popen([binary, "run", "-c", config], stdout=sink, stderr=log)
        os.close(sink)
        self.loop.watch(self._events, self._read_events)
        self.port = 0

    def fault(self, text: str) -> None:
        self.counts["faults"] += 1
        if self.counts["faults"] <= 20:
            print(f"FAULT: {text}", flush=True)

    def usage(self) -> tuple[int, int]:
        """The gateway's own memory in bytes, which leaves out its code, and its descriptors."""
        process = Path(f"/proc/{self.gateway.pid}")
        (size,) = re.findall(r"Anonymous: +(\d+)", (process / "smaps_rollup").read_text())
        return int(size) * 1024, len(os.listdir(process / "fd"))

    def report(self, stage: str) -> tuple[int, int]:
        memory, descriptors = self.usage()
        state = f"{len(self.clients)} clients, {memory >> 10} KiB, {descriptors} descriptors"
        print(f"{stage}: {state}", flush=True)
        return memory, descriptors

    def run(self, seconds: float, clients: int) -> None:
        self.loop.run(30, lambda: "ready" in self.log.read_text())
        self.port = int(re.findall(r"listening on \S+:(\d+)", self.log.read_text())[0])
        memory, descriptors = self.report("start")
        self._top_up(clients)
        rounds = max(1, round(seconds / 120))
        for number in range(1, rounds + 1):
            self.loop.after(seconds / rounds / 3, self._stall)
            self.loop.run(seconds / rounds)
            self.report(f"round {number} of {rounds}")

        self.winding_down = True
        self.loop.run(3 * IDLE, lambda: not self.clients)
        for client in self.clients.values():
            self.fault(f"{client.source} never ended: {client.fate}, {client.reported}")
        self.loop.run(30, lambda: self.usage()[0] <= memory + MEMORY_SLACK)
        self.loop.run(10, lambda: self.usage()[1] <= descriptors)
        memory_left, descriptors_left = self.report("end")
        if descriptors_left != descriptors:
            self.fault(f"{descriptors_left - descriptors} descriptors were not freed")
        if memory_left > memory + MEMORY_SLACK:
            self.fault(f"{(memory_left - memory) >> 10} KiB of memory were not given back")
        self.gateway.terminate()
        if status := self.gateway.wait(30):
            self.fault(f"the gateway's exit status was {status}")

    def _top_up(self, target: int) -> None:
        if self.winding_down:
            return
        # With the accept queue full, a connect would block the loop that has to end the stall.
        room = 0 if time.monotonic() < self._stall_ends else target - len(self.clients)
        for _ in range(min(100, room)):
            # An address for each client ties its events to it.
            self.counts["sessions"] += 1
            source = str(FIRST_SOURCE + self.counts["sessions"])
            self.clients[source] = Client(self, source)
        self.loop.after(0.03, functools.partial(self._top_up, target))

    def _stall(self) -> None:
        self.counts["stalls of the gateway"] += 1
        self._stall_ends = time.monotonic() + PAUSE
        self.gateway.send_signal(signal.SIGSTOP)
        self.loop.after(PAUSE, functools.partial(self.gateway.send_signal, signal.SIGCONT))

    def _start_upstream(self) -> str:
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
        listener.setblocking(False)

        def accept_all(_: int) -> None:
            try:
                while True:
                    Upstream(self, listener.accept()[0])
            except BlockingIOError:
                pass

        self.loop.watch(listener.fileno(), accept_all)
        return f"127.0.0.1:{listener.getsockname()[1]}"

    def _read_events(self, _: int) -> None:
        data = os.read(self._events, 1 << 20)
        if not data:
            sys.exit(f"the gateway has exited:\n{self.log.read_text()[-4000:]}")
        *lines, self._unparsed = (self._unparsed + data).split(b"\n")
        for event in map(json.loads, lines):
            if client := self.clients.get(event.get("address", "").rpartition(":")[0]):
                client.reported.append(event.get("reason", event["type"]))
                client.judge_if_over()
            elif event["type"] != "start":
                self.fault(f"an event for no client: {event}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=600, help="before winding down")
    parser.add_argument("--clients", type=int, default=9000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "build/idlegate")
    arguments = parser.parse_args()
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2 * arguments.clients + 1000:
        parser.error(f"{arguments.clients} clients do not fit the descriptor limit of {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    with tempfile.TemporaryDirectory() as directory:
        soak = Soak(arguments.binary, Path(directory), arguments.seed)
        try:
            soak.run(arguments.seconds, arguments.clients)
        finally:
            soak.gateway.kill()
    for name, count in sorted(soak.counts.items()):
        print(f"{count:>12,} {name}")
    print("FAILED" if soak.counts["faults"] else "passed")
    return 1 if soak.counts["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
