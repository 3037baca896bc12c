"""An upstream with a thread for each connection, and the usual scripts for it."""

import contextlib
import socket
import threading

from .clients import Peer
from .waiting import wait_until


def echo(peer):
    while data := peer.read_some():
        peer.send(data)


def record(peer):
    peer.read_to_end()


class Backend:
    """Runs script(peer) for each connection and then closes it; `peers` keeps what each received.

    With script=None the test itself plays the upstream, on the peers that accept() returns.
    """

    def __init__(self, script=echo, *, host="127.0.0.1", port=0, tls=None, receive_buffer=None):
        self.peers = []
        self._script = script
        self._tls = tls
        self._accepted = 0
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=4096)
        if receive_buffer:
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.port = self._listener.getsockname()[1]
        self.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self._acceptor = threading.Thread(target=self._accept_all, daemon=True)
        self._acceptor.start()

    def accept(self):
        """The next connection, in order of arrival."""
        wait_until(lambda: len(self.peers) > self._accepted, "a connection to the backend")
        self._accepted += 1
        return self.peers[self._accepted - 1]

    @property
    def received(self):
        """What all connections have read, one after the other."""
        return b"".join(bytes(peer.received) for peer in self.peers)

    def stop_listening(self):
        """Its connections stay."""
        # Only a shutdown wakes a thread that is blocked on the socket.
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()

    def close(self):
        self.stop_listening()
        for peer in self.peers:
            with contextlib.suppress(OSError):
                peer.sock.shutdown(socket.SHUT_RDWR)
            if not self._script:
                peer.close()

    def _accept_all(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._listener.accept()
                if self._tls:
                    sock = self._tls.wrap_socket(sock, True, do_handshake_on_connect=False)
                peer = Peer(sock)
                self.peers.append(peer)
                if self._script:
                    threading.Thread(target=self._serve, args=(peer,), daemon=True).start()

    def _serve(self, peer):
        peer.sock.settimeout(None)
        # Tests cut connections on purpose. Any other exception fails the test.
        with peer, contextlib.suppress(OSError, EOFError):
            self._script(peer)
