"""The row for POST /send, beside a bare loop of writes."""

import signal
import statistics
import time
from contextlib import closing

from .admin import IDENTIFIED, Admin
from .model import Figure, Measurements, Row, times
from .rig import Bench
from .subjects import FLOOR, IDLEGATE, Job

CLIENTS = 18_000
ROUNDS = 5
# As long as the floor's, with the line's ending.
TEXT = "x" * 99
# A quarter of this after a write, the gateway looks once whether the client has acknowledged it.
WRITE_TIMEOUT = 4


def broadcast(bench: Bench, subject: str) -> Measurements:
    clients = bench.scaled(CLIENTS)
    timeouts = {"heartbeat": "10m", "write": f"{WRITE_TIMEOUT}s"}
    listener = {"name": "devices", "timeouts": timeouts, **IDENTIFIED}
    sends, looks = [], []
    with closing(Admin()) as admin:
        job = Job(relayed=False, settings=admin.settings, listener=listener)
        with bench.rig(job, subject) as rig:
            rig.connect(clients)
            time.sleep(WRITE_TIMEOUT / 3)
            for done in range(ROUNDS):
                with rig.cpu_meter() as cpu:
                    rig.load.start("hear", (done + 1) * clients * (len(TEXT) + 1))
                    if subject == FLOOR:
                        rig.server.child.send_signal(signal.SIGUSR1)
                    else:
                        admin.call("POST", "/send", {"to": {"listener": "devices"}, "text": TEXT})
                    rig.load.finish()
                    sent = rig.server.cpu_seconds()
                time.sleep(WRITE_TIMEOUT / 3)
                sends.append(cpu.seconds / clients)
                looks.append((rig.server.cpu_seconds() - sent) / clients)
    target = times(1.1, IDLEGATE, FLOOR)
    return {
        Figure("CPU per client, for 100 B to 18,000", "µs", target): statistics.median(sends),
        Figure("CPU per client, to check later that it arrived", "µs"): statistics.median(looks),
    }


ROWS = [Row("broadcast", "operation", (IDLEGATE, FLOOR), broadcast)]
