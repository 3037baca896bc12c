"""A TCP forwarder whose connections can go silent, as behind a NAT that has forgotten them."""

import contextlib
import select
import socket
import threading

from .clients import split_address


class Forwarder:
    """Listens at `host` and `port`. `accepted` counts its connections."""

    def __init__(self, target, host="127.0.0.1", port=0):
        self._target = split_address(target)
        self._listener = socket.create_server((host, port))
        self.port = self._listener.getsockname()[1]
        self.accepted = 0
        self._silent_up_to = 0
        self._running = True
        self._threads = [threading.Thread(target=self._accept, daemon=True)]
        self._threads[0].start()

    def silence(self):
        """The connections so far stay open, and carry nothing more. New ones work."""
        self._silent_up_to = self.accepted

    def close(self):
        self._running = False
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def _accept(self):
        while self._running:
            if select.select([self._listener], [], [], 0.05)[0]:
                self.accepted += 1
                arguments = (self._listener.accept()[0], self.accepted)
                self._threads.append(threading.Thread(target=self._copy, args=arguments))
                self._threads[-1].start()

    def _copy(self, near, number):
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            while self._running:
                for source in select.select([near, far], [], [], 0.05)[0]:
                    if not (data := source.recv(65536)):
                        return
                    if number > self._silent_up_to:
                        (far if source is near else near).sendall(data)
