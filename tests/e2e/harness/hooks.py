"""An HTTP server that plays a webhook receiver or an auth hook."""

import contextlib
import http.client
import http.server
import json
import threading
import time
from typing import NamedTuple


class Request(NamedTuple):
    headers: http.client.HTTPMessage
    body: bytes
    arrived: float

    @property
    def json(self):
        return json.loads(self.body)


class Answer(NamedTuple):
    status: int = 200
    body: object = b""  # Bytes, or what is sent as JSON.
    headers: dict = {}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self):
        hook = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.headers, body, time.monotonic())
        hook.requests.append(request)
        status, body, headers = hook.answer(request)
        (hook.accepted if status // 100 == 2 else hook.refused).append(request)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Hook(http.server.ThreadingHTTPServer):
    """Replies with answer(request), an Answer. The test may change `answer` at any time."""

    request_queue_size = 1024

    def __init__(self, answer=lambda request: Answer(), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/hook"
        self.answer = answer
        self.requests = []
        self.accepted = []
        self.refused = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def events(self, type=None):
        """The events of the batches that it accepted."""
        events = [event for request in list(self.accepted) for event in request.json]
        return [event for event in events if type in (None, event["type"])]

    def close(self):
        self.shutdown()
        self.server_close()


def hooked_listener(url, **auth):
    """A listener that echoes the clients whom the hook at `url` admits."""
    timeouts = {"heartbeat": "5m", "handshake": "5m"}
    auth = {"url": url, "timeout": "2m", **auth}
    return {"protocol": "line", "messages": "echo", "timeouts": timeouts, "auth": auth}


def is_admitted(gateway):
    """Whether a new client of a hooked_listener() is served."""
    with gateway.connect() as client:
        client.send_line("hello")
        return client.read_some() != b""
