"""A client of idlegate's admin API, light enough to share the generator's core."""

import http.client
import json
import re
import socket
from collections.abc import Mapping

from .process import PATIENCE, BenchError, free_port

_NEXT = re.compile(rb'"next":\s*"([^"]+)"')

# Takes each client's identity from the generator's first line.
IDENTIFIED = {"identity": {"from": "first_frame", "prefix": "ID ", "trust_client": True}}


def identity_of(client: int) -> str:
    return f"device-{100_000_000 + client}"


class Admin:
    def __init__(self) -> None:
        self.port = free_port()
        self.settings: Mapping[str, object] = {"admin": {"listen": f"127.0.0.1:{self.port}"}}
        self._http = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: object = None) -> bytes:
        self._http.request(method, path, None if body is None else json.dumps(body).encode())
        response = self._http.getresponse()
        answer = response.read()
        if response.status != 200:
            raise BenchError(f"{method} {path}: {response.status} {answer[:200]!r}")
        return answer

    def list_all(self, path: str, query: str = "limit=1000") -> None:
        """Fetches every page, and parses only the cursor at its end."""
        after = ""
        while cursor := _NEXT.search(self.call("GET", f"{path}?{query}{after}")[-400:]):
            after = f"&after={cursor[1].decode()}"

    def session_ids(self, limit: int) -> list[str]:
        page = json.loads(self.call("GET", f"/sessions?limit={limit}"))
        return [session["id"] for session in page["sessions"]]

    def open_event_stream(self) -> socket.socket:
        stream = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        stream.sendall(f"GET /events HTTP/1.0\r\nHost: 127.0.0.1:{self.port}\r\n\r\n".encode())
        if b" 200 " not in stream.recv(4096):
            raise BenchError("GET /events was refused")
        return stream
