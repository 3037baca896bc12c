"""Calls the admin API with curl and holds each answer against docs/openapi.yaml; reads streams."""

import functools
import http.client
import json
import re
import subprocess
from typing import NamedTuple

import jsonschema
import yaml

from .clients import as_bytes, connect
from .gateway import ROOT
from .waiting import PATIENCE


@functools.cache
def openapi():
    return yaml.safe_load((ROOT / "docs" / "openapi.yaml").read_text())


class Answer(NamedTuple):
    status: int
    headers: dict
    text: str
    # The path in the OpenAPI file, or None if there is no such route.
    route: str

    @property
    def json(self):
        return json.loads(self.text)


def curl(gateway, method, path, body=None, *options):
    """One request, with no token unless the options give it. A dict is sent as JSON."""
    command = ["curl", "-q", "-sS", "--noproxy", "*", "-X", method, *options]
    command += ["-w", "%{stderr}%{http_code} %{header_json}"]
    if body is not None:
        command += ["--data-binary", "@-"]
    done = subprocess.run(
        [*command, f"http://{gateway.admin_address.replace('0.0.0.0', '127.0.0.1')}{path}"],
        input=as_bytes(json.dumps(body) if isinstance(body, dict) else body or ""),
        capture_output=True,
        timeout=PATIENCE,
    )
    status, headers = re.search(r"(?ms)^(\d{3}) (\{.*)", done.stderr.decode()).groups()
    headers = {name: values[0] for name, values in json.loads(headers).items()}
    answer = Answer(int(status), headers, done.stdout.decode(), _route_of(method, path))
    _check(method, answer)
    return answer


def _route_of(method, path):
    for route, methods in openapi()["paths"].items():
        fits = re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", route), path.partition("?")[0])
        if fits and method.lower() in methods:
            return route
    return None


def _check(method, answer):
    components = openapi()["components"]
    if answer.route is None or answer.status in (401, 403, 413):
        described = components["responses"]["BadRequest"]
    else:
        responses = openapi()["paths"][answer.route][method.lower()]["responses"]
        assert str(answer.status) in responses, answer
        described = responses[str(answer.status)]
        if "$ref" in described:
            described = components["responses"][described["$ref"].rpartition("/")[2]]
    kind = answer.headers["content-type"].partition(";")[0]
    schema = {**described["content"][kind]["schema"], "components": components}
    value = answer.json if kind == "application/json" else answer.text
    jsonschema.Draft202012Validator(schema).validate(value)


class EventStream:
    """GET /events. Nothing is read but what next() asks for."""

    def __init__(self, gateway, last_event_id=None, receive_buffer=None):
        headers = {"Authorization": f"Bearer {gateway.token}"} if gateway.token else {}
        if last_event_id is not None:
            headers["Last-Event-ID"] = str(last_event_id)
        connection = http.client.HTTPConnection(gateway.admin_address)
        connection.sock = connect(gateway.admin_address, receive_buffer=receive_buffer).sock
        connection.request("GET", "/events", headers=headers)
        self.response = connection.getresponse()
        self.last_id = None

    def __iter__(self):
        return self

    def __next__(self):
        for line in self.response:
            field, _, value = line.decode().rstrip("\n").partition(": ")
            if field == "id":
                self.last_id = value
            elif field == "data":
                return json.loads(value)
        raise StopIteration

    def until(self, **fields):
        """The events up to and including the first with these fields."""
        events = [next(self)]
        while not fields.items() <= events[-1].items():
            events.append(next(self))
        return events

    def close(self):
        self.response.close()


# Clients of this listener name themselves in their first line, and get no ping.
DEVICES = {
    "name": "devices",
    "protocol": "line",
    "messages": "discard",
    "timeouts": {"heartbeat": "10m"},
    "identity": {"from": "first_frame", "prefix": "ID ", "trust_client": True},
}


def join(gateway, identity, listener="devices", **options):
    """Connects a client to a DEVICES listener. Its `session` is the id of its session."""
    client = gateway.connect(listener, **options)
    client.send_line(f"ID {identity}")
    client.session = gateway.wait_event("open", address=client.address)["session"]
    return client
