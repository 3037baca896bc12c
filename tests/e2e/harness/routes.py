"""Listeners with routes, and clients that find out which route took them."""

from . import websocket
from .backends import echo


def routed(*routes, **keys):
    """A configuration with one listener, which is called `port`."""
    return {"listeners": [{"name": "port", **keys, "routes": list(routes)}]}


def web(name, **keys):
    """A WebSocket route, which echoes unless it has an upstream."""
    serves = {} if "upstream" in keys else {"messages": "echo"}
    return {"name": name, "protocol": "websocket", **serves, **keys}


def lines(name, **keys):
    """Likewise for lines."""
    serves = {"heartbeat": {"ping": "PING"}} if "upstream" in keys else {"messages": "echo"}
    return {"name": name, "protocol": "line", "timeouts": {"heartbeat": "5m"}, **serves, **keys}


def tls_client(certs, *alpn, pair=None):
    """A context that takes the test certificate for any server name."""
    context = certs.client_context(pair)
    context.check_hostname = False
    if alpn:
        context.set_alpn_protocols(alpn)
    return context


def upgrades(peer):
    """A backend's script: accepts a WebSocket, and echoes its messages."""
    websocket.accept(peer)
    while True:
        opcode, payload = websocket.read_frame(peer)
        peer.send(websocket.frame(opcode, payload, mask=None))


def speaks_first(peer):
    peer.send_line("welcome")
    echo(peer)


def status_of(client):
    return int(client.read_until(b"\r\n\r\n").split()[1])


def ask(client, path="/", host="localhost"):
    """Sends an upgrade request, and returns the status of its answer."""
    client.send(websocket.request(path, {"Host": host}))
    return status_of(client)


def route_of(gateway, client):
    return gateway.wait_event("open", address=client.address).get("route")


def outcome(gateway, path="/", host="localhost", **options):
    """The route that takes a new client's upgrade request, or the status that refuses it."""
    with gateway.connect(**options) as client:
        status = ask(client, path, host)
        if status != 101:
            return status
        # The kernel may give a later client the same address, so this asks who has it now.
        assert echoes_message(client)
        (session,) = gateway.admin("GET", f"/sessions?address={client.address}").json["sessions"]
        return session.get("route")


def echoes_message(client, text=b"hello"):
    client.send(websocket.frame(websocket.TEXT, text))
    return websocket.read_frame(client) == (websocket.TEXT, text)


def echoes_line(client, text="hello"):
    client.send_line(text)
    return client.read_line() == text


def reload(gateway, config):
    gateway.write_config(config)
    response = gateway.admin("POST", "/reload")
    assert response.status == 200, response.text
