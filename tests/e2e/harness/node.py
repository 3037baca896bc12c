"""Clients and servers on real JavaScript libraries: node/host.js and the modules of node/peers/."""

import itertools
import json
import signal
import subprocess
import threading

from .gateway import ROOT, Output
from .waiting import wait_until

DIRECTORY = ROOT / "tests" / "e2e" / "node"


class Node:
    """A process that runs any number of one module's peers. Threads may share it."""

    def __init__(self, module):
        assert (DIRECTORY / "node_modules").is_dir(), f"run `npm ci` in {DIRECTORY}"
        self.process = subprocess.Popen(
            ["node", DIRECTORY / "host.js", module], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._output = Output(self.process.stdout)
        self._messages = []
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def serve(self, **options):
        return NodePeer(self, next(self._numbers), "serve", options)

    def connect(self, port, name, **options):
        return NodePeer(self, next(self._numbers), "connect", dict(options, port=port, name=name))

    def call(self, peer, method, argument):
        number = next(self._numbers)
        request = {"id": number, "peer": peer, "method": method, "argument": argument}
        with self._lock:
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()

        def answers():
            assert self.process.poll() is None, f"node's exit status was {self.process.returncode}"
            return self.messages(id=number)

        (answer,) = wait_until(answers, f"the answer to {method}({argument!r:.100})")
        assert "error" not in answer, answer["error"]
        return answer.get("result")

    def messages(self, **fields):
        with self._lock:
            parsed = len(self._messages)
            self._messages += map(json.loads, self._output.lines[parsed:])
            return [each for each in self._messages if fields.items() <= each.items()]

    def stall(self):
        """Its sockets stay open, and nothing more is sent on them."""
        self.process.send_signal(signal.SIGSTOP)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


class NodePeer:
    """A client that has connected, or a server that listens at `address`: see node/common.js."""

    def __init__(self, node, number, method, options):
        self._node = node
        self._number = number
        self.port = self.call(method, {"settings": {}, **options})
        self.address = self.port and f"127.0.0.1:{self.port}"

    def call(self, method, argument):
        return self._node.call(self._number, method, argument)

    def echo(self, text):
        return self.call("echo", text)

    def reports(self, event):
        """The detail of each such report so far."""
        return [each["detail"] for each in self._node.messages(peer=self._number, event=event)]

    def wait_reports(self, event, count=1):
        wait_until(lambda: len(self.reports(event)) >= count, f"{count} of the report {event}")
        return self.reports(event)
