"""One server and the load generator, each on its own core."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .generator import Generator, Results
from .process import PATIENCE, Process, free_port
from .subjects import COMMANDS, IDLEGATE, ONLY_PROTOCOL, Job, Site

HEARTBEAT_RATE = 10_000
FULL_SIZE = 9000


@dataclass(frozen=True)
class Bench:
    """The options of one invocation, and what its runs share."""

    build: Path
    idlegate: Path
    scratch: Path
    clients: int
    duration: float
    attach: str | None
    server_core: int
    load_core: int

    def scaled(self, sessions: int) -> int:
        """Shrinks a row's number of sessions as --clients does."""
        return max(sessions * self.clients // FULL_SIZE, min(sessions, 100))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @cached_property
    def certificate(self) -> Path:
        pem = self.scratch / "server.pem"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
        arguments = ["-subj", "/CN=localhost", "-keyout", str(pem), "-out", str(pem)]
        subprocess.run(command.split() + arguments, check=True, capture_output=True)
        return pem

    @contextmanager
    def rig(self, job: Job, subject: str = IDLEGATE) -> Iterator["Rig"]:
        with ExitStack() as servers:
            port = free_port()
            protocol = ONLY_PROTOCOL.get(subject, job.protocol)
            keep_alive = round(job.timeout / 1.5)
            arguments = [protocol, job.message_size, keep_alive, port, job.listeners]
            command = [self.build / "bench_load", *arguments, int(job.tls), int(job.spin)]
            # The generator goes first: it resets its connections, which leaves no TIME_WAIT.
            with closing(Generator(command, self.load_core)) as load:
                config = self.new_folder() / "config"
                site = Site(
                    self.idlegate, self.build, config, self.certificate, port, load.backend_port
                )
                cores = [self.server_core, self.load_core][: job.workers]
                yield Rig(self, site, COMMANDS[subject](job, site), cores, load, servers)


@dataclass
class Reading:
    seconds: float = 0


class Rig:
    def __init__(
        self,
        bench: Bench,
        site: Site,
        command: list[object],
        cores: list[int],
        load: Generator,
        servers: ExitStack,
    ) -> None:
        self.site = site
        self.load = load
        self._bench = bench
        self._command = command
        self._cores = cores
        self._servers = servers
        self.server = self._start()
        self.server.await_port(site.port)

    def connect(self, clients: int) -> None:
        self.load.run("connect", clients)
        self.server.settle()

    def measure(self, verb: str, *numbers: float) -> Results:
        """Runs one command, and adds the server's `cpu` for each unit of its work."""
        with self.cpu_meter() as cpu:
            results = self.load.run(verb, *numbers)
        return results | {"cpu": cpu.seconds / results["count"]}

    @contextmanager
    def cpu_meter(self) -> Iterator[Reading]:
        """Meters the block, and whatever work it leaves the server with."""
        reading = Reading()
        self.server.settle()
        with self.observed():
            before = self.server.cpu_seconds()
            yield reading
            self.server.settle()
            reading.seconds = self.server.cpu_seconds() - before

    def steady(self, verb: str, rate: float, duration: float) -> Results:
        """Measures a steady load, after a moment of it to warm the server up."""
        self.load.run(verb, max(rate * duration // 8, 1), rate)
        return self.measure(verb, max(rate * duration, 1), rate)

    def bytes_per_session(self, clients: int) -> float:
        """The first few sessions are left out: they page the code in."""

        def idle_size(more: int) -> int:
            self.connect(more)
            time.sleep(0.6)
            return self.server.resident_bytes()

        first = clients // 50 + 1
        before = idle_size(first)
        return (idle_size(clients - first) - before) / (clients - first)

    def take_over(self) -> float:
        """Replaces the server, and returns how long the old one took to go."""
        old, self.server = self.server, self._start("--takeover")
        old.await_exit()
        self.server.require_running()
        return time.monotonic() - self.server.started

    @contextmanager
    def observed(self) -> Iterator[None]:
        """Runs the command of --attach, if any, for the length of the block."""
        if not self._bench.attach:
            yield
            return
        command = shlex.split(self._bench.attach.replace("{pid}", str(self.server.child.pid)))
        with subprocess.Popen(command) as tool:
            time.sleep(0.4)
            try:
                yield
            finally:
                os.kill(tool.pid, signal.SIGINT)
                tool.wait(PATIENCE)

    def _start(self, *arguments: str) -> Process:
        files = self._bench.new_folder() / "server"
        server = Process([*self._command, *arguments], self._cores, files)
        return self._servers.enter_context(closing(server))
