"""The admin API's routes, through curl. Every answer is also held against the OpenAPI file."""

import ctypes
import os
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import Crowd, wait_until
from harness.admin_api import DEVICES, curl, join, openapi


@pytest.fixture
def g(gateway):
    return gateway({"listeners": [DEVICES]})


def all_pages(g, path, key):
    pages = [curl(g, "GET", path).json]
    while pages[-1]["next"]:
        pages.append(curl(g, "GET", f"{path}&after={quote(pages[-1]['next'], safe='')}").json)
    return [page[key] for page in pages]


@pytest.mark.threaded
def test_every_described_route_works(gateway, backend):
    upstream = backend().address
    g = gateway({"listeners": [DEVICES, {"protocol": "raw", "upstream": upstream}]})
    first, second = join(g, "a"), join(g, "b")
    session = f"/sessions/{first.session}"
    calls = [("GET", path) for path in ("/", "/static/main.js", "/healthz", "/readyz", "/metrics")]
    calls += [
        ("GET", "/events", None, "--max-time", "2"),
        ("GET", "/events/undelivered"),
        ("GET", "/sessions"),
        ("GET", session),
        ("PATCH", session, {"timeouts": {"idle": "5m"}}),
        ("POST", f"{session}/touch"),
        ("POST", f"{session}/send", "one"),
        ("DELETE", session),
        ("GET", "/presence"),
        ("GET", "/presence/b"),
        ("POST", "/presence/b/send", "two"),
        ("POST", "/send", {"to": {"prefix": "nobody"}, "text": "three"}),
        ("DELETE", "/presence/b"),
        ("GET", "/upstreams"),
        ("POST", f"/upstreams/{upstream}/drain", {"over": "1s"}),
        ("POST", f"/upstreams/{upstream}/resume"),
        ("POST", "/reload"),
        ("POST", "/shed", {"percent": 20, "over": "1m"}),
        ("POST", "/drain"),
    ]
    answers = {(call[0].lower(), (a := curl(g, *call)).route): a.status for call in calls}

    paths = openapi()["paths"]
    described = [(method, path) for path in paths for method in paths[path].keys() - {"parameters"}]
    assert answers == dict.fromkeys(described, 200)
    assert (first.read_to_end(), second.read_to_end()) == (b"one\n", b"two\n")
    assert len(g.wait_events(2, "close", reason="kicked")) == 2


def test_a_session_shows_its_traffic_and_its_next_deadline(gateway, backend):
    upstream = backend()
    listener = {"name": "relay", "protocol": "line", "upstream": upstream.address}
    listener |= {"heartbeat": {"interval": "100ms"}, "timeouts": {"heartbeat": "1h", "idle": "10m"}}
    g = gateway({"listeners": [listener]})
    client = g.connect()
    client.send_line("hello")
    client.read_until(b"hello\n")
    client.read_until(b"PING\n")
    client.send_line("PONG")
    path = "/sessions/" + g.wait_event("open")["session"]
    wait_until(lambda: g.admin("GET", path).json["round_trip_ms"])

    shown = curl(g, "GET", path).json
    assert (shown["listener"], shown["address"]) == ("relay", client.address)
    assert (shown["identity"], shown["upstream"]) == (None, upstream.address)
    assert shown["bytes_in"] == len("hello\nPONG\n")
    assert shown["bytes_out"] >= len("hello\nPING\n")
    assert shown["since_heard_ms"] <= shown["since_data_ms"] <= shown["age_ms"]
    assert shown["round_trip_ms"] <= client.age() * 1000
    assert shown["deadline"]["reason"] == "idle_timeout"
    assert shown["deadline"]["in_ms"] + shown["since_data_ms"] == pytest.approx(600_000, abs=100)


@pytest.mark.threaded
def test_pages_hold_each_session_and_identity_once(g, own):
    names = [f"n/{number:02} &+" for number in range(25)]
    own(Crowd()).join(g.address(), 25, lambda number: f"ID {names[number]}\n")
    g.wait_events(25, "online")

    pages = all_pages(g, "/sessions?limit=10", "sessions")
    assert [len(page) for page in pages] == [10, 10, 5]
    assert sorted(session["identity"] for page in pages for session in page) == names
    pages = all_pages(g, "/presence?limit=5", "identities")
    assert [record["identity"] for page in pages for record in page] == names
    assert len(pages) == 5


def test_filters_narrow_the_list(gateway):
    g = gateway({"listeners": [DEVICES, {**DEVICES, "name": "other"}]})
    a, b, c = join(g, "x"), join(g, "x", "other"), join(g, "y z", source="127.0.0.2")

    def found(query):
        return {session["id"] for session in curl(g, "GET", f"/sessions?{query}").json["sessions"]}

    assert found("identity=x") == {a.session, b.session}
    assert found("identity=x&listener=other") == {b.session}
    assert found("identity=y+z") == found("address=127.0.0.2") == {c.session}
    assert found(f"address={a.address}") == {a.session}
    assert found("listener=&identity=&address=&limit=&after=") == {a.session, b.session, c.session}
    assert found("identity=nobody") == set()


def test_an_override_changes_one_session_and_outlasts_a_reload(g):
    chosen, other = join(g, "a"), join(g, "b")
    path = f"/sessions/{chosen.session}"
    curl(g, "PATCH", path, {"timeouts": {"lifetime": "2h"}})
    assert curl(g, "POST", "/reload").status == 200
    answer = curl(g, "PATCH", path, {"timeouts": {"idle": "1s"}})
    assert answer.json["overrides"] == {"idle": "1s", "lifetime": "2h"}
    chosen.read_to_end()
    assert chosen.age() >= 1
    assert g.wait_event("close", session=chosen.session)["reason"] == "idle_timeout"
    assert curl(g, "GET", f"/sessions/{other.session}").json["overrides"] == {}


def test_an_override_below_the_ping_interval_spares_a_client_that_answers(gateway):
    g = gateway({"listeners": [{**DEVICES, "heartbeat": {"interval": "1m"}}]})
    client = join(g, "a")
    curl(g, "PATCH", f"/sessions/{client.session}", {"timeouts": {"heartbeat": "3s"}})
    assert client.read_line() == "PING"
    client.send_line("PONG")
    assert client.read_line() == "PING"
    assert g.events("close") == []


def test_a_touch_restarts_the_idle_clock(g):
    client = join(g, "a")
    path = f"/sessions/{client.session}"
    time.sleep(0.5)
    touched = time.monotonic()
    curl(g, "POST", f"{path}/touch")
    curl(g, "PATCH", path, {"timeouts": {"idle": "1s"}})
    client.read_to_end()
    assert time.monotonic() - touched >= 1


@pytest.mark.threaded
def test_a_delayed_kick_waits_whatever_the_client_sends(g):
    client = join(g, "a")
    asked = time.monotonic()
    answer = curl(g, "DELETE", f"/sessions/{client.session}?after=1s")
    assert answer.json["deadline"]["reason"] == "kicked"
    client.send_line("still here")
    client.read_to_end()
    assert time.monotonic() - asked >= 1
    assert g.wait_event("close")["reason"] == "kicked"
    assert curl(g, "DELETE", f"/sessions/{client.session}").status == 404


def test_a_message_is_framed_or_refused(gateway, backend):
    length = {"name": "length", "protocol": "length", "messages": "discard"}
    raw = {"name": "raw", "protocol": "raw", "upstream": backend().address}
    g = gateway({"listeners": [DEVICES, {**length, "timeouts": {"heartbeat": "10m"}}, raw]})
    line, framed, relayed = join(g, "a"), g.connect("length"), g.connect("raw")
    framed.send(bytes(4))
    relayed.send("x")

    def send(listener, body):
        session = g.wait_event("open", listener=listener)["session"]
        return curl(g, "POST", f"/sessions/{session}/send", body).status

    largest = bytes(range(256)) * 4096
    assert send("length", largest) == 200
    assert framed.read(4 + len(largest)) == len(largest).to_bytes(4, "big") + largest
    assert send("raw", "text") == 409
    assert send("devices", "two\nlines") == 409
    assert curl(g, "POST", "/presence/a/send", "two\nlines").status == 409
    assert send("devices", "one line") == 200
    assert line.read_line() == "one line"


def test_a_client_that_does_not_read_makes_sends_busy(g):
    client = join(g, "a", receive_buffer=4096)
    path, message = f"/sessions/{client.session}/send", b"x" * 500_000
    sent = next(n for n in range(100) if g.admin("POST", path, message).status != 200)
    assert curl(g, "POST", path, message).status == 429
    assert client.read(sent * 500_001) == (message + b"\n") * sent
    assert client.stays_quiet(0.1)


def test_any_identity_can_be_named_in_a_path(g):
    name = 'a/send?b#c%41 +"é\\'
    clients, path = [join(g, name), join(g, name)], "/presence/" + quote(name, safe="")
    shown = curl(g, "GET", path).json
    assert shown["identity"] == name
    assert {session["id"] for session in shown["sessions"]} == {c.session for c in clients}
    assert shown["since"] == g.wait_event("online")["time"]
    assert curl(g, "POST", f"{path}/send", "hi").json == {"sessions": 2}
    assert curl(g, "DELETE", path).json == {"sessions": 2}
    assert [client.read_to_end() for client in clients] == [b"hi\n"] * 2
    g.wait_event("offline")
    assert [curl(g, method, path).status for method in ("GET", "DELETE")] == [404, 404]


def test_a_failed_reload_lists_its_faults(g):
    g.write_config({"listeners": [{**DEVICES, "timeouts": {"heartbeat": 30, "idel": "1s"}}]})
    answer = curl(g, "POST", "/reload")
    assert answer.status == 422
    assert len(answer.json["faults"]) == 2
    assert "did you mean idle" in answer.json["error"]


def test_errors_name_their_cause(g):
    client = join(g, "a")
    session = f"/sessions/{client.session}"
    for call, status, cause in [
        (("GET", "/nothing"), 404, "no route /nothing"),
        (("GET", "/static/nothing.js"), 404, "nothing.js"),
        (("GET", "/sessions/%FF%00"), 404, "no session"),
        (("GET", f"{session}ff"), 404, "no session"),
        (("GET", "/drain"), 405, "takes only POST"),
        (("GET", "/sessions?identiy=a"), 400, "identiy"),
        (("GET", "/sessions?limit=0"), 400, "limit"),
        (("GET", "/sessions?address=here"), 400, "IP address"),
        (("GET", "/sessions?after=00000000-1"), 400, "`next`"),
        (("GET", "/events?after=last"), 400, "BOOT:SEQ"),
        (("DELETE", f"{session}?after=30"), 400, "30s"),
        (("DELETE", f"{session}?after="), 400, "after"),
        (("PATCH", session, b"\xff"), 400, "not JSON"),
        (("POST", "/drain", {"over": "soon"}), 400, "over"),
        (("POST", "/shed", {"percent": 101}), 400, "percent"),
    ]:
        answer = curl(g, *call)
        assert (answer.status, cause in answer.json["error"]) == (status, True), answer
    assert curl(g, "PUT", session).headers["allow"] == "GET, PATCH, DELETE"
    assert curl(g, "GET", session).json["deadline"]["reason"] == "heartbeat_timeout"


def thread_named(g, prefix):
    tasks = Path(f"/proc/{g.pid}/task").iterdir()
    return next(task for task in tasks if (task / "comm").read_text().startswith(prefix))


def test_liveness_fails_while_one_worker_is_stuck(g):
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    worker = int(thread_named(g, "worker").name)

    def ptrace(request):
        assert ctypes.CDLL(None).ptrace(request, worker, None, None) == 0

    ptrace(seize)
    ptrace(interrupt)
    os.waitpid(worker, any_thread)
    try:
        for _ in range(2):
            assert "a worker has not answered" in curl(g, "GET", "/healthz").json["error"]
        assert curl(g, "GET", "/metrics").status == 200
    finally:
        ptrace(detach)
    wait_until(lambda: g.admin("GET", "/healthz").status == 200)


def test_an_idle_api_does_not_wake_the_control_loop(g):
    def wake_ups():
        status = Path(f"/proc/{g.pid}/status").read_text()
        return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])

    def sleeps_for_a_second():
        before = wake_ups(), g.cpu_seconds()
        time.sleep(1)
        return wake_ups() == before[0] and g.cpu_seconds() - before[1] < 0.1

    assert curl(g, "GET", "/sessions").status == 200
    wait_until(sleeps_for_a_second)
