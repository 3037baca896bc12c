"""Thousands of connections on one epoll thread.

A crowd of 9,000 and its backend take 18,000 of the test process's descriptors.
"""

import contextlib
import select
import socket
import threading
import time

from .clients import as_bytes, split_address
from .waiting import PATIENCE, wait_until

IP_BIND_ADDRESS_NO_PORT = 24


class Member:
    """One connection of a crowd. Times are time.monotonic()."""

    def __init__(self, sock, started):
        self.sock = sock
        self.received = bytearray()
        # Taken before the connect or send, so that "not early" can be asserted exactly.
        self.started = self.last_sent = started
        self.ended = None
        self.ending = None

    def send(self, data):
        """Returns False if the connection has ended."""
        now = time.monotonic()
        try:
            self.sock.sendall(as_bytes(data))
        except OSError:
            return False
        if self.ended is None:
            self.last_sent = now
        return True


class _Poller:
    def __init__(self, on_data):
        self.members = []
        self._on_data = on_data
        self._handlers = {}
        self._epoll = select.epoll()
        self._running = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def alive(self):
        return [member for member in self.members if member.ended is None]

    def close(self):
        self._running = False
        self._thread.join()
        self._epoll.close()
        for member in self.members:
            member.sock.close()

    def _watch(self, sock, handler):
        self._handlers[sock.fileno()] = handler
        self._epoll.register(sock, select.EPOLLIN)

    def _add(self, sock, started):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        member = Member(sock, started)
        self.members.append(member)
        self._watch(sock, lambda: self._read(member))
        return member

    def _run(self):
        while self._running:
            for descriptor, _ in self._epoll.poll(0.05):
                self._handlers[descriptor]()

    def _read(self, member):
        try:
            data, ending = member.sock.recv(65536), "eof"
        except OSError:
            data, ending = b"", "reset"
        if data:
            member.received += data
            if self._on_data:
                self._on_data(member, data)
            return
        member.ending, member.ended = ending, time.monotonic()
        self._epoll.unregister(member.sock)
        member.sock.close()


class Crowd(_Poller):
    """Clients that read in the background, calling on_data(member, data) if it is given."""

    def __init__(self, on_data=None):
        super().__init__(on_data)

    def join(self, address, count, greeting=None):
        """Connects `count` more clients and returns them. Each sends greeting(its index)."""
        joined = []
        for _ in range(count):
            sock, started = socket.socket(), time.monotonic()
            # The gateway keeps its last descriptors from an address that has many.
            sock.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
            sock.bind((f"127.0.0.{1 + len(self.members) // 250}", 0))
            sock.connect(split_address(address))
            joined.append(self._add(sock, started))
            if greeting:
                joined[-1].send(greeting(len(self.members) - 1))
        return joined

    def wait_ended(self, members=None, timeout=PATIENCE):
        members = self.members if members is None else members
        wait_until(lambda: all(member.ended for member in members), "the clients' ends", timeout)


class CrowdBackend(_Poller):
    """The upstream for a crowd: records, and echoes unless on_data says otherwise."""

    def __init__(self, on_data=Member.send):
        super().__init__(on_data)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=65535)
        self._listener.setblocking(False)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._watch(self._listener, self._accept)

    def close(self):
        super().close()
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._add(self._listener.accept()[0], time.monotonic())
