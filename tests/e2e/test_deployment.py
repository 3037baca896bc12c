"""What the manual, the manifest and the unit tell an operator to do is safe."""

import re
import shutil
import signal
import socket
from pathlib import Path

import yaml
from harness import BINARY, ROOT, run_cli, wait_until
from harness.presence import named_listener, sign_in

MANUAL = (ROOT / "docs/deployment.md").read_text()


def test_no_command_signals_a_container_through_docker():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "docker").rglob("*.yaml")]
    assert [page.name for page in pages if re.search(r"kill (-s|--signal)", page.read_text())] == []
    assert "docker exec CONTAINER idlegate reload --pid 1" in MANUAL


def test_a_terminating_pod_counts_as_serving_for_all_of_drain_delay():
    documents = yaml.safe_load_all((ROOT / "docker/kubernetes.yaml").read_text())
    objects = {document["kind"]: document for document in documents}
    delay = yaml.safe_load(objects["ConfigMap"]["data"]["server.yaml"])["drain_delay"]
    probe = objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]
    # The first failure can come at once.
    soonest_verdict = (probe.get("failureThreshold", 3) - 1) * probe["periodSeconds"]
    assert soonest_verdict > int(delay.removesuffix("s"))


def test_the_oldest_versions_that_are_stated_have_what_is_used():
    needs = [
        ("Linux", (5, 4), "tcpi_snd_wnd", "server/net/linux_kernel.cc"),
        ("Docker Engine", (23, 0), "RUN --mount", "docker/Dockerfile"),
        ("Docker Compose", (2, 24, 4), "!override", "docker/cluster/compose.yaml"),
        ("Kubernetes", (1, 26), "externalTrafficPolicy: Local", "docker/kubernetes.yaml"),
    ]
    stated = dict(re.findall(r"^\| ([\w ]+) \| ([\d.]+) \|", MANUAL, re.MULTILINE))
    for name, since, feature, path in needs:
        assert feature in (ROOT / path).read_text()
        assert tuple(map(int, stated.get(name, "0").split("."))) >= since, name


def test_the_units_reload_command_reports_the_outcome(gateway, own):
    unit = (ROOT / "server/packaging/idlegate.service").read_text()
    config = {"admin": None, "listeners": [named_listener()]}
    g = gateway(config)
    command = re.search("ExecReload=idlegate (.*)", unit)[1].replace("$MAINPID", str(g.pid)).split()
    assert run_cli(*command).returncode == 0

    busy = own(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    g.write_config({**config, "listeners": [{**named_listener(), "listen": f"127.0.0.1:{busy}"}]})
    done = run_cli(*command)
    assert done.returncode == 1 and "the reload failed" in done.stderr
    g.wait_log("Address already in use")


def test_the_command_of_a_containers_init_refuses_sigusr2(succession, own, tmp_path):
    # A shell does as such an init does: it exits with its one command.
    init = shutil.copy("/bin/sh", tmp_path / "docker-init")
    path = succession.next({"listeners": [named_listener()]}).config_path
    assert succession.current.stop() == 0
    command = [init, "-c", '"$@"; exit $?', "-", BINARY, "run", "-c", path]
    g = succession.next(as_pid_1=True, command=command)
    g.pid = int(wait_until(Path(f"/proc/{g.pid}/task/{g.pid}/children").read_text))
    client = own(sign_in(g, "ann"))
    g.signal(signal.SIGUSR2)
    assert "second container" in g.wait_log("cannot upgrade|took over|stopped")
    client.send_line("still here")
    assert client.read_line() == "still here"
