"""The container image, built and run with no engine and no registry. Needs root."""

import json
import os
import platform
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import ROOT
from harness.main_job import check_main_job

NOFILE = "--ulimit=nofile={0}:{0}".format(resource.getrlimit(resource.RLIMIT_NOFILE)[1])

# What an engine does for `run --read-only --volume`, with the arguments ROOT VOLUME COMMAND...
# The image's own volume starts as a copy of the directory that it covers.
ENTER = """
root=$1 volume=$2 && shift 2
mkdir -p "$root$volume"
mount --bind -o ro "$root" "$root"
mount --bind "$volume" "$root$volume"
mkdir -p "$volume/volumes" && cp -an "$root/var/lib/idlegate" "$volume/volumes"
mount --bind "$volume/volumes/idlegate" "$root/var/lib/idlegate"
mount -t proc proc "$root/proc"
exec "$@"
"""


class Image:
    """The Dockerfile, built on a minimal Debian made from this machine's own apt sources."""

    def __init__(self, directory):
        self._storage = [f"--root={directory}/storage", f"--runroot={directory}/run"]
        sources = [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt").glob("*/debian.*")]
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        tarball = directory / "base.tar"
        subprocess.run(["mmdebstrap", "--variant=minbase", release, tarball, *sources], check=True)
        base = self.buildah("from", "scratch")
        self.buildah("add", base, tarball, "/")
        self.buildah("commit", "--rm", base, "base")

        options = ["--format=docker", "--build-arg=BASE=base", "--pull=false", NOFILE]
        self.buildah("bud", *options, "-t", "idlegate", "-f", ROOT / "docker/Dockerfile", ROOT)
        self.settings = json.loads(self.buildah("inspect", "idlegate"))["Docker"]["config"]
        self.container = self.buildah("from", "--pull=false", NOFILE, "idlegate")
        self.root = self.buildah("mount", self.container)

    def buildah(self, *arguments):
        command = ["buildah", "--storage-driver=vfs", *self._storage, *arguments]
        environment = {**os.environ, "BUILDAH_ISOLATION": "chroot"}
        return subprocess.check_output(command, env=environment, text=True).strip()

    def as_its_user(self):
        """A prefix that runs a command with the image's files, user, directory and environment."""
        settings = self.settings
        environment = ["env", "-i", f"--chdir={settings['WorkingDir']}", *settings["Env"]]
        return ["chroot", f"--userspec={settings['User']}", self.root, *environment]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    directory = tmp_path_factory.mktemp("image")
    yield Image(directory)
    shutil.rmtree(directory)


@pytest.fixture
def container(image, gateway, tmp_path):
    """Starts the image's entry point as PID 1 on a read-only root. tmp_path holds its volumes."""
    os.chown(tmp_path, *map(int, image.settings["User"].split(":")))

    def start(config, own_network=False, **options):
        namespaces = ["unshare", "--mount", "--pid", "--fork", *(["--net"] if own_network else [])]
        loopback = ["sh", "-ec", 'ip link set lo up; exec "$@"', "sh"] if own_network else []
        enter = ["sh", "-ec", ENTER, "sh", image.root, tmp_path]
        prefix = [*namespaces, *loopback, *enter, *image.as_its_user()]
        started = gateway(config, prefix=prefix, binary=image.settings["Entrypoint"][0], **options)
        started.pid = int(subprocess.check_output(["pgrep", "--parent", str(started.pid)]))
        return started

    return start


def test_the_image_does_the_main_job(container, backend):
    check_main_job(container, backend)


def test_the_image_holds_no_compiler_and_runs_as_no_root(image):
    assert image.buildah("run", image.container, "id", "-u") == "65532"
    assert not Path(image.root, "usr/bin/g++").exists()


def test_the_default_command_serves_as_pid_1_and_is_healthy(image, container, tmp_path):
    command = image.settings["Entrypoint"] + image.settings["Cmd"]
    g = container("", own_network=True, command=command)
    status = Path(f"/proc/{g.pid}/status").read_text()
    assert f"NSpid:\t{g.pid}\t1\n" in status and "Uid:\t65532\t" in status
    assert os.statvfs(f"/proc/{g.pid}/root").f_flag & os.ST_RDONLY
    assert g.address() == "0.0.0.0:7000"
    assert list(image.settings["Volumes"]) == ["/var/lib/idlegate"]
    assert (tmp_path / "volumes/idlegate/events.db").stat().st_uid == 65532

    in_its_network = ["nsenter", f"--target={g.pid}", "--net"]
    netcat = [*in_its_network, "nc", "-N", "127.0.0.1", "7000"]
    assert subprocess.check_output(netcat, input="PING\n", text=True) == "PONG\n"
    check = [*image.as_its_user(), *image.settings["Healthcheck"]["Test"][1:]]
    assert subprocess.call([*in_its_network, *check]) == 0
    assert subprocess.call(["unshare", "--net", *check]) == 1
    assert g.stop() == 0


def test_a_second_container_takes_over_and_sigusr2_says_so(container, backend, tmp_path):
    listener = {"protocol": "raw", "upstream": backend().address}
    config = {"handoff": tmp_path / "handoff.sock", "listeners": [listener]}
    old = container(config)
    client = old.connect()
    client.send_line("before")
    assert client.read_line() == "before"

    old.signal(signal.SIGUSR2)
    old.wait_log("container")
    new = container(config, arguments=["--takeover"])
    assert old.wait() == 0
    client.send_line("after")
    assert client.read_line() == "after"
    assert new.stop() == 0
    assert [event["reason"] for event in old.events("close") + new.events("close")] == ["shutdown"]
