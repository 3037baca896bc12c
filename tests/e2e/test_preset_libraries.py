"""Each preset with its real library: see harness.libraries for the scenes.

Heartbeats take up to a minute, so each test runs all its libraries at once. A failure starts with
the library's label and the scene's. IDLEGATE_LIBRARIES=ocpp,nats runs only those presets.
"""

import os
import threading
from functools import partial
from types import SimpleNamespace

from harness.libraries import BINARY_LOOKALIKES, LOOKALIKES, Library, Trial, concurrently
from harness.services import RabbitMq, start_mosquitto_websockets, start_nats, start_ngircd

CLAIMED = {"trust_client": True}

socket_io = partial(
    Library,
    "socket.io",
    negotiated=True,
    identity={"from": "query", "name": "user", **CLAIMED},
    server_reports="beat",
)
ocpp = partial(
    Library,
    "ocpp",
    negotiated=True,
    identity=CLAIMED,
    spares_server=True,
    client_reports="answered",
    server_reports="beat",
)
graphql_ws = partial(Library, "graphql-ws", spares_server=True)
phoenix = partial(Library, "phoenix", client_reports="answered", server_reports="beat")
signalr = partial(Library, "signalr", server_reports="beat")
stomp = partial(Library, "stomp", negotiated=True, identity=CLAIMED, name="guest", answering=None)
mqtt_ws = partial(
    Library,
    "mqtt-ws",
    module="mqtt",
    negotiated=True,
    server_races=True,
    identity={"from": "client_id"},
    answering={"upstream_interval": "5m"},
    client_reports="answered",
    # Mosquitto takes seconds to send a large message over WebSocket.
    payloads=(*LOOKALIKES, *BINARY_LOOKALIKES, "\xc0\0" * 2500),
)
nats = partial(Library, "nats", identity=CLAIMED, answering=None)
# ngIRCd slows a client down that sends many messages.
irc = partial(Library, "irc", identity=CLAIMED, payloads=("PING :t1", "PONG :irc.example.com"))

WEBSOCKET_ONLY = {"settings": {"transports": ["websocket"]}}


def try_all(libraries, gateway, own):
    chosen = os.environ.get("IDLEGATE_LIBRARIES")
    concurrently(
        {
            label: lambda library=library: Trial(library, gateway, own).run()
            for label, library in libraries.items()
            if not chosen or library.preset in chosen.split(",")
        }
    )


def test_libraries_with_their_default_settings(gateway, own, tmp_path):
    def starting(start, *arguments):
        return lambda: own(start(tmp_path, *arguments))

    started, lock = [], threading.Lock()

    def rabbitmq():
        with lock:
            if not started:
                started.append(own(RabbitMq(tmp_path)))
            return started[0]

    def web_stomp():
        return SimpleNamespace(address=rabbitmq().websocket_address)

    # These servers first ping after minutes, and their protocols' clients have no usual period.
    pinging = {"client": {"settings": {"pingInterval": 5000}}, "client_reports": "answered"}
    libraries = {
        "socket.io": socket_io(period=25, deadline=45, watch=52),
        "socket.io, WebSocket only": socket_io(
            period=25, deadline=45, watch=52, client=WEBSOCKET_ONLY
        ),
        # Both ends also send a ping frame every 30 s, and miss its answer at the next.
        "ocpp": ocpp(period=14, deadline=35, watch=62, server={"interval": 14}),
        "graphql-ws": graphql_ws(period=12, deadline=18, watch=40, server_reports="pong"),
        "phoenix": phoenix(period=30, deadline=40, watch=62),
        "signalr": signalr(period=15, deadline=25, watch=40),
        "stomp over WebSocket": stomp(period=10, deadline=20, watch=40, server=web_stomp),
        "stomp over TCP": stomp(
            period=10, deadline=20, watch=40, server=rabbitmq, client={"tcp": True}
        ),
        # The deadline is read from the admin API here, and waited for in the next test.
        "mqtt-ws": mqtt_ws(
            period=60, deadline=90, watch=61, server=starting(start_mosquitto_websockets)
        ),
        "nats": nats(period=5, deadline=15, watch=20, server=starting(start_nats), **pinging),
        "irc": irc(period=5, deadline=15, watch=20, server=starting(start_ngircd), **pinging),
        # Not a default, but too slow for the next test: ngIRCd pings after 5 s at the soonest.
        "irc, pinged by the server": irc(
            period=7,
            deadline=12,
            watch=30,
            server=starting(start_ngircd, "PingTimeout = 5\nPongTimeout = 15"),
        ),
    }
    try_all(libraries, gateway, own)


def test_libraries_with_short_periods(gateway, own, tmp_path):
    def starting(start, *arguments):
        return lambda: own(start(tmp_path, *arguments))

    def settings(**values):
        return {"settings": values}

    libraries = {
        "socket.io": socket_io(
            period=2, deadline=5, watch=8, server=settings(pingInterval=2000, pingTimeout=3000)
        ),
        "graphql-ws, with ping messages": graphql_ws(
            period=2,
            deadline=5,
            watch=8,
            client=settings(keepAlive=2000),
            client_reports="answered",
            server_reports="beat",
        ),
        "mqtt-ws": mqtt_ws(
            period=4,
            deadline=6,
            watch=10,
            client=settings(keepalive=4),
            server=starting(start_mosquitto_websockets),
        ),
        "mqtt-ws, version 5": mqtt_ws(
            period=4,
            deadline=6,
            watch=10,
            client=settings(keepalive=4, protocolVersion=5),
            server=starting(start_mosquitto_websockets),
        ),
        # These servers close a client that they do not hear, so some heartbeats must reach them.
        "phoenix": phoenix(
            period=2,
            deadline=5,
            watch=10,
            client=settings(heartbeatIntervalMs=2000),
            server=settings(timeout=8000),
            answering={"forward": False, "upstream_interval": "3s"},
        ),
        "signalr": signalr(
            period=2,
            deadline=5,
            watch=10,
            client=settings(keepAliveIntervalInMilliseconds=2000, serverTimeoutInMilliseconds=6000),
            server=settings(keepAlive=2000, clientTimeout=8000),
            answering={"forward": False, "upstream_interval": "3s"},
        ),
        # Here the servers ping, and the clients only answer.
        "nats": nats(
            period=2,
            deadline=6,
            watch=10,
            server=starting(start_nats, 'ping_interval: "2s"\nping_max: 5'),
        ),
    }
    try_all(libraries, gateway, own)
