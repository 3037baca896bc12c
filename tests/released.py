#!/usr/bin/python3
"""Prints the path of idlegate 0.1.0: IDLEGATE_0_1, or else a build from the git history."""

import argparse
import fcntl
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMIT = "a857a44"


def build(home: Path, optimised: bool) -> Path:
    source, archive = home / "source", home / "source.tar"
    source.mkdir(exist_ok=True)
    options = ["-DBUILD_TESTING=OFF", *([] if optimised else ["-DCMAKE_CXX_FLAGS_RELEASE=-O0"])]
    for command in (
        ["git", "-C", str(ROOT), "archive", "--output", str(archive), COMMIT],
        ["tar", "-xf", str(archive)],
        ["cmake", "--preset", "release", *options],
        ["cmake", "--build", "build", "--target", "idlegate", "--parallel", str(os.cpu_count())],
    ):
        done = subprocess.run(
            command, cwd=source, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if done.returncode != 0:
            sys.exit(
                f"0.1.0 could not be built from commit {COMMIT}; fetch the whole history, "
                f"or name a binary in IDLEGATE_0_1:\n{done.stdout}"
            )
    return source / "build" / "idlegate"


def binary(folder: Path, optimised: bool) -> Path:
    if named := os.environ.get("IDLEGATE_0_1"):
        return Path(named).resolve()
    home = folder.resolve() / f"released-{COMMIT}{'-optimised' if optimised else ''}"
    built = home / "idlegate"
    home.mkdir(parents=True, exist_ok=True)
    # Tests run in several processes, and one of them builds for all.
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            build(home, optimised).rename(built)
    return built


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the build folder that keeps it")
    parser.add_argument("--optimised", action="store_true", help="for the benchmark")
    arguments = parser.parse_args()
    print(binary(arguments.folder, arguments.optimised))
