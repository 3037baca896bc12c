"""TLS bytes that carry no data earn a client neither time nor memory."""

import contextlib
import hashlib
import hmac
import re
import signal
import ssl
import struct
import time

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.scenes import T, serving

HANDSHAKE = 22


class Session:
    """A TLS client whose bytes the test itself sends."""

    def __init__(self, context):
        self._in, self._out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._in, self._out, server_hostname="localhost")
        self.done = False

    def step(self, received=b""):
        """Returns the next flight."""
        self._in.write(received)
        with contextlib.suppress(ssl.SSLWantReadError):
            self._tls.do_handshake()
            self.done = True
        return self._out.read()


def test_a_byte_on_the_deadline_does_not_start_the_handshake_timeout_again(gateway, certs):
    gw = gateway(serving("raw", timeouts={"handshake": T}, tls=certs.server._asdict()))
    client, session = gw.connect(), Session(certs.client_context())
    hello = session.step()
    gw.wait_metric("idlegate_accepted_total")
    gw.stall()
    client.send(hello[:1])
    time.sleep(T + 0.1)
    gw.signal(signal.SIGCONT)
    time.sleep(T / 5)
    with contextlib.suppress(ConnectionError):
        client.send(hello[1:])
        while not session.done and (received := client.read_some()):
            client.send(session.step(received))
    gw.wait_metric("idlegate_failed_handshakes_total", reason="handshake_timeout")
    assert not gw.events("open")


def test_the_time_that_a_hello_waited_for_the_gateway_is_given_back(gateway, certs):
    gw = gateway(serving("raw", timeouts={"handshake": 2 * T}, tls=certs.server._asdict()))
    client, session = gw.connect(), Session(certs.client_context())
    gw.wait_metric("idlegate_accepted_total")
    gw.stall()
    client.send(session.step())
    # The stall ends before the deadline, and the client's own delay takes it past that.
    time.sleep(max(2 * T - 0.3 - client.age(), 0))
    gw.signal(signal.SIGCONT)
    received = client.read_some()
    time.sleep(0.6)
    client.send(session.step(received))
    while not session.done:
        client.send(session.step(client.read_some() or b"cut"))
    gw.wait_event("open")


def client_keys(key_log, server_hello):
    """The client's AES-128-GCM key and salt in TLS 1.2: RFC 5246, sections 5 and 6.3."""
    client_random, master = map(
        bytes.fromhex, re.search(r"CLIENT_RANDOM (\w+) (\w+)", key_log).groups()
    )
    seed = chain = b"key expansion" + server_hello[11:43] + client_random
    block = b""
    while len(block) < 40:
        chain = hmac.digest(master, chain, hashlib.sha256)
        block += hmac.digest(master, chain + seed, hashlib.sha256)
    return AESGCM(block[:16]), block[32:36]


def test_a_flood_of_renegotiations_ends_the_session(gateway, certs, tmp_path):
    gw = gateway(serving("raw", tls=certs.server._asdict()))
    context = certs.client_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("ECDHE+AES128+AESGCM")
    context.keylog_filename = tmp_path / "keys"
    client, session = gw.connect(receive_buffer=4096), Session(context)
    client.send(session.step())
    while not session.done:
        client.send(session.step(client.read_some() or b"cut"))
    cipher, salt = client_keys((tmp_path / "keys").read_text(), bytes(client.received))

    def record(number):
        hello, sequence = b"\x01\0\0\0", struct.pack("!Q", number)
        covered = sequence + struct.pack("!BHH", HANDSHAKE, 0x0303, len(hello))
        body = sequence + cipher.encrypt(salt + sequence, hello, covered)
        return struct.pack("!BHH", HANDSHAKE, 0x0303, len(body)) + body

    client.send(b"".join(map(record, range(1, 2000))))
    assert "too many" in gw.wait_event("close", reason="protocol_error")["cause"]
