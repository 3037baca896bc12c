"""What the upstream is told of a client's identity, and the client of the hook's refusal."""

import pytest
from harness import mqtt
from harness import websocket as ws
from harness.hooks import Answer, Hook


def serving(up, **keys):
    return {"listeners": [{"protocol": "websocket", "upstream": up.address, **keys}]}


def fields(head, word):
    return [line for line in head.split("\r\n") if word in line.lower()]


@pytest.mark.parametrize(
    "path, regex, name, sent",
    [
        ("/ocpp/CP%2F1+a?x=1", None, "CP/1+a", "CP/1+a"),
        ("/ocpp/%C3%A4%20b%25", None, "ä b%", "%C3%A4%20b%25"),
        ("/ocpp/", None, None, None),
        ("/ocpp/a%0D%0AX-Admin:%201", None, None, None),
        ("/d/7/live", "^/d/([^/]+)/", "7", "7"),
        ("/e/7/live", "^/d/([^/]+)/", None, None),
    ],
)
def test_a_name_in_the_path_replaces_the_clients_own_header(
    gateway, backend, own, path, regex, name, sent
):
    up = backend(None)
    identity = {"from": "path", "trust_client": True, "send_header": "X-User"}
    g = gateway(serving(up, identity={**identity, **({"regex": regex} if regex else {})}))
    forged = {"x-user": "root", "X_User": "root", "Connection": "Upgrade, X-User"}
    own(g.connect()).send(ws.request(path, forged))
    assert fields(ws.accept(up.accept()), "user") == ([f"X-User: {sent}"] if sent else [])
    assert g.wait_event("open").get("identity") == name


def test_the_hooks_headers_reach_the_upstream_again_after_a_reconnect(gateway, backend, own):
    added = {"X-Role": "guest", "X-Tenant": 7, "X-Admin": None}
    hook = own(Hook(lambda _: Answer(200, {"identity": "a\r\nb", "headers": added})))
    up = backend(None)
    identity = {"from": "auth", "send_header": "X-User"}
    g = gateway(serving(up, auth={"url": hook.url}, identity=identity, reconnect=True))
    own(g.connect()).send(ws.request("/", {"x_role": "root", "X-Admin": "yes"}))
    for _ in range(2):
        with up.accept() as peer:
            head = ws.accept(peer)
            g.wait_event("open")
        assert [fields(head, word) for word in ("role", "tenant", "admin", "user")] == [
            ["X-Role: guest"],
            ["X-Tenant: 7"],
            [],
            ["X-User: a%0D%0Ab"],
        ]


@pytest.mark.parametrize(
    "answer, status, challenge",
    [
        (Answer(401, headers={"WWW-Authenticate": 'Basic realm="a"'}), 401, 'Basic realm="a"'),
        (Answer(403, headers={"www-authenticate": "Bearer"}), 403, "Bearer"),
        (Answer(404), 403, None),
        (Answer(500), 503, None),
        (Answer(200, {"headers": {"X-A": "b\r\nX-Admin: 1"}}), 503, None),
        (Answer(200, {"headers": {"Content-Length": "5"}}), 503, None),
    ],
)
def test_the_hooks_refusal_reaches_the_client(gateway, backend, own, answer, status, challenge):
    up, auth = backend(None), {"url": own(Hook(lambda _: answer)).url}
    config = serving(up, auth=auth)
    config["listeners"].append(
        {"name": "m", "protocol": "mqtt", "upstream": up.address, "auth": auth}
    )
    g = gateway(config)
    head = ws.upgrade(own(g.connect()))
    assert head.startswith(f"HTTP/1.1 {status} ")
    assert fields(head, "www-") == ([f"WWW-Authenticate: {challenge}"] if challenge else [])
    client = own(g.connect(1))
    client.send(mqtt.connect("a"))
    assert client.read_to_end() == mqtt.connack(3 if status == 503 else 5)
    assert up.peers == []


def test_no_route_passes_a_header_in_which_another_names_its_clients(gateway, backend, own):
    up = backend(None)
    identity = {"from": "path", "trust_client": True, "send_header": "X-User"}
    routes = [{"name": "named", "path": "/named", "identity": identity}, {"name": "open"}]
    own(gateway(serving(up, routes=routes)).connect()).send(ws.request("/", {"x_user": "root"}))
    assert fields(ws.accept(up.accept()), "user") == []
