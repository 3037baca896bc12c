"""The last release, for tests of upgrades. It is built once from the repository's history."""

import fcntl
import os
import subprocess
from pathlib import Path

from .gateway import ROOT

COMMIT_OF_0_1 = "a857a44"


def released_binary():
    """The path of idlegate 0.1.0. IDLEGATE_0_1 may name one that is already built."""
    if named := os.environ.get("IDLEGATE_0_1"):
        return Path(named).resolve()
    home = ROOT / "build" / f"released-{COMMIT_OF_0_1}"
    binary = home / "idlegate"
    home.mkdir(parents=True, exist_ok=True)
    # Tests run in several processes, and one of them builds for all.
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            _build(home).rename(binary)
    return binary


def _build(home):
    source, build, archive = home / "source", home / "build", home / "source.tar"
    source.mkdir(exist_ok=True)
    # Unoptimised, and each library as one translation unit, it builds soonest.
    options = ["-DBUILD_TESTING=OFF", "-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_CXX_FLAGS_RELEASE=-O0"]
    for command in (
        ["git", "-C", ROOT, "archive", "--output", archive, COMMIT_OF_0_1],
        ["tar", "-xf", archive, "-C", source],
        ["cmake", "-S", source, "-B", build, *options],
        ["cmake", "--build", build, "--target", "idlegate", "--parallel", str(os.cpu_count())],
    ):
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, (
            f"0.1.0 could not be built from commit {COMMIT_OF_0_1}; fetch the whole history, "
            f"or name a binary in IDLEGATE_0_1:\n{done.stdout}"
        )
    return build / "idlegate"
