"""Consumers of idlegate's events, each of which counts one type of event as it arrives."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .admin import Admin
from .process import Process, free_port, wait_until
from .rig import Bench, Rig
from .subjects import Job

SINKS = STDOUT, STREAM, WEBHOOK, REDIS = "stdout", "event stream", "webhook", "Redis"
_CHUNK = 1 << 20


class Counter:
    """Searches the bytes rather than parse them, to keep up with the gateway."""

    def __init__(self, event_type: str) -> None:
        self._needle = f'"type":"{event_type}"'.encode()
        self._tail = b""
        self._count = 0
        self.first_arrival = 0.0
        # How a webhook behaves: whether it accepts batches, and how long each takes it.
        self.accepting = True
        self.delay = 0.0
        self._last_arrival = 0.0

    def feed(self, chunk: bytes) -> None:
        text = self._tail + chunk
        self._tail = text[1 - len(self._needle) :]  # noqa: E203
        if found := text.count(self._needle):
            self._last_arrival = time.monotonic()
            self.first_arrival = self.first_arrival or self._last_arrival
            self._count += found

    def await_count(self, count: int) -> float:
        """Returns when the last one arrived, on the monotonic clock."""
        wait_until(f"{count} events of {self._needle!r}", lambda: self._count >= count, 0.005)
        return self._last_arrival


@contextmanager
def repeating(step: Callable[[], object]) -> Iterator[None]:
    """Calls `step` again and again on another thread, for the length of the block."""
    stop = threading.Event()
    errors: list[Exception] = []

    def run() -> None:
        try:
            while not stop.is_set():
                step()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if errors:
            raise errors[0]


def _follow_file(stack: ExitStack, path: Path, counter: Counter) -> None:
    file = stack.enter_context(path.open("rb", buffering=0))

    def step() -> None:
        if chunk := file.read(_CHUNK):
            counter.feed(chunk)
        else:
            time.sleep(0.001)

    stack.enter_context(repeating(step))


def _follow_stream(stack: ExitStack, stream: socket.socket, counter: Counter) -> None:
    stack.enter_context(stream).settimeout(0.05)

    def step() -> None:
        with suppress(TimeoutError):
            counter.feed(stream.recv(_CHUNK))

    stack.enter_context(repeating(step))


def _serve_webhook(stack: ExitStack, counter: Counter) -> dict[str, str]:
    class Receiver(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self) -> None:
            # Each run ends by killing the gateway.
            with suppress(ConnectionError):
                super().handle()

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if not counter.accepting:
                self.wfile.write(b"HTTP/1.1 503 Unavailable\r\nContent-Length: 0\r\n\r\n")
                return
            counter.feed(body)
            if counter.delay:
                time.sleep(counter.delay)
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Receiver))
    server.timeout = 0.05
    stack.enter_context(repeating(server.handle_request))
    return {"url": f"http://127.0.0.1:{server.server_port}/", "secret": "whsec_" + "YmVu" * 8}


def _serve_redis(stack: ExitStack, bench: Bench, counter: Counter) -> dict[str, str]:
    port, folder = free_port(), bench.new_folder()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    server = stack.enter_context(closing(Process(command, [bench.load_core], folder / "redis")))
    server.await_port(port)
    redis = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
    entry_id = re.compile(rb"\*2\r\n\$\d+\r\n(\d+-\d+)\r\n")
    last = b"0"

    def step() -> None:
        nonlocal last
        # The answer to PING marks the end of the reply, which saves parsing it.
        redis.sendall(b"XREAD BLOCK 50 STREAMS idlegate:events %b\r\nPING\r\n" % last)
        reply = bytearray()
        while not reply.endswith(b"\r\n+PONG\r\n"):
            if not (chunk := redis.recv(_CHUNK)):
                raise ConnectionError("Redis hung up")
            reply += chunk
            counter.feed(chunk)
        last = [last, *entry_id.findall(reply)][-1]

    stack.enter_context(repeating(step))
    return {"url": f"redis://127.0.0.1:{port}"}


@contextmanager
def rig_with_sinks(
    bench: Bench, job: Job, sinks: Sequence[str], event_type: str, **event_settings: object
) -> Iterator[tuple[Rig, dict[str, Counter]]]:
    counters = {sink: Counter(event_type) for sink in sinks}
    admin = Admin()
    with ExitStack() as stack:
        events: dict[str, object] = {"stdout": STDOUT in sinks, **event_settings}
        if WEBHOOK in sinks:
            events["webhook"] = _serve_webhook(stack, counters[WEBHOOK])
        if REDIS in sinks:
            events["redis"] = _serve_redis(stack, bench, counters[REDIS])
        settings: dict[str, object] = {
            "state": "off",
            **job.settings,
            **admin.settings,
            "events": events,
        }
        job = replace(job, spin=False, settings=settings)
        rig = stack.enter_context(bench.rig(job))
        if STDOUT in sinks:
            _follow_file(stack, rig.server.stdout, counters[STDOUT])
        if STREAM in sinks:
            _follow_stream(stack, admin.open_event_stream(), counters[STREAM])
        yield rig, counters
