"""One blocking connection, as a client or as a backend's end of a session."""

import fcntl
import socket
import struct
import termios
import time

from .waiting import PATIENCE


def split_address(address):
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


class Peer:
    """A connected socket. Every wait gives up after PATIENCE, with TimeoutError."""

    def __init__(self, sock):
        self.sock = sock
        self.sock.settimeout(PATIENCE)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Everything that was ever read, whether or not a read method has returned it yet.
        self.received = bytearray()
        # None while the other side may still send; then "eof" or "reset".
        self.ending = None
        self._taken = 0

    @property
    def address(self):
        """This end's address, as the gateway writes it."""
        host, port = self.sock.getsockname()[:2]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def send(self, data):
        self.sock.sendall(as_bytes(data))

    def send_line(self, line):
        self.send(as_bytes(line) + b"\n")

    def read_some(self):
        """Whatever comes next, or b"" at the end."""
        if self._taken == len(self.received):
            self._fill()
        return self._take(len(self.received))

    def read(self, size):
        """Exactly `size` bytes."""
        while len(self.received) < self._taken + size:
            self._need_more()
        return self._take(self._taken + size)

    def read_until(self, delimiter):
        """Up to and including the delimiter."""
        while (at := self.received.find(delimiter, self._taken)) < 0:
            self._need_more()
        return self._take(at + len(delimiter))

    def read_line(self):
        """The next line as text, without its ending."""
        return self.read_until(b"\n").decode().removesuffix("\n").removesuffix("\r")

    def read_to_end(self):
        """All that is left. `ending` then says how the stream ended."""
        while self._fill():
            pass
        return self._take(len(self.received))

    def stays_quiet(self, seconds):
        """True if neither a byte nor the end arrives for this long."""
        self.sock.settimeout(seconds)
        try:
            if self._taken == len(self.received):
                self._fill()
            return False
        except TimeoutError:
            return True
        finally:
            self.sock.settimeout(PATIENCE)

    def unacknowledged(self):
        """How many sent bytes the other side's kernel has not taken yet."""
        return struct.unpack("i", fcntl.ioctl(self.sock, termios.TIOCOUTQ, bytes(4)))[0]

    def half_close(self):
        self.sock.shutdown(socket.SHUT_WR)

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self):
        self.sock.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _fill(self):
        if self.ending:
            return False
        try:
            data = self.sock.recv(1 << 18)
        except ConnectionResetError:
            self.ending = "reset"
            return False
        self.received += data
        if not data:
            self.ending = "eof"
        return bool(data)

    def _need_more(self):
        if not self._fill():
            raise EOFError(f"{self.ending} after {bytes(self.received[-200:])!r}")

    def _take(self, end):
        start, self._taken = self._taken, end
        return bytes(self.received[start:end])


class Client(Peer):
    def __init__(self, sock, started):
        super().__init__(sock)
        self.started = started

    def age(self):
        """Seconds since just before connecting: never less than the gateway's own count."""
        return time.monotonic() - self.started


def connect(address, *, tls=None, server_name="localhost", source=None, receive_buffer=None):
    """Connects to HOST:PORT. tls: an SSLContext. source: a host to bind, such as 127.0.0.2."""
    host, port = split_address(address)
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    sock.settimeout(PATIENCE)
    if receive_buffer:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    if source:
        sock.bind((source, 0))
    started = time.monotonic()
    sock.connect((host, port))
    return Client(tls.wrap_socket(sock, server_hostname=server_name) if tls else sock, started)
