"""Whatever a real client sends as its Origin can be listed, and nothing else gets in by it."""

import pytest
from harness import websocket
from harness.scenes import serving


def status_for(gw, origin):
    with gw.connect() as client:
        return int(websocket.upgrade(client, headers={"Origin": origin}).split()[1])


@pytest.mark.parametrize(
    "listed, sent",
    [
        ("file://", "file://"),
        ("file://", "file:///android_asset/index.html"),
        ("http://localhost/", "http://localhost/"),
        ("http://device.test:80", "http://device.test:80"),
        ("arduino", "Arduino"),
        ("192.0.2.1:8080", "192.0.2.1:8080"),
        ("app.test", "https://app.test"),
    ],
)
def test_a_listed_origin_is_admitted_and_no_other(gateway, listed, sent):
    gw = gateway(serving("websocket", websocket={"origins": [listed]}))
    assert status_for(gw, sent) == 101
    others = ["null", "https://other.test", "https://app.test.other.test", "https://app.test:8"]
    for other in *others, f"{sent}\r\nOrigin: https://other.test":
        assert status_for(gw, other) == 403
