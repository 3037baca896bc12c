"""Rows, their figures, and the targets that figures are held against."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .rig import Bench
from .subjects import GATHERING_FLOOR, HAPROXY, IDLEGATE, MOSQUITTO, NGINX

PEERS = (NGINX, HAPROXY, MOSQUITTO)

# How many of each unit make one second, byte or whole.
UNITS = {"µs": 1e6, "ms": 1e3, "ms/GB": 1e12, "GB/s": 1e-9, "B": 1, "MB": 1e-6, "%": 100, "": 1}

# One figure's value in each column, in its unit.
Values = Mapping[str, float]


class Verdict(NamedTuple):
    met: bool
    ratio: float | None = None


@dataclass(frozen=True)
class Target:
    text: str
    needs: tuple[str, ...]  # The columns without which there is no verdict.
    judge: Callable[[Values], Verdict]


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    target: Target | None = None
    charted: bool = False


# In seconds, bytes and wholes, whatever the figures' units.
Measurements = dict[Figure, float]


@dataclass(frozen=True)
class Row:
    """`measure` makes one run for one column: a subject, or a size of the job."""

    name: str
    group: str
    columns: tuple[str, ...]
    measure: Callable[[Bench, str], Measurements]
    repeats: int = 3


def _ratio_at_most(limit: float, ours: float, theirs: float) -> Verdict:
    return Verdict(ours <= limit * theirs, ours / theirs if theirs > 0 else None)


def of_best_peer(share: float) -> Target:
    def judge(values: Values) -> Verdict:
        return _ratio_at_most(share, values[IDLEGATE], min(values[NGINX], values[HAPROXY]))

    text = "ahead of both" if share == 1 else f"≤ {share} of the better"
    return Target(text, (IDLEGATE, NGINX, HAPROXY), judge)


def at_most(limit: float, column: str = IDLEGATE) -> Target:
    def judge(values: Values) -> Verdict:
        peers = [values[peer] for peer in PEERS if peer in values]
        ratio = _ratio_at_most(1, values[column], min(peers, default=0)).ratio
        return Verdict(values[column] <= limit, ratio)

    return Target(f"≤ {limit:,}" if limit else "none", (column,), judge)


def at_least(limit: float) -> Target:
    return Target(f"≥ {limit:,}", (IDLEGATE,), lambda values: Verdict(values[IDLEGATE] >= limit))


def times(limit: float, column: str, base: str) -> Target:
    return Target(
        f"≤ {limit} × {base}",
        (column, base),
        lambda values: _ratio_at_most(limit, values[column], values[base]),
    )


def _near_floor(values: Values) -> Verdict:
    peer = _ratio_at_most(0.5, values[IDLEGATE], values[MOSQUITTO])
    return Verdict(peer.met or values[IDLEGATE] <= 1.1 * values[GATHERING_FLOOR], peer.ratio)


NEAR_FLOOR = Target(
    f"≤ 0.5 of {MOSQUITTO}, or 1.1 × {GATHERING_FLOOR}",
    (IDLEGATE, MOSQUITTO, GATHERING_FLOOR),
    _near_floor,
)
