"""A TLS session with an AEAD suite moves in a takeover as a plain one does."""

import contextlib
import random
import signal
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, mqtt, wait_until
from harness.succession import STEPS, relay_up_to

ECHO = {"protocol": "line", "messages": "echo", "timeouts": {"heartbeat": "10m"}}
SUITES = [None, "ECDHE+AES128+AESGCM", "ECDHE+AES256+AESGCM", "ECDHE+CHACHA20"]


def context_for(certs, suite):
    """TLS 1.3 for no suite, and otherwise TLS 1.2."""
    context = certs.client_context()
    if suite:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(suite)
    return context


class Talker:
    """A TLS client whose writes end anywhere in a record."""

    def __init__(self, client, context):
        self.client, self.sent, self._unsent = client, b"", b""
        self._in, self._out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._in, self._out, server_hostname="localhost")
        self._until_done(self._tls.do_handshake)

    def _until_done(self, call):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                result = call()
                self.client.send(self._out.read())
                return result
            self.client.send(self._out.read())
            received = self.client.read_some()
            assert received, "the session ended"
            self._in.write(received)

    def say(self, line, cut):
        self.sent += line
        self._tls.write(line)
        waiting = self._unsent + self._out.read()
        self.client.send(waiting[:cut])
        self._unsent = waiting[cut:]

    def check_echo(self):
        self.client.send(self._unsent)
        echo = b""
        while len(echo) < len(self.sent):
            echo += self._until_done(lambda: self._tls.read(1 << 16))
        assert echo == self.sent
        self.sent = self._unsent = b""


@pytest.fixture
def listeners(gateway, certs):
    """One that echoes, and one that relays to such an echo with TLS on both sides."""
    secure = {"tls": certs.server._asdict()}
    upstream = {"upstream": gateway({"listeners": [ECHO | secure]}).address()}
    relayed = {"protocol": "raw", "upstream_tls": {"ca": certs.ca}, **upstream}
    return [{"name": "served", **ECHO, **secure}, {"name": "relayed", **relayed, **secure}]


def fail_takeover(succession, own, step):
    old = succession.current
    failures = len(old.logged("is off"))
    new, relay, (frame, descriptors) = relay_up_to(step, succession, own)
    new.kill()
    relay.give(relay.new, frame, descriptors)
    relay.close()
    old.wait_log("is off", failures + 1)


@pytest.mark.threaded
def test_half_a_record_crosses_failed_and_whole_takeovers(succession, listeners, certs, own):
    old = succession.next({"listeners": listeners})
    talkers = [
        Talker(own(old.connect(listener["name"])), context_for(certs, suite))
        for listener in listeners
        for suite in SUITES
    ]
    for cut, step in zip([1, 4, 5, 6, 20], STEPS):
        for talker in talkers:
            talker.say(b"before\n", 100)
            talker.say(b"across\n", cut)
        succession.current.let_rest()
        fail_takeover(succession, own, step)
        succession.replace()
        for talker in talkers:
            talker.check_echo()
    assert not succession.events("close")
    succession.finish()


def test_a_client_that_has_sent_no_hello_yet_shakes_hands_afterwards(
    succession, listeners, certs, own
):
    old = succession.next({"listeners": listeners})
    client = own(old.connect("relayed"))
    old.wait_metric("idlegate_accepted_total")
    succession.replace()
    talker = Talker(client, context_for(certs, None))
    talker.say(b"hello\n", 100)
    talker.check_echo()


def test_an_upstream_in_the_middle_of_its_handshake_is_dialled_again(
    succession, gateway, certs, own
):
    upstream = gateway({"listeners": [{**ECHO, "tls": certs.server._asdict()}]})
    relayed = {"protocol": "raw", "upstream": upstream.address(), "upstream_tls": {"ca": certs.ca}}
    old = succession.next({"listeners": [{**relayed, "timeouts": {"connect": "5m"}}]})
    upstream.stall()
    client = own(old.connect())
    client.send_line("hello")
    old.let_rest()
    succession.replace()
    upstream.signal(signal.SIGCONT)
    assert client.read_line() == "hello"


def test_output_that_waits_for_a_slow_reader_arrives_in_order(succession, listeners, certs, own):
    old = succession.next({"listeners": listeners})
    client = own(old.connect("served", tls=certs.client_context(), receive_buffer=4096))
    client.send_line("hello")
    assert client.read_line() == "hello"
    lines = []
    while not old.metric("idlegate_buffered_bytes") > 100_000:
        assert len(lines) < 200
        lines.append(f"{len(lines)} " + "m" * 100_000)
        reach = old.admin("POST", "/send", {"to": {"listener": "served"}, "text": lines[-1]})
        assert reach.json["sessions"] == 1
    succession.replace()
    assert [client.read_line() for _ in lines] == lines


def test_no_will_of_a_mutual_tls_mqtt_client_fires(succession, mosquitto, certs, own):
    broker = mosquitto()
    tls = {**certs.server._asdict(), "client_ca": certs.ca}
    plain = {"name": "plain", "protocol": "mqtt", "upstream": broker.address}
    secure = {**plain, "name": "secure", "tls": tls, "identity": {"from": "certificate"}}
    old = succession.next({"listeners": [plain, secure]})
    watcher = own(old.connect("plain"))
    watcher.send(mqtt.connect("watcher", 600) + mqtt.subscribe("wills"))
    assert [mqtt.read_packet(watcher)[0] for _ in range(2)] == [0x20, 0x90]

    def meter(name, version):
        pair = certs.issue(name)
        command = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(old.port("secure"))]
        command += ["--cafile", certs.ca, "--cert", pair.certificate, "--key", pair.key]
        command += ["--tls-version", version, "-t", "orders", "-C", "1", "-W", str(int(PATIENCE))]
        command += ["--will-topic", "wills", "--will-payload", name, "-i", name]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    meters = [meter(f"meter-{n}", ["tlsv1.2", "tlsv1.3"][n % 2]) for n in range(6)]
    wait_until(lambda: broker.log_path.read_text().count("Sending SUBACK") == 7, "subscriptions")
    succession.replace()
    assert not succession.events("offline")
    watcher.send(mqtt.publish("orders", "report"))
    assert [each.communicate(timeout=PATIENCE)[0] for each in meters] == [b"report\n"] * 6
    succession.wait_events(6, "close", listener="secure", reason="client_closed")
    assert len(succession.events("online")) == 6
    watcher.send(mqtt.PINGREQ)
    assert mqtt.read_packet(watcher) == mqtt.PINGRESP


@pytest.mark.heavy
def test_9000_tls_sessions_go_through_20_takeovers(succession, listeners, certs, own):
    first = succession.next({"listeners": listeners})
    contexts = [context_for(certs, suite) for suite in SUITES]
    talkers = [
        Talker(own(first.connect("served" if number % 9 else "relayed")), contexts[number % 4])
        for number in range(9000)
    ]
    stop = threading.Event()

    def keep_talking():
        dice = random.Random(3)
        while not stop.wait(0.01):
            for talker in dice.sample(talkers, 200):
                line = dice.randbytes(dice.randint(1, 60)).hex().encode() + b"\n"
                talker.say(line, dice.randint(1, 200))

    with ThreadPoolExecutor() as pool:
        talking = pool.submit(keep_talking)
        try:
            for turn in range(20):
                if turn % 4 == 0:
                    fail_takeover(succession, own, STEPS[turn // 4])
                succession.replace({"workers": 1 + turn % 3})
                stop.wait(0.1)
        finally:
            stop.set()
        talking.result()
    for talker in talkers:
        talker.say(b"at last\n", 1)
        talker.check_echo()
    assert not succession.events("close")
    succession.finish()
    assert len(succession.events("open")) == 9000
