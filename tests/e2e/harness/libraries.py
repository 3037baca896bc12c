"""What every preset must do for a real library, as scenes that run side by side."""

import dataclasses
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Callable

from .node import Node
from .scenes import seconds
from .waiting import wait_until

# The heartbeats of all the protocols, which must be data when they are a payload.
LOOKALIKES = (
    "PING",
    "PONG",
    "PING :t1",
    "2",
    "3",
    "2probe",
    '[2,"1","Heartbeat",{}]',
    '{"type":"ping"}',
    '[null,"1","phoenix","heartbeat",{}]',
    '{"type":6}\x1e',
)
# And what would end or split a frame, if it were not inside one.
BINARY_LOOKALIKES = ("\n", "\r\nPING\r\n", "\0\n\n", "\xc0\0")
# Too long for a WebSocket frame's 16-bit length.
LARGE = "PING\r\n" * 11000


def concurrently(tasks):
    """Runs {label: function} on a thread each, and then fails with every label that failed."""

    def outcome(label):
        try:
            tasks[label]()
        except Exception as error:
            lines = traceback.format_exception(error)
            return f"[{label}] {error if isinstance(error, _Failures) else ''.join(lines)}"
        return None

    with ThreadPoolExecutor(len(tasks)) as pool:
        failures = [each for each in pool.map(outcome, tasks) if each]
    if failures:
        raise _Failures("\n".join(failures))


class _Failures(AssertionError):
    pass


@dataclasses.dataclass
class Library:
    """A client library and its server, and what to expect of them. Times are in seconds."""

    preset: str
    # Between heartbeats.
    period: float
    # For a silent client. Unless it is negotiated, the listener gets it as `timeouts.heartbeat`.
    deadline: float
    # How long a client that only beats is watched: past its deadline, and its server's.
    watch: float
    negotiated: bool = False
    # Of node/peers/, if it is not the preset's name.
    module: str = ""
    # The options of the module's client.
    client: dict = dataclasses.field(default_factory=dict)
    # Those of its server, or else a function that returns a server with an `address`.
    server: dict | Callable = dataclasses.field(default_factory=dict)
    # The server, a Service, has the very same deadline, so it is stopped with a dead client.
    server_races: bool = False
    # The listener's `identity`, and the name to expect if it is not the one given to the client.
    identity: dict | None = None
    name: str = ""
    # The listener's `heartbeat` with which the gateway answers, or None if there is none.
    answering: dict | None = dataclasses.field(default_factory=lambda: {"forward": False})
    # No heartbeat then reaches the server. Most presets pass some on, to feed the server's timer.
    spares_server: bool = False
    # What the client and the server report for each heartbeat that goes end to end.
    client_reports: str = ""
    server_reports: str = ""
    payloads: tuple = (*LOOKALIKES, *BINARY_LOOKALIKES, LARGE)

    @property
    def idle(self):
        """Longer than the period, so that it would never pass if heartbeats were data."""
        return max(self.period + 2, 6)


class Trial:
    """One library behind one gateway, with a listener, a server and a client for each scene."""

    def __init__(self, library, gateway, own):
        self.library = library
        module = library.module or library.preset
        live = own(Node(module))
        self._nodes = {"kept": live, "idle": live}
        if library.answering:
            self._nodes["answered"] = live
        # A deadline beyond the watch is too long to wait for, and is only read from the admin API.
        if library.deadline < library.watch:
            self._nodes["dead"] = own(Node(module))
        self._servers = {scene: self._serve() for scene in self._nodes}
        self.gw = gateway({"listeners": [self._listener(scene) for scene in self._nodes]})

    def run(self):
        concurrently({scene: partial(getattr(self, scene), scene) for scene in self._nodes})

    def kept(self, scene):
        """A client that only beats outlives its deadline, and its payloads arrive unchanged."""
        self._stays(scene)
        if event := self.library.server_reports:
            self._servers[scene].wait_reports(event)

    def answered(self, scene):
        """The same, while the gateway answers the heartbeats."""
        self._stays(scene)
        if self.library.spares_server:
            assert self._servers[scene].reports("beat") == []

    def dead(self, scene):
        """A client whose process has stopped is closed at its deadline."""
        client = self._connect(scene)
        last_heard = time.monotonic()
        client.echo("last words")
        self._nodes[scene].stall()
        if self.library.server_races:
            self._servers[scene].stall()
        self._closes(scene, "heartbeat_timeout", last_heard + self.library.deadline)

    def idle(self, scene):
        """Heartbeats do not hold off the idle timeout, and payloads that resemble them do."""
        client = self._connect(scene)
        time.sleep(1)
        last_data = time.monotonic()
        client.echo(" ".join(LOOKALIKES))
        self._closes(scene, "idle_timeout", last_data + self.library.idle)
        client.wait_reports("trouble")

    def _serve(self):
        if callable(self.library.server):
            return self.library.server()
        return self._nodes["kept"].serve(**self.library.server)

    def _listener(self, scene):
        library = self.library
        timeouts = {} if library.negotiated else {"heartbeat": seconds(library.deadline)}
        if scene == "idle":
            timeouts["idle"] = seconds(library.idle)
        keys = {
            "name": scene,
            "preset": library.preset,
            "upstream": self._servers[scene].address,
            "timeouts": timeouts,
            "identity": library.identity,
            "heartbeat": scene == "answered" and library.answering,
        }
        return {key: value for key, value in keys.items() if value}

    def _connect(self, scene):
        library = self.library
        # Short enough for IRC, and unique on a server that trials share.
        name = f"{scene[:4]}{self.gw.port(scene)}"
        client = self._nodes[scene].connect(self.gw.port(scene), name, **library.client)
        opened = self.gw.wait_event("open", listener=scene)
        assert opened.get("identity") == ((library.name or name) if library.identity else None)
        return client

    def _stays(self, scene):
        library = self.library
        client = self._connect(scene)
        time.sleep(library.watch)
        assert self.gw.events("close", listener=scene) == []
        if library.client_reports:
            client.wait_reports(library.client_reports)
        for payload in library.payloads:
            assert client.echo(payload) == payload
        assert client.reports("trouble") == []
        if not callable(library.server):
            assert self._servers[scene].reports("trouble") == []
        (session,) = self.gw.admin("GET", f"/sessions?listener={scene}").json["sessions"]
        assert [each["session"] for each in self.gw.events("open", listener=scene)] == [
            session["id"]
        ]
        # The two figures are rounded, and the deadline is rounded up.
        allowed = (session["since_heard_ms"] + session["deadline"]["in_ms"]) / 1000
        assert abs(allowed - library.deadline) < 0.25, session

    def _closes(self, scene, reason, due):
        """The first close has this reason, and is not before `due`."""
        time.sleep(max(0, due - 0.5 - time.monotonic()))
        closes = wait_until(lambda: self.gw.events("close", listener=scene), f"a close, {reason}")
        assert time.monotonic() >= due, closes[0]
        assert closes[0]["reason"] == reason, closes[0]
