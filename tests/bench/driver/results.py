"""Medians and verdicts of a row's runs, and the file in which they accumulate."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from .model import UNITS, Figure, Row
from .rig import Bench


class Line(TypedDict):
    title: str
    unit: str
    values: dict[str, float]
    runs: dict[str, list[float]]
    ratio: float | None
    target: str
    met: bool | None
    charted: bool


class Results(TypedDict):
    machine: str
    rows: dict[str, list[Line]]
    programs: dict[str, str]  # What each benchmark program with a table of its own printed.


def measure_row(bench: Bench, row: Row, columns: Sequence[str], repeats: int) -> list[Line]:
    figures: dict[str, Figure] = {}
    runs: dict[str, dict[str, list[float]]] = {}
    # The columns take turns, so that a drift in the machine's speed touches all alike.
    for _ in range(repeats):
        for column in columns:
            for figure, value in row.measure(bench, column).items():
                figures[figure.title] = figure
                samples = runs.setdefault(figure.title, {}).setdefault(column, [])
                samples.append(value * UNITS[figure.unit])
    return [_judge(figure, runs[title]) for title, figure in figures.items()]


def _judge(figure: Figure, runs: dict[str, list[float]]) -> Line:
    values = {column: statistics.median(samples) for column, samples in runs.items()}
    target = figure.target
    verdict = target.judge(values) if target and values.keys() >= set(target.needs) else None
    return Line(
        title=figure.title,
        unit=figure.unit,
        values=values,
        runs=runs,
        ratio=verdict.ratio if verdict else None,
        target=target.text if target else "",
        met=verdict.met if verdict else None,
        charted=figure.charted,
    )


def load(file: Path) -> Results:
    if not file.exists():
        return Results(machine="", rows={}, programs={})
    results: Results = json.loads(file.read_text())
    return results


def save(results: Results, file: Path) -> None:
    file.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
