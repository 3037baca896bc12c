"""What a tracker of each preset sends and expects, with made-up identities."""

import functools
import operator
import struct
from typing import NamedTuple

IMEI = "860000000000017"
PHONE = "013800000001"


def reflected_crc(polynomial, crc, data):
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (polynomial if crc & 1 else 0)
    return crc


def jt808(kind, serial, body=b""):
    content = struct.pack("!HH6sH", kind, len(body), bytes.fromhex(PHONE), serial) + body
    content += bytes([functools.reduce(operator.xor, content)])
    return b"~" + content.replace(b"}", b"}\1").replace(b"~", b"}\2") + b"~"


def jt808_response(serial, to_serial, to_kind, result=0):
    return jt808(0x8001, serial, struct.pack("!HHB", to_serial, to_kind, result))


def gt06(kind, serial, body=b""):
    content = bytes([len(body) + 5, kind]) + body + struct.pack("!H", serial)
    return (
        b"xx"
        + content
        + struct.pack("!H", reflected_crc(0x8408, 0xFFFF, content) ^ 0xFFFF)
        + b"\r\n"
    )


def teltonika(codec, count, body):
    data = bytes([codec, count]) + body + bytes([count])
    return struct.pack("!Q", len(data)) + data + struct.pack("!I", reflected_crc(0xA001, 0, data))


class Device(NamedTuple):
    preset: str
    name: str
    first: bytes
    welcome: bytes  # The answer to `first`.
    beat: bytes
    answer: bytes  # To `beat`, as the gateway's first frame.
    report: bytes
    receipt: bytes  # For `report`, as the gateway's second frame.
    command: bytes
    replayed: bool = False  # `first` is a login.
    heartbeat: dict = {}  # The keys that the user must give.


TK103_PLACE = b"270102A2230.1234N11405.1234E000.0130509000.0000000000L00000000)"
H02_POSITION = bytes.fromhex(
    "24 4100000017 130509 020127 22301234 06 114051234e 012090 fffffbff ff00 23 00000000 0001cc 00"
    "2866 0f21 2a"
)

DEVICES = [
    Device(
        "jt808",
        PHONE,
        first=jt808(0x0102, 1, b"code"),
        welcome=jt808_response(1, 1, 0x0102),
        beat=bytes.fromhex("7e000200000138000000010002387e"),
        answer=bytes.fromhex("7e8001000501380000000100010002000200bd7e"),
        report=jt808(0x0200, 0x7E, b"~}" * 14),
        receipt=jt808_response(2, 0x7E, 0x0200),
        command=jt808(0x8201, 9),
        replayed=True,
    ),
    Device(
        "gt06",
        IMEI,
        first=gt06(0x01, 1, bytes.fromhex("0" + IMEI)),
        welcome=gt06(0x01, 1),
        beat=bytes.fromhex("78780a1346040300020002807e0d0a"),
        answer=bytes.fromhex("787805130002db6a0d0a"),
        report=gt06(0x16, 3, bytes.fromhex("1b010d0a0509") + bytes(26)),
        receipt=gt06(0x16, 3),
        command=gt06(0x80, 9, b"\x0a\0\0\0\1WHERE#"),
        replayed=True,
    ),
    Device(
        "teltonika",
        IMEI,
        first=bytes.fromhex("000f383630303030303030303030303137"),
        welcome=b"\1",
        beat=b"\xff",
        answer=b"",
        report=teltonika(8, 2, b"\xff\0" * 30),
        receipt=b"\0\0\0\2",
        command=teltonika(12, 1, b"\5\0\0\0\7getinfo"),
        replayed=True,
    ),
    Device(
        "h02",
        "4100000017",
        first=b"*HQ,4100000017,V0#",
        welcome=b"*HQ,4100000017,V0#",
        beat=b"*HQ,4100000017,HTBT,96#",
        answer=b"*HQ,4100000017,HTBT#",
        report=H02_POSITION,
        receipt=b"",
        command=b"*HQ,4100000017,S20,130509,1,1#",
    ),
    Device(
        "queclink",
        IMEI,
        first=b"+RESP:GTPNA,1A0401,860000000000017,,20270102125900,11EE$",
        welcome=b"",
        beat=b"+ACK:GTHBD,1A0401,860000000000017,,20270102130000,11F0$",
        answer=b"+SACK:GTHBD,1A0401,11F0$",
        report=b"+RESP:GTFRI,1A0401,860000000000017,,0,0,1,20270102130100,11F1$",
        receipt=b"",
        command=b"AT+GTRTO=gv300,1,,,,,,FFFF$",
    ),
    Device(
        "tk103",
        "027000000001",
        first=b"(027000000001BP05000027000000001" + TK103_PLACE,
        welcome=b"(027000000001AP05)",
        beat=b"(027000000001BP00027000000001HSO)",
        answer=b"(027000000001AP01HSO)",
        report=b"(027000000001BR00" + TK103_PLACE,
        receipt=b"",
        # A shorter one would be held until its end, in case it is the answer to a heartbeat.
        command=b"(027000000001AP12" + b"0" * 300 + b")",
    ),
    Device(
        "dtu",
        "pump 7",
        first=b"pump 7",
        welcome=b"",
        beat=b"alive",
        answer=b"",
        report=bytes.fromhex("01 03 02 0007 f986"),
        receipt=b"",
        command=bytes.fromhex("01 03 0007 0001 35cb"),
        replayed=True,
        heartbeat={"ping": "alive"},
    ),
]
