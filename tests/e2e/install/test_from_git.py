"""An install from a git URL with plain CMake, used after its checkout is gone."""

import os
import shutil
import subprocess

from harness import ROOT
from harness.main_job import check_main_job


def test_an_install_from_git_does_the_main_job(tmp_path, gateway, backend):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    for command in (
        ["git", "clone", "--quiet", ROOT.as_uri(), clone],
        ["cmake", "-S", clone, "-B", clone / "build", "-DBUILD_TESTING=OFF"],
        ["cmake", "--build", clone / "build", "--parallel", str(os.cpu_count())],
        ["cmake", "--install", clone / "build", "--prefix", prefix],
    ):
        subprocess.run(command, check=True)
    shutil.rmtree(clone)

    check_main_job(lambda config: gateway(config, binary=prefix / "bin/idlegate"), backend)
    assert (prefix / "lib/systemd/system/idlegate.service").is_file()
    assert (prefix / "share/man/man1/idlegate.1").is_file()
