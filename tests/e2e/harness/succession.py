"""Gateways that take over from one another, and a relay that watches a takeover's steps."""

import contextlib
import os
import socket
import struct

from .waiting import PATIENCE, wait_until

STEPS = ["hello", "offer", "prepared", "state", "holding"]
SENT_BY_OLD = {"offer", "state", "commit"}


class Succession:
    """Starts each gateway with --takeover on one handoff socket. `all` holds those that served."""

    def __init__(self, start, path):
        self.path = path
        self.all = []
        self._start = start
        self._config = None

    @property
    def current(self):
        return self.all[-1]

    def launch(self, changes=None, **options):
        """Starts a gateway on the last configuration with these changes, and does not wait."""
        config = {"handoff": self.path, **(self._config or {}), **(changes or {})}
        return self._start(config, arguments=["--takeover"], wait=False, **options)

    def next(self, changes=None, **options):
        """As launch(), but the gateway must come to serve, and the changes stay."""
        started = self.launch(changes, **options)
        started.wait_ready()
        self._config = {**(self._config or {}), **(changes or {})}
        self.all.append(started)
        return started

    def replace(self, changes=None, **options):
        """As next(), and the old process must then exit 0."""
        old, new = self.current, self.next(changes, **options)
        assert old.wait() == 0
        return new

    def events(self, type=None, **fields):
        return [event for each in self.all for event in each.events(type, **fields)]

    def wait_events(self, count, type=None, **fields):
        wait_until(lambda: len(self.events(type, **fields)) >= count, f"{count} {type} {fields}")
        return self.events(type, **fields)

    def finish(self):
        """Stops the gateway. Its processes together must have told one unbroken story."""
        assert self.current.stop() == 0
        events = self.events()
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        assert len({(event["node"], event["boot"]) for event in events}) == 1
        assert len(self.events("start")) == 1
        opened = sorted(event["session"] for event in self.events("open"))
        assert len(set(opened)) == len(opened)
        assert opened == sorted(event["session"] for event in self.events("close"))


class HandoffRelay:
    """Stands between a new process, which is given `path`, and the gateway at `target`."""

    FRAME_START = struct.Struct("<BQQ")

    def __init__(self, path, target):
        self.path = path
        self.old = self.new = None
        self._target = target
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._listener.settimeout(PATIENCE)

    def accept(self):
        self.new = self._listener.accept()[0]
        self.old = socket.socket(socket.AF_UNIX)
        self.old.connect(str(self._target))
        for end in self.old, self.new:
            end.settimeout(PATIENCE)

    def take(self, source):
        """The next whole message from `old` or `new`, as (bytes, descriptors)."""
        frame, descriptors, size = b"", [], self.FRAME_START.size
        while len(frame) < size:
            data, more, _, _ = socket.recv_fds(source, size - len(frame), 253)
            assert data, "the stream ended"
            frame, descriptors = frame + data, descriptors + more
            if len(frame) == self.FRAME_START.size:
                size = self.FRAME_START.unpack(frame)[1]
        return frame, descriptors

    @staticmethod
    def give(target, frame, descriptors=()):
        """The target may be dead, or stopped."""
        target.settimeout(1)
        with contextlib.suppress(ConnectionError, TimeoutError):
            # A call carries 253 descriptors at most, and needs a byte to carry them on.
            loads = [descriptors[at:][:253] for at in range(0, len(descriptors), 253)]
            for sent, load in enumerate(loads):
                socket.send_fds(target, [frame[sent:][:1]], load)
            target.sendall(frame[len(loads) :])  # noqa: E203
        target.settimeout(PATIENCE)
        for descriptor in descriptors:
            os.close(descriptor)

    def close(self):
        for end in self.old, self.new, self._listener:
            if end:
                end.close()
        self.path.unlink(missing_ok=True)


def relay_up_to(step, succession, own, changes=None):
    """Starts a new process, and passes on every message before this one, which it returns."""
    relay = own(HandoffRelay(succession.path.with_name("relay"), succession.path))
    new = succession.launch({**(changes or {}), "handoff": relay.path})
    relay.accept()
    for each in *STEPS, "commit":
        source, target = (relay.old, relay.new) if each in SENT_BY_OLD else (relay.new, relay.old)
        message = relay.take(source)
        if each == step:
            return new, relay, message
        relay.give(target, *message)
