"""Listeners with `reconnect`, and the operator's view of their upstreams."""

from .gateway import ROOT
from .scenes import PING_PONG, serving
from .services import Service, free_port
from .waiting import wait_until


def holding(protocol, upstreams, timeouts=None, reconnect=True, **keys):
    heartbeat = {"heartbeat": PING_PONG} if protocol == "line" else {}
    timeouts = {"heartbeat": "10m", **(timeouts or {})}
    return serving(protocol, upstreams, timeouts, reconnect=reconnect, **{**heartbeat, **keys})


def start_echo_process(protocol, directory):
    """All that share the directory append what they receive to its file `journal`."""
    port = free_port()
    command = [ROOT / "tests/echo_backend.py", protocol, port, directory / "journal"]
    return Service(command, port, directory)


def upstreams(gw):
    return {each["address"]: each for each in gw.admin("GET", "/upstreams").json["upstreams"]}


def wait_state(gw, upstream, state):
    wait_until(lambda: upstreams(gw)[upstream.address]["state"] == state, f"the state {state}")
    return upstreams(gw)[upstream.address]


def drain(gw, upstream, over="0s"):
    answer = gw.admin("POST", f"/upstreams/{upstream.address}/drain", {"over": over})
    assert answer.status == 200
    return answer.json


def resume(gw, upstream):
    assert gw.admin("POST", f"/upstreams/{upstream.address}/resume").status == 200
