"""WebSocket bytes (RFC 6455), for tests that need control of every frame."""

import base64
import hashlib
import re
import struct

from .clients import as_bytes

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10


def _head(first_line, headers):
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def request(path="/", headers=None):
    standard = {
        "Host": "localhost",
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Key": base64.b64encode(b"sixteen byte key").decode(),
        "Sec-WebSocket-Version": "13",
    }
    return _head(f"GET {path} HTTP/1.1", {**standard, **(headers or {})})


def upgrade(client, path="/", headers=None):
    """Plays the client's part of the handshake, and returns the head of the response."""
    client.send(request(path, headers))
    return client.read_until(b"\r\n\r\n").decode()


def response(request_head, headers=None):
    key = re.search(r"(?i)sec-websocket-key: *(\S+)", request_head)[1]
    digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
    standard = {
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Accept": base64.b64encode(digest).decode(),
    }
    return _head("HTTP/1.1 101 Switching Protocols", {**standard, **(headers or {})})


def accept(peer, headers=None):
    """Plays the server's part of the handshake, and returns the head of the request."""
    head = peer.read_until(b"\r\n\r\n").decode()
    peer.send(response(head, headers))
    return head


def masked(payload, mask):
    size = len(payload)
    stream = (mask * (size // 4 + 1))[:size]
    return (int.from_bytes(payload, "big") ^ int.from_bytes(stream, "big")).to_bytes(size, "big")


def frame(opcode, payload=b"", *, fin=True, mask=b"\x11\x22\x33\x44"):
    """A client's frame; with mask=None, a server's."""
    payload = as_bytes(payload)
    first, flag, size = fin << 7 | opcode, 0x80 if mask else 0, len(payload)
    if size < 126:
        head = struct.pack("!BB", first, flag | size)
    elif size < 1 << 16:
        head = struct.pack("!BBH", first, flag | 126, size)
    else:
        head = struct.pack("!BBQ", first, flag | 127, size)
    return head + (mask + masked(payload, mask) if mask else payload)


def read_frame(peer):
    """Returns (opcode, payload)."""
    first, second = peer.read(2)
    size = second & 0x7F
    if size >= 126:
        size = int.from_bytes(peer.read(2 if size == 126 else 8), "big")
    mask = peer.read(4) if second & 0x80 else None
    payload = peer.read(size)
    return first & 0x0F, masked(payload, mask) if mask else payload
