"""Steers bench_load, which plays the clients and the backend."""

import subprocess
from collections.abc import Sequence

from .process import BenchError, pinned

Results = dict[str, float]


class Generator:
    def __init__(self, command: Sequence[object], core: int) -> None:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            pinned(command, [core]), stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True
        )
        self.backend_port = int(self.finish()["backend"])

    def close(self) -> None:
        try:
            self._child.communicate(timeout=3)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()

    def start(self, verb: str, *numbers: float) -> None:
        print(verb, *numbers, file=self._child.stdin, flush=True)

    def finish(self) -> Results:
        assert self._child.stdout
        line = self._child.stdout.readline()
        if "=" not in line:
            raise BenchError(f"load generator: {line.strip() or 'it exited'}")
        pairs = (word.split("=") for word in line.split())
        return {name: float(value) for name, value in pairs}

    def run(self, verb: str, *numbers: float) -> Results:
        self.start(verb, *numbers)
        return self.finish()
