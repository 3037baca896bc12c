"""A pinned child process, and what the kernel knows of its cost."""

import errno
import random
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

PATIENCE = 30.0


class BenchError(Exception):
    """A run did not do the work that it was meant to measure."""


def wait_until(what: str, done: Callable[[], object], pause: float = 0.001) -> None:
    limit = time.monotonic() + PATIENCE
    while not done():
        if time.monotonic() > limit:
            raise BenchError(f"gave up waiting for {what}")
        time.sleep(pause)


def free_port() -> int:
    """Picks one below the ephemeral range, where no outgoing connection can take it meanwhile."""
    for port in random.sample(range(20000, 32000), 100):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
                return port
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
    raise BenchError("no free port")


def pinned(command: Sequence[object], cores: Sequence[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


class Process:
    """Its output goes to `files` with the suffixes .out and .err."""

    def __init__(self, command: Sequence[object], cores: Sequence[int], files: Path) -> None:
        self.stdout = files.with_suffix(".out")
        self.stderr = files.with_suffix(".err")
        with self.stdout.open("wb") as out, self.stderr.open("wb") as err:
            self.started = time.monotonic()
            self.child = subprocess.Popen(
                pinned(command, cores), stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )

    def close(self) -> None:
        self.child.kill()
        self.child.wait()

    def require_running(self) -> None:
        if self.child.poll() is not None:
            cause = self.stderr.read_text(errors="replace")[-1000:].strip()
            raise BenchError(f"the server exited with {self.child.returncode}: {cause}")

    def await_port(self, port: int) -> None:
        def accepts() -> bool:
            self.require_running()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(f"port {port}", accepts)

    def await_exit(self) -> None:
        wait_until("the server to exit", lambda: self.child.poll() is not None)
        if self.child.returncode != 0:
            self.require_running()

    def settle(self) -> None:
        """Waits until it has finished the work that it has in hand."""

        def rested() -> bool:
            self.require_running()
            before = self.cpu_seconds()
            time.sleep(0.03)
            return self.cpu_seconds() - before < 0.001

        wait_until("the server to rest", rested)

    def cpu_seconds(self) -> float:
        """User and system time of all threads, by the scheduler's clock of nanoseconds."""
        # The id that clock_getcpuclockid() would return; Python does not wrap that call.
        return time.clock_gettime((~self.child.pid << 3) | 2)

    def resident_bytes(self) -> int:
        return _field(Path(f"/proc/{self.child.pid}/smaps_rollup"), "Rss") * 1024

    def wake_ups(self) -> int:
        threads = Path(f"/proc/{self.child.pid}/task").glob("*/status")
        return sum(_field(status, "voluntary_ctxt_switches") for status in threads)


def _field(file: Path, name: str) -> int:
    line = next(line for line in file.read_text().splitlines() if line.startswith(f"{name}:"))
    return int(line.split()[1])
