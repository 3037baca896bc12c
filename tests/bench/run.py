#!/usr/bin/python3
"""Measures idlegate beside nginx, HAProxy and Mosquitto, on loopback."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from driver import (
    log_rows,
    operation_rows,
    page,
    peer_rows,
    preset_rows,
    reconnect_rows,
    results,
    route_rows,
    send_rows,
    wide_rows,
)
from driver.model import Row
from driver.process import BenchError, pinned
from driver.rig import FULL_SIZE, Bench
from driver.tables import table

ROOT = Path(__file__).resolve().parents[2]
ROWS = {
    row.name: row
    for rows in (
        peer_rows,
        operation_rows,
        reconnect_rows,
        log_rows,
        send_rows,
        wide_rows,
        route_rows,
        preset_rows,
    )
    for row in rows.ROWS
}
# Benchmarks that are programs of their own, and print their own tables.
PROGRAMS = {"million": "million_bench", "timer": "timer_bench"}
GROUPS = {
    group: [name for name, row in ROWS.items() if row.group == group]
    for group in ("peers", "operation", "log", "wide")
} | {"all": [*ROWS, "million"]}

EPILOG = "\n".join(
    [
        "groups and their rows:",
        *(f"  {group}: {' '.join(names)}" for group, names in GROUPS.items() if group != "all"),
        "  all: those, and million",
        "  in no group: timer",
        "",
        "examples:",
        "  ./dev bench all --docs",
        "  ./dev bench heartbeat --subjects idlegate,nginx --repeats 1",
        "  ./dev bench bulk --subjects idlegate --repeats 1 --attach 'perf record -g -p {pid}'",
    ]
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=EPILOG, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="rows or groups (default: peers)")
    add("--subjects", help="the columns to run, with commas: idlegate,nginx or 100")
    add("--repeats", type=int, help="runs for each median (default: 1 to 3, by row)")
    add("--duration", type=float, default=1.5, help="seconds of steady load (%(default)s)")
    add("--clients", type=int, default=FULL_SIZE, help="scales all sizes (%(default)s)")
    add("--build", type=Path, default=ROOT / "build", help="the build folder")
    add("--binary", type=Path, help="the idlegate to measure (default: the build folder's)")
    add("--attach", metavar="COMMAND", help="runs during each measurement; {pid} is the server")
    add("--docs", action="store_true", help="then rewrite docs/performance.md and its chart")
    arguments = parser.parse_args()

    chosen = arguments.rows or ([] if arguments.docs else ["peers"])
    arguments.rows = [name for choice in chosen for name in GROUPS.get(choice, [choice])]
    for name in arguments.rows:
        if name not in ROWS and name not in PROGRAMS:
            parser.error(f"no row or group is called {name}; see --help")
    if arguments.clients < 100 or arguments.duration <= 0 or (arguments.repeats or 1) < 0:
        parser.error("--clients must be at least 100, and --duration and --repeats positive")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("the benchmark needs two cores")
    return arguments


def chosen_columns(row: Row, subjects: str | None) -> list[str]:
    if not subjects:
        return list(row.columns)
    wanted = subjects.lower().split(",")
    columns = [c for c in row.columns if c.lower().replace(",", "").split()[0] in wanted]
    if not columns:
        raise BenchError(f"--subjects names none of: {'; '.join(row.columns)}")
    return columns


def run_row(bench: Bench, name: str, arguments: argparse.Namespace, into: results.Results) -> str:
    if name in PROGRAMS:
        command = pinned([bench.build / PROGRAMS[name]], [bench.server_core])
        into["programs"][name] = subprocess.check_output(command, text=True).strip()
        return into["programs"][name]
    row = ROWS[name]
    columns = chosen_columns(row, arguments.subjects)
    into["rows"][name] = results.measure_row(bench, row, columns, arguments.repeats or row.repeats)
    return table({name: into["rows"][name]})


def run_rows(bench: Bench, arguments: argparse.Namespace) -> bool:
    file = bench.build / "bench.json"
    known = results.load(file)
    # A trial with fewer subjects or clients, or under a profiler, is not for the record.
    recorded = not arguments.subjects and not bench.attach and bench.clients == FULL_SIZE
    if bench.clients != FULL_SIZE:
        print(f"Numbers of sessions are scaled by {bench.clients / FULL_SIZE:.2f}, down to 100.\n")
    succeeded = True
    for name in arguments.rows:
        start = time.monotonic()
        try:
            print(run_row(bench, name, arguments, known))
        except (BenchError, OSError, subprocess.SubprocessError) as error:
            print(f"{name} failed: {error}", file=sys.stderr, flush=True)
            succeeded = False
            continue
        print(f"({time.monotonic() - start:.0f} s)\n", flush=True)
        if recorded:
            known["machine"] = page.describe_machine()
            results.save(known, file)
    if arguments.docs and succeeded:
        page.rewrite(results.load(file), ROOT / "docs" / "performance.md")
    return succeeded


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    load_core, *_, server_core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {load_core})
    build = arguments.build.resolve()
    with tempfile.TemporaryDirectory(prefix="idlegate-bench-") as scratch:
        bench = Bench(
            build=build,
            idlegate=(arguments.binary or build / "idlegate").resolve(),
            scratch=Path(scratch),
            clients=arguments.clients,
            duration=arguments.duration,
            attach=arguments.attach,
            server_core=server_core,
            load_core=load_core,
        )
        return 0 if run_rows(bench, arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
