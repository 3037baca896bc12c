"""The last release, for tests of upgrades."""

import subprocess
from pathlib import Path

from .gateway import ROOT


def released_binary():
    command = [ROOT / "tests/released.py", ROOT / "build"]
    return Path(subprocess.check_output(command, text=True).strip())
