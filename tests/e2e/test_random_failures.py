"""The gateway, the receiver and Redis are killed at random under load, against a model.

IDLEGATE_SEEDS=7,8,9 runs other seeds. A seed fixes the steps, though not what is in flight at each.
"""

import collections
import contextlib
import dataclasses
import json
import os
import random
import sys
import time
import types

import pytest
from harness import Client, Service, free_port, receiver_process, wait_until
from harness.messages import distinct, numbered, publish, publishing, send_lines
from harness.presence import stream, wait_online

SEEDS = [int(seed) for seed in os.environ.get("IDLEGATE_SEEDS", "1,2").split(",")]
NAMES = [f"meter-{number}" for number in range(12)]


@dataclasses.dataclass
class Visit:
    """One connection. Each sink must get a prefix of `sent`, with at least `promised` lines."""

    client: Client
    sent: list
    promised: int = 0


def whole_lines(lines):
    for line in lines:
        with contextlib.suppress(ValueError):
            yield json.loads(line)


class World:
    def __init__(self, seed, succession, own, directory, redis):
        self.random = random.Random(seed)
        self.succession, self.redis, self._own = succession, redis, own
        # Visits to the gateway that runs, and to those before it.
        self.visits, self.ended, self.present = [], [], {}
        self._batches, port = directory / "batches", free_port()
        self._batches.touch()
        command = [sys.executable, "-I", receiver_process.__file__, port, self._batches]
        self.receiver = own(Service(command, port, directory))
        hook = types.SimpleNamespace(url=f"http://{self.receiver.address}/")
        config = {**publishing(hook, directory / "state"), "drain": "1s"}
        config["listeners"][1]["identity"] = {
            "from": "first_frame",
            "separator": ",",
            "field": 1,
            "trust_client": True,
        }
        if redis:
            config["events"]["redis"] = {"url": redis.url}
        succession.next(config)

    def run(self, rounds):
        faults = [self.crash, self.crash_at_rest, self.restart, self.succession.replace]
        for service in filter(None, [self.receiver, self.redis]):
            faults += [lambda service=service: self.kill_or_start(service)] * 3
        for _ in range(rounds):
            for fault in self.random.sample(faults, len(faults)):
                self.load()
                time.sleep(self.random.uniform(0, 0.02))
                fault()
        for service in filter(None, [self.receiver, self.redis]):
            if service.process.poll() is not None:
                service.start()
        self.load()
        self.confirm()

    def load(self):
        for name in NAMES:
            if name not in self.present and self.random.random() < 0.6:
                client = self._own(self.succession.current.connect(1))
                self.present[name] = Visit(client, [])
                self.visits.append(self.present[name])
                self.say(self.present[name], [f"{name},{len(self.ended + self.visits)}"])
            elif name in self.present and self.random.random() < 0.2:
                publish(self.present[name].client, [])
                self.present.pop(name).client.close()
        for visit in self.present.values():
            lines = numbered(
                self.random.randrange(100), self.random.choice([20, 500]), len(visit.sent)
            )
            self.say(visit, lines)

    def say(self, visit, lines):
        visit.sent += lines
        send_lines(visit.client, lines)

    def confirm(self):
        """Makes sure that the gateway has read all that it was sent, which is then promised."""
        for visit in self.present.values():
            publish(visit.client, [])
        for visit in self.visits:
            visit.promised = len(visit.sent)

    def crash(self):
        self.succession.current.kill()
        self.start_again()

    def crash_at_rest(self):
        self.confirm()
        self.succession.current.let_rest()
        self.crash()

    def restart(self):
        self.confirm()
        assert self.succession.current.stop() == 0
        self.start_again()

    def start_again(self):
        self.ended += self.visits
        self.visits, self.present = [], {}
        self.succession.next()

    @staticmethod
    def kill_or_start(service):
        service.close() if service.process.poll() is None else service.start()

    def posted(self):
        batches = whole_lines(self._batches.read_bytes().splitlines())
        return [event for batch in batches for event in batch]

    def printed(self):
        return [event for g in self.succession.all for event in whole_lines(g.stdout.lines)]


def check_order(events):
    numbered_events = [event for event in distinct(events) if "seq" in event]
    boots = list(dict.fromkeys(event["boot"] for event in numbered_events))
    places = [(boots.index(event["boot"]), event["seq"]) for event in numbered_events]
    assert places == sorted(places)


def missing_messages(events, visits):
    """Checks that no visit has a hole, and returns how many promised messages have not come."""
    sessions = collections.defaultdict(list)
    for event in distinct(events):
        if event["type"] == "message":
            sessions[event["session"]].append(event["text"])
    by_first_line = {texts[0]: texts for texts in sessions.values()}
    missing = 0
    for visit in visits:
        texts = by_first_line.pop(visit.sent[0], [])
        assert texts == visit.sent[: len(texts)]
        missing += max(0, visit.promised - len(texts))
    assert not by_first_line
    return missing


def believed_online(events, clustered):
    """Who is online, to a consumer that follows the manual."""
    latest = {}
    for event in distinct(events):
        if event["type"] == "start" and not clustered:
            latest.clear()
        elif event["type"] in ("online", "offline"):
            if event.get("order", 0) >= latest.get(event["identity"], {}).get("order", 0):
                latest[event["identity"]] = event
    return {name for name, event in latest.items() if event["type"] == "online"}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("clustered", [False, True], ids=["alone", "with_redis"])
def test_every_message_arrives_in_order_and_presence_ends_true(
    succession, redis, own, tmp_path, clustered, seed
):
    # Redis writes to this file before it answers, so a kill loses nothing that it accepted.
    server = redis("--appendonly", "yes", "--appendfsync", "no") if clustered else None
    world = World(seed, succession, own, tmp_path, server)
    world.run(rounds=3)

    keepers = {"the webhook": world.posted}
    if clustered:
        keepers["the stream"] = lambda: stream(server)
    visits = world.ended + world.visits
    assert sum(visit.promised for visit in visits) > 1000
    for name, events in keepers.items():
        wait_until(lambda: not missing_messages(events(), visits), f"every message at {name}")
    wait_online(succession.current, world.present)
    for name, events in {**keepers, "stdout": world.printed}.items():
        wait_until(
            lambda: believed_online(events(), clustered) == set(world.present),
            f"true presence at {name}",
        )
        check_order(events())
