"""POST /send: many messages to many clients, on this node and on others."""

import base64
import contextlib
import http.client
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, run_cli, wait_until, websocket
from harness.admin_api import curl
from harness.presence import named_listener, relaying_named, sign_in, wait_online

pytestmark = pytest.mark.threaded

LARGE = "".join(f"{i:07} " for i in range(120_000))
EVERYONE = {"listener": "devices"}
DEVICES = {**named_listener(), "name": "devices"}


def send(g, body):
    response = curl(g, "POST", "/send", json.dumps(body))
    assert response.status == 200, response.text
    return response.json


def reach(sessions, behind=0, refused=0, cause=None, unreached=()):
    counts = {"sessions": sessions, "behind": behind, "refused": refused}
    return {**counts, "cause": cause, "unreached": list(unreached)}


def lines(client, count):
    return [client.read_line() for _ in range(count)]


def slow_clients(g, own, count, **options):
    clients = [own(g.connect(receive_buffer=4096, **options)) for _ in range(count)]
    for client in clients:
        client.send_line("ID slow")
        assert client.read_line() == "ID slow"
    return clients


def fill(g, clients):
    """Sends LARGE until all are too far behind, and returns how many copies they took in all."""
    taken = 0
    for _ in range(30):
        answer = g.admin("POST", "/send", {"to": EVERYONE, "text": LARGE}).json
        assert answer["sessions"] + answer["behind"] == len(clients)
        if answer["sessions"] == 0:
            return taken
        taken += answer["sessions"]
    raise AssertionError("the clients never fell behind")


def copies_before_pong(client):
    client.send_line("PING")
    count = 0
    while (line := client.read_line()) != "PONG":
        assert line == LARGE
        count += 1
    return count


def test_each_message_reaches_those_that_it_names_in_order(gateway, own):
    g = gateway({"workers": 2, "listeners": [DEVICES, {**named_listener(), "name": "other"}]})
    ann, twin, bob = (own(sign_in(g, name)) for name in ("m-ann", "m-ann", "bob"))
    eve = own(sign_in(g, "m-eve", 1))
    wait_until(lambda: len(g.events("open")) == 4)
    answer = send(
        g,
        [
            {"to": {"prefix": "m-"}, "text": "1"},
            {"to": {"identities": ["bob", "m-eve", "bob", "nobody"]}, "text": "2"},
            {"to": EVERYONE, "text": "two\nlines"},
            {"to": EVERYONE, "base64": "Mw=="},
            {"to": {"listener": "none"}, "text": "4"},
        ],
    )
    broken = reach(0, refused=3, cause="the message has a line delimiter inside it")
    assert answer == [reach(3), reach(2), broken, reach(3), reach(0)]
    assert send(g, {"to": {"identities": ["m-ann", "bob", "m-eve"]}, "text": "5"}) == reach(4)
    assert lines(ann, 3) == lines(twin, 3) == ["1", "3", "5"]
    assert lines(bob, 3) == ["2", "3", "5"]
    assert lines(eve, 3) == ["1", "2", "5"]

    bad = curl(g, "POST", "/send", json.dumps([{"to": EVERYONE, "text": "6"}, {"to": EVERYONE}]))
    assert (bad.status, bad.json) == (400, {"error": "[1] needs exactly one of text and base64"})
    assert bob.stays_quiet(0.1)


def test_each_client_gets_the_message_in_its_own_framing(gateway, own):
    sockets = {**named_listener(), "protocol": "websocket"}
    sockets["identity"] = {"from": "query", "name": "id", "trust_client": True}
    g = gateway({"listeners": [DEVICES, sockets]})
    unix, dos, browser = own(sign_in(g, "a1")), own(g.connect()), own(g.connect(1))
    dos.send("ID a2\r\n")
    assert dos.read_line() == "ID a2"
    websocket.upgrade(browser, "/?id=a3")
    g.wait_events(3, "open")
    binary = base64.b64encode(b"\xff").decode()
    send(g, [{"to": {"prefix": "a"}, "text": "hi"}, {"to": {"prefix": "a"}, "base64": binary}])
    assert unix.read(5) == b"hi\n\xff\n"
    assert dos.read(7) == b"hi\r\n\xff\r\n"
    assert [websocket.read_frame(browser) for _ in "12"] == [(1, b"hi"), (2, b"\xff")]


def test_more_clients_than_one_turn_takes_get_a_thousand_messages_once_each(gateway, own):
    g = gateway({"workers": 1, "listeners": [DEVICES]})
    names = [f"c{i}" for i in range(300)]
    clients = [own(sign_in(g, name)) for name in names]
    g.wait_events(300, "open")
    assert send(g, {"to": {"identities": names}, "text": "first"}) == reach(300)
    assert send(g, [{"to": EVERYONE, "text": str(i)} for i in range(1000)]) == [reach(300)] * 1000
    assert send(g, {"to": {"prefix": "c"}, "text": "last"}) == reach(300)
    expected = "".join(f"{line}\n" for line in ("first", *range(1000), "last")).encode()
    assert all(client.read(len(expected)) == expected for client in clients)


@pytest.mark.parametrize("tls", [False, True])
def test_slow_clients_share_one_copy(gateway, own, certs, tls):
    listener = {**DEVICES, "tls": certs.server._asdict()} if tls else DEVICES
    g = gateway({"workers": 2, "max_buffered": "16MiB", "listeners": [listener]})
    clients = slow_clients(g, own, 40, tls=certs.client_context() if tls else None)
    taken = fill(g, clients)
    # Each of the 40 has half a MiB or more waiting.
    assert len(LARGE) <= g.metric("idlegate_buffered_bytes") < 8 << 20
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(copies_before_pong, clients)) == taken
    wait_until(lambda: g.metric("idlegate_buffered_bytes") == 0)


def test_a_tls_client_that_is_kicked_gets_what_waited_and_then_a_clean_end(gateway, own, certs):
    listener = {**DEVICES, "tls": certs.server._asdict()}
    listener["timeouts"] = {"heartbeat": "5m", "linger": "1m"}
    g = gateway({"listeners": [listener]})
    (client,) = slow_clients(g, own, 1, tls=certs.client_context())
    taken = fill(g, [client])
    assert g.admin("DELETE", "/presence/slow").status == 200
    assert client.read_to_end() == f"{LARGE}\n".encode() * taken


def mid_frame_clients(g, upstream, own, count):
    """Pairs of a client and its upstream's end, which has sent half a line."""
    pairs = []
    for i in range(count):
        client = own(g.connect())
        client.send_line(f"ID c{i}")
        peer = upstream.accept()
        peer.send("half")
        assert client.read(4) == b"half"
        pairs.append((client, peer))
    g.wait_events(count, "open")
    return pairs


@pytest.fixture
def upstream(backend):
    return backend(lambda peer: peer.read_to_end())


def test_clients_in_the_middle_of_a_frame_share_one_copy(gateway, upstream, own):
    g = gateway({**relaying_named(upstream), "max_buffered": "4MiB"})
    pairs = mid_frame_clients(g, upstream, own, 30)
    to = {"prefix": "c"}
    assert send(g, {"to": to, "text": "first"}) == reach(30)
    assert g.admin("POST", "/presence/c0/send", "own").status == 200
    assert g.admin("POST", "/send", {"to": to, "text": LARGE}).json == reach(30)
    assert len(LARGE) < g.metric("idlegate_buffered_bytes") < 1.1 * len(LARGE)
    assert send(g, {"to": to, "text": "too much"}) == reach(0, behind=30)
    for i, (client, peer) in enumerate(pairs):
        peer.send(" whole\n")
        expected = [" whole", "first", *["own"] * (i == 0), LARGE]
        assert lines(client, len(expected)) == expected
    wait_until(lambda: g.metric("idlegate_buffered_bytes") == 0)


def test_bodies_that_wait_count_against_max_buffered(gateway, upstream, own):
    g = gateway({**relaying_named(upstream), "max_buffered": "2MiB"})
    pairs = mid_frame_clients(g, upstream, own, 12)
    for i in range(len(pairs)):
        g.admin("POST", "/send", {"to": {"identities": [f"c{i}"]}, "text": LARGE})
        assert g.metric("idlegate_buffered_bytes") < (2 << 20) + 1.1 * len(LARGE)
    g.wait_event("close", reason="overloaded")


def test_a_shared_message_moves_once_in_a_takeover(succession, upstream, own):
    old = succession.next({**relaying_named(upstream), "workers": 1, "max_buffered": "4MiB"})
    pairs = mid_frame_clients(old, upstream, own, 10)
    assert old.admin("POST", "/send", {"to": {"prefix": "c"}, "text": LARGE}).json == reach(10)
    new = succession.replace()
    assert len(LARGE) <= new.metric("idlegate_buffered_bytes") < 2 * len(LARGE)
    for client, peer in pairs:
        peer.send(" whole\n")
        assert lines(client, 2) == [" whole", LARGE]
    assert send(new, {"to": {"prefix": "c"}, "text": "after"}) == reach(10)
    assert all(client.read_line() == "after" for client, _ in pairs)


def test_a_request_under_way_in_a_takeover_reaches_all_or_fails(succession, own):
    old = succession.next({"listeners": [DEVICES]})
    clients = [own(sign_in(old, f"c{i}")) for i in range(300)]
    old.wait_events(300, "open")

    def send_until_refused():
        answered = 0
        with contextlib.suppress(OSError, http.client.HTTPException):
            connection = own(http.client.HTTPConnection(old.admin_address, timeout=PATIENCE))
            connection.connect()
            connection.auto_open = False
            while answered < 5000:
                body = json.dumps({"to": EVERYONE, "text": str(answered)})
                connection.request("POST", "/send", body)
                assert json.load(connection.getresponse()) == reach(300)
                answered += 1
        return answered

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send_until_refused)
        assert clients[0].read_line() == "0"
        succession.replace()
    expected = [str(number) for number in range(sender.result())]
    assert all(lines(client, len(expected)) == expected for client in clients[1:])


def join_cluster(gateway, server, name, **options):
    config = {"node": name, "listeners": [DEVICES], "events": {"redis": {"url": server.url}}}
    node = gateway(config, **options)
    node.wait_log("sharing events and presence")
    return node


MIXED = [
    {"to": {"identities": ["ann", "bob"]}, "text": "1"},
    {"to": EVERYONE, "text": "2"},
    {"to": {"identities": ["bob", "ben"]}, "text": "3"},
    {"to": {"identities": ["ann"]}, "text": "4"},
]


def test_every_node_is_reached_or_named(gateway, redis, own):
    server = redis()
    a, b = (join_cluster(gateway, server, name) for name in "ab")
    ann, bob, ben = own(sign_in(a, "ann")), own(sign_in(b, "bob")), own(sign_in(b, "ben"))
    wait_online(a, ["ann", "bob", "ben"])
    assert send(a, MIXED) == [reach(2), reach(3), reach(2), reach(1)]
    assert send(a, {"to": {"prefix": "b"}, "text": "5"}) == reach(2)
    assert send(a, {"to": {"identities": ["ben"]}, "text": "\n\n"})["refused"] == 1
    assert lines(ann, 3) == ["1", "2", "4"]
    assert lines(bob, 4) == ["1", "2", "3", "5"]
    assert lines(ben, 3) == ["2", "3", "5"]

    b.stall()
    answer = send(a, MIXED)
    b.signal(signal.SIGCONT)
    silent = [{"node": "b", "cause": "the node did not answer"}]
    assert answer == [reach(count, unreached=silent) for count in (1, 1, 0)] + [reach(1)]

    server.close()
    away = [{"node": None, "cause": "Redis is unavailable"}]
    assert send(a, {"to": EVERYONE, "text": "6"}) == reach(1, unreached=away)


def test_a_node_of_the_last_release_is_reached_by_identity(gateway, redis, own, released):
    server = redis()
    a, b = join_cluster(gateway, server, "a"), join_cluster(gateway, server, "b", binary=released)
    own(sign_in(a, "ann"))
    bob, ben = own(sign_in(b, "bob")), own(sign_in(b, "ben"))
    wait_online(a, ["ann", "bob", "ben"])
    old = [{"node": "b", "cause": "its release sends only to identities"}]
    assert send(a, MIXED) == [reach(2), reach(1, unreached=old), reach(2), reach(1)]
    assert lines(bob, 2) == ["1", "3"]
    assert ben.read_line() == "3"


def test_the_send_token_allows_only_sending_and_follows_a_reload(gateway, own):
    def config(send_token):
        admin = {"listen": "127.0.0.1:0", "token": "operator", "send_token": send_token}
        return {"listeners": [DEVICES], "admin": admin}

    def status(token, method, path):
        body = {"to": EVERYONE, "text": "hi"} if method == "POST" else None
        return g.admin(method, path, body, {"Authorization": f"Bearer {token}"}).status

    g = gateway(config("first-secret"))
    own(sign_in(g, "ann"))
    session = f"/sessions/{g.wait_event('open')['session']}"
    for path in "/send", "/presence/ann/send", f"{session}/send":
        assert [status(t, "POST", path) for t in ("first-secret", "operator", "x")] == [
            200,
            200,
            401,
        ]
    for route in ("GET", "/metrics"), ("GET", "/events"), ("DELETE", session), ("POST", "/drain"):
        assert status("first-secret", *route) == 403

    g.write_config(config("second-secret"))
    assert g.admin("POST", "/reload").status == 200
    assert [status(t, "POST", "/send") for t in ("first-secret", "second-secret")] == [401, 200]
    checked = run_cli("check", "-c", g.config_path).stdout
    assert "send_token" in checked and "second-secret" not in checked
    g.write_config(config("operator"))
    assert "must differ from admin.token" in run_cli("check", "-c", g.config_path).stderr


def test_the_command_sends_to_a_prefix_or_a_listener(gateway, own):
    g = gateway({"listeners": [DEVICES]})
    ann, bob = own(sign_in(g, "ann")), own(sign_in(g, "bob"))

    def command(*arguments, **options):
        done = run_cli("send", *arguments, "--admin", g.admin_address, **options)
        return done.returncode, done.stdout.strip(), done.stderr.strip()

    assert command("--prefix", "a", "-m", "one") == (0, "sent to 1 session", "")
    assert command("--listener", "devices", input="two") == (0, "sent to 2 sessions", "")
    assert command("--listener", "devices", "-m", "\udcff")[0] == 0
    assert ann.read(10) == b"one\ntwo\n\xff\n"
    assert bob.read(6) == b"two\n\xff\n"
    status, out, error = command("--prefix", "b", "-m", "a\nb")
    assert (status, error) == (1, "idlegate: no session took the message")
    assert out.endswith("1 refused: the message has a line delimiter inside it")
    assert "give either" in command("--prefix", "a", "--listener", "devices", "-m", "x")[2]
