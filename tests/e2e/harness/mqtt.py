"""MQTT bytes, for tests that need control of every packet. Level 4 is MQTT 3.1.1."""

import itertools
import struct

from .clients import as_bytes

CONNECT, CONNACK, PUBLISH, SUBSCRIBE, SUBACK = 1, 2, 3, 8, 9
PINGREQ, PINGRESP, DISCONNECT = b"\xc0\x00", b"\xd0\x00", b"\xe0\x00"


def _varint(number):
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


def _string(text):
    data = as_bytes(text)
    return struct.pack("!H", len(data)) + data


def _properties(level, properties=b""):
    return _varint(len(properties)) + properties if level == 5 else b""


def packet(kind, body=b"", flags=0):
    return bytes([kind << 4 | flags]) + _varint(len(body)) + body


def connect(client_id, keep_alive=60, *, level=4, will=None, login=None):
    """will: (topic, message). login: (user, password)."""
    flags = 0x02 | (0x04 if will else 0) | (0xC0 if login else 0)
    body = _string("MQIsdp" if level == 3 else "MQTT")
    body += struct.pack("!BBH", level, flags, keep_alive) + _properties(level) + _string(client_id)
    if will:
        body += _properties(level) + b"".join(map(_string, will))
    return packet(CONNECT, body + b"".join(map(_string, login or ())))


def connack(code=0, *, level=4, properties=b""):
    return packet(CONNACK, bytes([0, code]) + _properties(level, properties))


def publish(topic, message, *, level=4):
    return packet(PUBLISH, _string(topic) + _properties(level) + as_bytes(message))


def subscribe(topic, *, level=4):
    return packet(SUBSCRIBE, b"\x00\x01" + _properties(level) + _string(topic) + b"\x00", flags=2)


def read_packet(peer):
    """Returns the whole packet; its kind is packet[0] >> 4."""
    head, size = peer.read(1), 0
    for shift in itertools.count(0, 7):
        head += peer.read(1)
        size |= (head[-1] & 127) << shift
        if head[-1] < 128:
            return head + peer.read(size)
