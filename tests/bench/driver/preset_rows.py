"""What a preset costs an idle session and an answered heartbeat, beside plain lines."""

from .model import Figure, Measurements, Row, Target, Values, Verdict
from .peer_rows import NO_HISTORY
from .rig import HEARTBEAT_RATE, Bench
from .subjects import Job

BASE = "line"
PRESETS = ("tk103", "jt808", "ocpp")


def _within_memory(values: Values) -> Verdict:
    return Verdict(max(values[preset] for preset in PRESETS) <= 256)


def _near_base(values: Values) -> Verdict:
    ratio = max(values[preset] for preset in PRESETS) / values[BASE]
    return Verdict(ratio <= 1.1, ratio)


MEMORY = Figure("Memory per idle session", "B", Target("each ≤ 256", PRESETS, _within_memory))
CPU = Figure(
    "CPU per answered heartbeat", "µs", Target(f"each ≤ 1.1 × {BASE}", (BASE, *PRESETS), _near_base)
)


def presets(bench: Bench, column: str) -> Measurements:
    answered = {} if column == BASE else {"heartbeat": {"forward": False}}
    job = Job(column, is_preset=column != BASE, listener=answered, settings=NO_HISTORY)
    with bench.rig(job) as rig:
        memory = rig.bytes_per_session(bench.clients)
        return {MEMORY: memory, CPU: rig.steady("beat", HEARTBEAT_RATE, bench.duration)["cpu"]}


ROWS = [Row("presets", "wide", (BASE, *PRESETS), presets)]
