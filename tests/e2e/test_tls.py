"""TLS on both sides, with `openssl s_client`, Python's ssl and Mosquitto as peers."""

import contextlib
import os
import signal
import socket
import ssl
import subprocess
import threading
import time

import harness
import pytest
from harness import PATIENCE, wait_until
from harness.scenes import PING_PONG


def secure(certs, tls=None, **more):
    listener = {"protocol": "line", "timeouts": {"heartbeat": "10m"}, **more}
    if listener["protocol"] == "line":
        listener.setdefault("heartbeat", PING_PONG)
    if "upstream" not in listener:
        listener["messages"] = "echo"
    return {"listeners": [{**listener, "tls": {**certs.server._asdict(), **(tls or {})}}]}


def s_client(gw, certs, *options, script=((b"PING\n", b"PONG\n"),)):
    """Types each line of the script and awaits its reply. Returns all that openssl printed."""
    command = ["openssl", "s_client", "-connect", gw.address(), "-CAfile", certs.ca, *options]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), bufsize=0, **pipes) as client:
        output = b""
        for line, reply in script:
            with contextlib.suppress(BrokenPipeError):
                client.stdin.write(line)
            while reply not in output and (more := client.stdout.read(65536)):
                output += more
        return (output + client.communicate(timeout=PATIENCE)[0]).decode()


class Manual:
    """A TLS client whose bytes on the wire are the test's to send."""

    def __init__(self, peer, context):
        self.peer = peer
        self._in, self._out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._in, self._out, server_hostname="localhost")

    def hello(self):
        with contextlib.suppress(ssl.SSLWantReadError):
            self._tls.do_handshake()
        return self._out.read()

    def shake_hands(self):
        self._until_done(self._tls.do_handshake)
        self.peer.send(self._out.read())
        return self

    def seal(self, data):
        self._tls.write(data)
        return self._out.read()

    def close_notify(self):
        with contextlib.suppress(ssl.SSLWantReadError):
            self._tls.unwrap()
        return self._out.read()

    def read(self):
        """b"" after a close_notify; raises after an end with none."""
        with contextlib.suppress(ssl.SSLZeroReturnError):
            return self._until_done(lambda: self._tls.read(65536))
        return b""

    def _until_done(self, step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                if self._out.pending:
                    self.peer.send(self._out.read())
                data = self.peer.read_some()
                self._in.write(data) if data else self._in.write_eof()


@pytest.mark.parametrize("version", ["1_2", "1_3"])
def test_s_client_connects_and_resumes_with_its_identity(gateway, certs, tmp_path, version):
    tls = {"client_ca": certs.ca, "alpn": ["beat"]}
    gw = gateway(secure(certs, tls, identity={"from": "certificate"}))
    pair, ticket = certs.issue("meter-7"), tmp_path / "ticket"
    common = [f"-tls{version}", "-alpn", "other,beat", "-verify_return_error"]
    own = ["-cert", pair.certificate, "-key", pair.key]
    first = s_client(gw, certs, *common, *own, "-sess_out", ticket)
    assert f"New, TLSv{version.replace('_', '.')}" in first
    assert "ALPN protocol: beat" in first and "PONG" in first
    assert gw.admin("POST", "/reload").status == 200
    for _ in range(3):
        again = s_client(gw, certs, *common, "-sess_in", ticket)
        assert "Reused, " in again and "PONG" in again
    gw.wait_events(4, "open", identity="meter-7")

    other = harness.Authority(tmp_path / "other")
    gw.write_config(secure(certs, {**tls, "client_ca": other.ca}, identity={"from": "certificate"}))
    assert gw.admin("POST", "/reload").status == 200
    assert "PONG" not in s_client(gw, certs, *common, *own, "-sess_in", ticket)


def test_keys_can_be_updated_but_not_renegotiated(gateway, certs):
    gw = gateway(secure(certs))
    ping = (b"PING\n", b"PONG\n")
    assert "PONG" in s_client(gw, certs, "-tls1_3", script=[(b"K\n", b"KEYUPDATE"), ping])
    assert "no renegotiation" in s_client(gw, certs, "-tls1_2", script=[(b"R\n", b"error:")])


def test_a_failed_handshake_gets_an_alert_and_never_reaches_the_upstream(gateway, backend, certs):
    upstream = backend()
    gw = gateway(secure(certs, {"client_ca": certs.ca, "alpn": ["a"]}, upstream=upstream.address))
    assert "alert certificate required" in s_client(gw, certs)
    assert "alert no application protocol" in s_client(gw, certs, "-alpn", "b")
    assert "alert protocol version" in s_client(gw, certs, "-tls1_1", "-cipher", "ALL@SECLEVEL=0")
    plain = gw.connect()
    plain.send("PING, in the clear\n")
    assert b"PONG" not in plain.read_to_end()
    assert not upstream.peers and not gw.events("open")


def test_half_a_hello_is_closed_at_the_handshake_timeout(gateway, certs):
    gw = gateway(secure(certs, timeouts={"heartbeat": "10m", "handshake": "500ms"}))
    client = Manual(gw.connect(), certs.client_context())
    client.peer.send(client.hello()[:100])
    assert client.peer.read_to_end() == b""
    assert client.peer.age() >= 0.5


@pytest.mark.parametrize("records", [1, 8])
def test_a_ping_at_the_end_of_a_full_record_is_answered(gateway, backend, certs, records):
    gw = gateway(secure(certs, upstream=backend(harness.record).address))
    client = Manual(gw.connect(), certs.client_context()).shake_hands()
    client.peer.send(client.seal(b"\nPING\n".rjust(records << 14, b"x")))
    assert client.read() == b"PONG\n"


def test_a_proxy_header_may_share_a_write_with_the_hello(gateway, certs):
    gw = gateway(secure(certs, proxy_protocol={"accept_from": ["127.0.0.1/32"]}))
    client = Manual(gw.connect(), certs.client_context())
    client.peer.send(b"PROXY TCP4 203.0.113.7 192.0.2.1 4711 443\r\n" + client.hello())
    client.shake_hands()
    for byte in client.seal(b"PING\n"):
        client.peer.send(bytes([byte]))
        time.sleep(0.001)
    assert client.read() == b"PONG\n"
    assert gw.wait_event("open")["address"] == "203.0.113.7:4711"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_close_notify_is_a_half_close_in_each_direction(gateway, backend, certs, version):
    upstream = backend(None)
    gw = gateway(secure(certs, upstream=upstream.address))
    context = certs.client_context()
    context.maximum_version = version
    client = Manual(gw.connect(), context).shake_hands()
    client.peer.send(client.seal(b"request\n") + client.close_notify())
    with upstream.accept() as server:
        assert (server.read_to_end(), server.ending) == (b"request\n", "eof")
        server.send("reply\n")
    assert [client.read(), client.read()] == [b"reply\n", b""]
    assert gw.wait_event("close")["reason"] == "client_closed"


def test_a_reaped_client_gets_its_goodbye_and_a_close_notify(gateway, certs):
    gw = gateway(secure(certs, timeouts={"heartbeat": "500ms"}, goodbye="BYE {reason}"))
    client = Manual(gw.connect(), certs.client_context()).shake_hands()
    assert [client.read(), client.read()] == [b"BYE heartbeat_timeout\r\n", b""]


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_record_is_never_a_clean_end(gateway, backend, certs, damage):
    upstream = backend(None)
    gw = gateway(secure(certs, upstream=upstream.address))
    client = Manual(gw.connect(), certs.client_context()).shake_hands()
    client.peer.send(client.seal(b"whole\n"))
    server = upstream.accept()
    assert server.read_line() == "whole"
    record = client.seal(b"lost\n")
    client.peer.send(record[:-1] + (b"" if damage == "cut" else bytes([record[-1] ^ 1])))
    client.peer.half_close()
    assert (server.read_to_end(), server.ending) == (b"", "reset")


def test_bulk_survives_tls_on_both_sides_and_a_slow_reader(gateway, backend, certs):
    payload = os.urandom(6 << 20)

    def swap(peer):
        if peer.read(len(payload)) == payload:
            peer.send(payload[::-1])

    upstream = backend(swap, tls=certs.server_context(), receive_buffer=8192)
    more = {"upstream": upstream.address, "upstream_tls": {"ca": certs.ca}}
    gw = gateway(secure(certs, protocol="raw", **more))
    client = gw.connect(tls=certs.client_context(), receive_buffer=8192)
    client.send(payload)
    time.sleep(0.5)
    assert client.read(len(payload)) == payload[::-1]


@pytest.mark.parametrize(
    "settings, works",
    [
        ({"server_name": "backend.test"}, True),
        ({}, False),
        ({"server_name": "other.test"}, False),
        ({"server_name": "backend.test", "ca": None}, False),
        ({"verify": False, "ca": None}, True),
    ],
)
def test_an_upstream_is_verified(gateway, backend, certs, settings, works):
    context, names = certs.server_context(certs.issue("backend", "DNS:backend.test")), []
    context.sni_callback = lambda _, name, __: names.append(name)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(certs.ca)
    upstream = backend(tls=context)
    settings = {"ca": certs.ca, **certs.issue("gateway")._asdict(), **settings}
    upstream_tls = {key: value for key, value in settings.items() if value is not None}
    listener = {"protocol": "raw", "upstream": upstream.address, "upstream_tls": upstream_tls}
    gw = gateway({"listeners": [listener]})
    with gw.connect() as client:
        client.send("secret")
        assert client.read_some() == (b"secret" if works else b"")
    assert names[0] == settings.get("server_name")
    if not works:
        assert gw.wait_event("close")["reason"] == "upstream_unreachable"
        gw.wait_log("mismatch|certificate")
        assert upstream.received == b""


def test_mosquitto_is_reached_through_tls_on_both_sides(gateway, mosquitto, certs):
    broker = mosquitto(f"certfile {certs.server.certificate}\nkeyfile {certs.server.key}")
    more = {"upstream": broker.address, "upstream_tls": {"ca": certs.ca}}
    gw = gateway(secure(certs, protocol="mqtt", **more))
    common = ["-h", "127.0.0.1", "-p", str(gw.port()), "--cafile", certs.ca, "-t", "t", "-q", "1"]
    subprocess.run(["mosquitto_pub", *common, "-r", "-m", "kept"], check=True, timeout=PATIENCE)
    got = subprocess.check_output(["mosquitto_sub", *common, "-C", "1"], timeout=PATIENCE)
    assert got == b"kept\n"


@pytest.mark.heavy
def test_a_storm_of_handshakes_starves_no_heartbeat(gateway, certs, own):
    count = 5000
    gw = gateway({**secure(certs, timeouts={"heartbeat": "10m", "handshake": "5m"}), "workers": 1})
    live = gw.connect(tls=certs.client_context())
    storm = [own(socket.create_connection(("127.0.0.1", gw.port()))) for _ in range(count)]
    wait_until(lambda: gw.descriptors() > count, "every connection")
    hello = Manual(None, certs.client_context()).hello()

    # Stopped, it finds all the hellos at once, and the ping behind them.
    gw.stall()
    for sock in storm:
        sock.send(hello)
        sock.setblocking(False)
    live.send_line("PING")
    gw.signal(signal.SIGCONT)
    assert live.read_line() == "PONG"
    gw.stall()

    def answered():
        total = 0
        for sock in storm:
            with contextlib.suppress(BlockingIOError):
                total += bool(sock.recv(1, socket.MSG_PEEK))
        return total

    before_the_pong = answered()
    gw.signal(signal.SIGCONT)
    print(f"{before_the_pong} of {count} hellos were answered before the ping")
    assert before_the_pong < count / 4
    wait_until(lambda: answered() == count, "every server hello")
    for sock in storm:
        sock.close()


def test_a_hello_that_waited_out_a_stall_leaves_time_to_finish(gateway, certs, own):
    gw = gateway({"workers": 1, **secure(certs, timeouts={"heartbeat": "10m", "handshake": "2s"})})
    # More deadlines than one turn takes come before this client's, so its hello is answered first.
    silent = [own(gw.connect()) for _ in range(600)]
    client = Manual(own(gw.connect()), certs.client_context())
    gw.wait_metric("idlegate_connections", len(silent) + 1)
    gw.stall()
    client.peer.send(client.hello())
    time.sleep(2.1)
    gw.signal(signal.SIGCONT)
    for peer in silent:
        peer.read_to_end()
    assert client.shake_hands().peer.address == gw.wait_event("open", timeout=5)["address"]


def test_a_stall_in_an_upstreams_handshake_is_not_held_against_it(gateway, certs, backend, own):
    upstream = backend(None)
    listener = {
        "protocol": "raw",
        "upstream": upstream.address,
        "upstream_tls": {"ca": certs.ca, "server_name": "localhost"},
        "timeouts": {"connect": "2s"},
    }
    gw = gateway({"listeners": [listener]})
    own(gw.connect()).send("hello")
    sock = upstream.accept().sock
    sock.recv(1, socket.MSG_PEEK)
    gw.stall()
    # This version needs a second answer from the gateway.
    context = certs.server_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    threading.Timer(2.1, gw.signal, [signal.SIGCONT]).start()
    assert own(context.wrap_socket(sock, server_side=True)).recv(5) == b"hello"
