"""One port serves several routes, chosen by host, ALPN, path and the first bytes."""

import contextlib
import ssl
from pathlib import Path

import pytest
from harness import mqtt, run_cli, wait_until, websocket
from harness.admin_api import curl
from harness.messages import Receiver, fill_log, publishing
from harness.routes import (
    ask,
    echoes_line,
    echoes_message,
    lines,
    outcome,
    route_of,
    routed,
    speaks_first,
    status_of,
    tls_client,
    upgrades,
    web,
)


def broker(peer):
    mqtt.read_packet(peer)
    peer.send(mqtt.connack())
    peer.read_to_end()


def test_the_first_route_whose_host_and_path_match_takes_a_request(gateway):
    g = gateway(
        routed(
            web("admin", host="chat.example.com", path="/admin/"),
            web("chat", host=["chat.example.com", "chat.example.org"]),
            web("tenants", host="*.example.com", path="/ws"),
            web("chargers", path="/ocpp/1.6/"),
        )
    )
    for host, path, expected in [
        ("chat.example.com", "/admin", "admin"),
        ("CHAT.Example.com.:8443", "/admin/users?page=2", "admin"),
        ("chat.example.com", "/administrator", "chat"),
        ("chat.example.org", "/admin", "chat"),
        ("chat.example.com", "/ws", "chat"),
        ("a.b.example.com", "/ws/", "tenants"),
        ("example.com", "/ws", 404),
        ("notexample.com", "/ws", 404),
        ("[::1]:80", "/ocpp/1.6/CP%2F1", "chargers"),
        ("127.0.0.1", "/ocpp/1.6/a%20b?next=/../", "chargers"),
        ("127.0.0.1", "/ocpp/1.60", 404),
    ]:
        assert outcome(g, path, host) == expected, (host, path)
    g.wait_log('port: handshake with .* failed: denied: no route takes "example.com/ws"')


def test_a_plain_port_serves_websocket_beside_mqtt(gateway, backend, own):
    meters = {"name": "meters", "protocol": "mqtt", "upstream": backend(broker).address}
    g = gateway(routed(web("chat", path="/chat", upstream=backend(upgrades).address), meters))
    assert outcome(g, "/chat") == "chat"
    assert outcome(g, "/other") == 404
    meter = own(g.connect())
    meter.send(mqtt.connect("meter-1"))
    assert mqtt.read_packet(meter) == mqtt.connack()
    assert route_of(g, meter) == "meters"


def test_a_raw_route_takes_the_requests_that_reach_it_in_the_order(gateway, backend, own):
    rest = {"name": "rest", "protocol": "raw", "upstream": backend().address}
    g = gateway(routed(web("chat", path="/chat"), rest))
    for first in websocket.request("/other"), b"GET a value\n":
        client = own(g.connect())
        client.send(first)
        assert client.read(len(first)) == first
    assert outcome(g, "/CHAT") == 400


def test_sni_and_alpn_choose_among_routes_without_http(gateway, backend, certs, own):
    greeter = {"protocol": "raw", "upstream": backend(speaks_first).address, "dial": "accept"}
    g = gateway(
        routed(
            web("chat", host="chat.test"),
            {"name": "by-name", "host": "*.bus.test", **greeter},
            lines("by-alpn", alpn="x-lines"),
            tls=certs.server._asdict(),
        )
    )
    silent = own(g.connect(tls=tls_client(certs), server_name="EU.bus.test"))
    assert silent.read_line() == "welcome"
    assert echoes_line(silent) and route_of(g, silent) == "by-name"

    talker = own(g.connect(tls=tls_client(certs, "x-lines"), server_name="chat.test"))
    assert echoes_line(talker) and route_of(g, talker) == "by-alpn"

    for offered in (), ("h2", "http/1.1"), ("unheard-of",):
        options = {"tls": tls_client(certs, *offered), "server_name": "chat.test"}
        assert outcome(g, host="chat.test", **options) == "chat"


def test_presets_share_a_port_however_they_open(gateway, backend, certs, own):
    nats, stomp, bridge = backend(None), backend(None), backend(None)
    g = gateway(
        routed(
            {"name": "bridge", "path": "/mqtt", "preset": "mqtt-ws", "upstream": bridge.address},
            {"name": "bus", "alpn": "nats", "preset": "nats", "upstream": nats.address},
            {"name": "queue", "preset": "stomp", "upstream": stomp.address},
            tls=certs.server._asdict(),
        )
    )
    listener = own(g.connect(tls=tls_client(certs, "nats")))
    nats.accept().send("INFO {}\r\n")
    assert listener.read_line() == "INFO {}"

    frame = b"CONNECT\naccept-version:1.2\n\n\0"
    own(g.connect(tls=tls_client(certs))).send(frame)
    assert stomp.accept().read_until(b"\0") == frame
    for path, upstream, greeting in ("/ws", stomp, frame), ("/mqtt", bridge, mqtt.connect("a")):
        browser = own(g.connect(tls=tls_client(certs)))
        assert ask(browser, path) == 101
        browser.send(websocket.frame(websocket.BINARY, greeting))
        assert upstream.accept().read_until(b"\r\n").startswith(f"GET {path} ".encode())
    assert outcome(g, "/MQTT", tls=tls_client(certs)) == 400


def test_a_client_that_no_route_can_take_is_closed_at_once(gateway, certs, own):
    tls = {**certs.server._asdict(), "alpn": ["x-lines"]}
    g = gateway(routed(lines("only", host="lines.test"), tls=tls, timeouts={"handshake": "5m"}))
    assert own(g.connect(tls=tls_client(certs), server_name="other.test")).read_to_end() == b""
    g.wait_log('no route takes the server name "other.test"')
    # A list that the user wrote is insisted on.
    with pytest.raises(ssl.SSLError):
        g.connect(tls=tls_client(certs, "unheard-of"))


def test_a_route_gets_the_certificates_name_and_what_tls_agreed(gateway, backend, certs, own):
    upstream = backend(None)
    g = gateway(
        routed(
            web("named", path="/named", identity={"from": "certificate"}),
            web("told", upstream=upstream.address, proxy_protocol={"send": "v2"}),
            tls={**certs.server._asdict(), "client_ca": certs.ca},
        )
    )
    context = tls_client(certs, pair=certs.issue("meter-7"))
    assert ask(own(g.connect(tls=context)), "/named") == 101
    g.wait_event("open", route="named", identity="meter-7")
    own(g.connect(tls=context, server_name="told.test")).send(websocket.request())
    header = upstream.accept().read_until(b"GET /")
    assert b"told.test" in header and b"meter-7" in header


def test_a_route_is_chosen_behind_a_proxy_header(gateway, backend, own):
    upstream = backend()
    sends = {"proxy_protocol": {"send": "v1"}, "upstream": upstream.address}
    g = gateway(
        routed(
            web("chat", path="/chat"),
            lines("rest", **sends),
            proxy_protocol={"accept_from": ["127.0.0.0/8"]},
        )
    )
    header = b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 443\r\n"
    browser = own(g.connect())
    browser.send(header + websocket.request("/chat"))
    assert status_of(browser) == 101
    g.wait_event("open", route="chat", address="192.0.2.1:1000")
    device = own(g.connect())
    device.send(header)
    device.send_line("hello")
    assert device.read_until(b"hello\n") == header + b"hello\n"


def test_the_health_path_is_answered_whatever_the_host(gateway):
    g = gateway(routed(web("chat", host="chat.test"), websocket={"health_path": "/up"}))
    for request in "GET /up HTTP/1.0\r\n\r\n", "HEAD /up HTTP/1.1\r\nHost: 10.0.0.1\r\n\r\n":
        with g.connect() as client:
            client.send(request)
            assert client.read_to_end().startswith(b"HTTP/1.1 200 ")
    assert g.metric("idlegate_probes_total") == 2
    assert g.metric("idlegate_failed_handshakes_total") == 0


@pytest.mark.parametrize("secure", [False, True])
def test_slow_silent_and_endless_clients(gateway, certs, own, secure):
    keys = {"tls": certs.server._asdict()} if secure else {}
    options = {"tls": tls_client(certs)} if secure else {}
    config = routed(web("chat", path="/chat"), lines("rest"), timeouts={"handshake": "5m"}, **keys)
    g = gateway(config)

    slow = own(g.connect(**options))
    for sent, byte in enumerate(websocket.request("/chat")[:8], 1):
        slow.send(bytes([byte]))
        g.wait_metric("idlegate_buffered_bytes", sent)
    slow.send(websocket.request("/chat")[8:] + websocket.frame(websocket.TEXT, "early"))
    assert status_of(slow) == 101
    assert websocket.read_frame(slow) == (websocket.TEXT, b"early")
    wait_until(lambda: g.metric("idlegate_buffered_bytes") == 0)

    with g.connect(**options) as leaver:
        # A close with unread tickets would be a reset, which could overtake the handshake's end.
        leaver.half_close()
        leaver.read_to_end()
    g.wait_metric("idlegate_probes_total")
    assert g.metric("idlegate_failed_handshakes_total") == 0

    endless = own(g.connect(**options))
    endless.send("GET /chat HTTP/1.1\r\nCookie: ".ljust(32 << 10, "x"))
    assert status_of(endless) == 431

    silent, stalled = own(g.connect(**options)), own(g.connect(**options))
    stalled.send("GET /chat HTTP/1.1\r\n")
    config["listeners"][0]["timeouts"] = {"handshake": "300ms"}
    g.write_config(config)
    assert g.admin("POST", "/reload").status == 200
    for client in silent, stalled:
        assert client.read_to_end() == b"" and client.age() >= 0.3
    assert g.metric("idlegate_failed_handshakes_total", reason="handshake_timeout") == 2
    assert echoes_message(slow)


def test_unfinished_requests_do_not_pile_up_past_max_buffered(gateway, own):
    config = routed(web("chat", path="/chat"), timeouts={"handshake": "5m"})
    g = gateway({**config, "max_buffered": "1MiB"})
    for _ in range(60):
        own(g.connect()).send("GET /chat HTTP/1.1\r\nCookie: ".ljust(30_000, "x"))
    g.wait_metric("idlegate_failed_handshakes_total", 20, reason="overloaded")
    assert g.metric("idlegate_buffered_bytes") < 1.2 * (1 << 20)
    assert outcome(g, "/chat") == "chat"


def test_the_ports_limits_count_the_clients_of_all_routes(gateway, backend, own):
    routes = web("chat", path="/chat"), lines("rest", upstream=backend().address)
    limits = {"per_address": 2, "deny": ["127.0.0.3/32", "192.0.2.3/32"]}
    g = gateway(routed(*routes, limits=limits, websocket={"forwarded_from": ["127.0.0.3/32"]}))
    browser, device = own(g.connect()), own(g.connect())
    assert ask(browser, "/chat") == 101 and echoes_line(device)
    with contextlib.suppress(ConnectionResetError):  # The reset can overtake connect().
        assert own(g.connect()).read_to_end() == b""
    assert g.wait_metric("idlegate_refusals_total", 1, cause="per_address") == 1

    # A load balancer's own address counts only where no request names another.
    for named, status in ("192.0.2.1", 101), ("192.0.2.3", 403):
        balanced = own(g.connect(source="127.0.0.3"))
        balanced.send(websocket.request("/chat", {"X-Forwarded-For": named}))
        assert status_of(balanced) == status
    unnamed = own(g.connect(source="127.0.0.3"))
    unnamed.send_line("hello")
    assert unnamed.read_to_end() == b""
    assert g.metric("idlegate_refusals_total", cause="address") == 2


def test_every_descriptor_that_a_client_took_is_given_back(gateway, backend):
    routes = web("chat", path="/chat"), lines("rest", upstream=backend().address)
    g = gateway(routed(*routes), descriptors=128)
    capacity = int(g.metric("idlegate_descriptor_capacity"))

    def room():
        """How many clients of the route without an upstream fit."""
        clients = []
        try:
            for number in range(capacity + 1):
                clients.append(g.connect(source=f"127.0.1.{number + 1}"))
                assert ask(clients[-1], "/chat") == 101
        except (EOFError, ConnectionError):
            return number
        finally:
            for client in clients:
                client.close()
            wait_until(lambda: g.metric("idlegate_connections") == 0)

    # Each needs room for an upstream until its route is known.
    assert room() == capacity - 1
    for _ in range(5):
        assert outcome(g, "/other") == 404
        with g.connect() as device:
            assert echoes_line(device)
    wait_until(lambda: g.metric("idlegate_connections") == 0)
    assert room() == capacity - 1


def test_a_route_has_its_own_tcp_keepalive(gateway, own):
    g = gateway(routed(web("probed", path="/probed", tcp_keepalive="50s"), web("rest")))

    def has_keepalive_timer(path):
        client = own(g.connect())
        assert ask(client, path) == 101
        ends = f":{g.port():04X} 0100007F:{client.sock.getsockname()[1]:04X} "

        def timer():
            """Not that for retransmission, which hides the other until the 101 is acknowledged."""
            rows = Path("/proc/net/tcp").read_text().splitlines()
            kinds = [row.split()[5][:2] for row in rows if ends in row]
            return kinds and kinds[0] in ("00", "02") and kinds[0]

        return wait_until(timer) == "02"

    assert has_keepalive_timer("/probed") and not has_keepalive_timer("/other")


def test_the_admin_api_tells_routes_apart(gateway, backend, own):
    upstream = backend()
    config = routed(web("chat", path="/chat"), lines("devices", upstream=upstream.address))
    config["listeners"].append(lines("plain"))
    g = gateway(config)
    browser, device, other = own(g.connect()), own(g.connect()), own(g.connect("plain"))
    assert ask(browser, "/chat") == 101 and echoes_line(device) and echoes_line(other)
    assert route_of(g, other) is None

    def routes(query):
        return sorted(it.get("route", "") for it in curl(g, "GET", query).json["sessions"])

    assert routes("/sessions") == ["", "chat", "devices"]
    assert routes("/sessions?listener=port") == ["chat", "devices"]
    assert routes("/sessions?listener=port/chat") == ["chat"]
    (entry,) = curl(g, "GET", "/upstreams").json["upstreams"]
    assert (entry["listener"], entry["route"], entry["sessions"]) == ("port", "devices", 1)
    for command in "sessions", "upstreams":
        assert "port/devices" in run_cli(command, "--admin", g.admin_address).stdout

    metrics = g.metrics()
    assert metrics['idlegate_accepted_total{listener="port"}'] == 2
    assert metrics['idlegate_sessions{listener="port",route="chat"}'] == 1
    assert metrics['idlegate_sessions{listener="plain"}'] == 1
    assert g.metric("idlegate_upstream_connections", route="devices") == 1

    for to, text in ("port/devices", "one"), ("port", "all"):
        assert g.admin("POST", "/send", {"to": {"listener": to}, "text": text}).status == 200
    assert [device.read_line(), device.read_line()] == ["one", "all"]
    assert websocket.read_frame(browser) == (websocket.TEXT, b"all")


def test_a_full_event_log_leaves_descriptors_for_other_routes(gateway, own, tmp_path):
    config = publishing(own(Receiver(up=False)), tmp_path / "state", max_size="8MiB")
    senders = {**config["listeners"][0], "name": "senders"}
    config |= routed(web("chat", path="/chat"), senders)
    g = gateway({**config, "drain": "0s"}, descriptors=256)
    own(fill_log(g)[0])
    for host in range(1, 256):
        if g.metric("idlegate_refusals_total", cause="event_log_full", route="senders"):
            break
        own(g.connect(source=f"127.0.1.{host}")).send_line("waits")
    g.wait_metric("idlegate_refusals_total", cause="event_log_full", route="senders")
    assert outcome(g, "/chat") == "chat"
