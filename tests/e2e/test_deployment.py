"""What the manual, the manifest and the unit tell an operator to do is safe."""

import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
import yaml
from harness import BINARY, ROOT, run_cli, wait_until
from harness.presence import named_listener, sign_in

MANUAL = (ROOT / "docs/deployment.md").read_text()
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
UNIT = (ROOT / "server/packaging/idlegate.service").read_text()
STATE = "/var/lib/idlegate"


def kubernetes_objects():
    documents = yaml.safe_load_all((ROOT / "docker/kubernetes.yaml").read_text())
    return {document["kind"]: document for document in documents}


def test_no_command_signals_a_container_through_docker():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "docker").rglob("*.yaml")]
    assert [page.name for page in pages if re.search(r"kill (-s|--signal)", page.read_text())] == []
    assert "docker exec CONTAINER idlegate reload --pid 1" in MANUAL


def test_a_terminating_pod_counts_as_serving_for_all_of_drain_delay():
    objects = kubernetes_objects()
    delay = yaml.safe_load(objects["ConfigMap"]["data"]["server.yaml"])["drain_delay"]
    probe = objects["StatefulSet"]["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]
    # The first failure can come at once.
    soonest_verdict = (probe.get("failureThreshold", 3) - 1) * probe["periodSeconds"]
    assert soonest_verdict > int(delay.removesuffix("s"))


@pytest.mark.parametrize("file", ["server.yaml", "docker/cluster/server.yaml"])
def test_a_shipped_file_has_state_only_where_the_environment_gives_one(file):
    def state(variable):
        environment = {"IDLEGATE_STATE": variable, "IDLEGATE_ADMIN_TOKEN": "token"}
        return yaml.safe_load(run_cli("check", "-c", ROOT / file, env=environment).stdout)["state"]

    assert (state(""), state(STATE)) == (False, STATE)


def test_the_image_and_the_unit_provide_the_state_that_they_name():
    user, group = re.search(r"USER (\d+):(\d+)", DOCKERFILE).groups()
    assert f" IDLEGATE_STATE={STATE}\n" in DOCKERFILE
    # What a build does to a directory after VOLUME may be discarded.
    assert re.search(
        rf"(?s)install -d -o {user} -g {group} [^\n]*{STATE}.*VOLUME {STATE}", DOCKERFILE
    )
    directory = re.search("StateDirectory=(.*)", UNIT)[1]
    assert f"Environment=IDLEGATE_STATE=/var/lib/{directory}\n" in UNIT


@pytest.mark.parametrize("file", ["docker/compose.yaml", "docker/cluster/compose.yaml"])
def test_each_composed_gateway_has_a_named_volume_of_its_own(file):
    compose = yaml.safe_load(re.sub(r"!(override|reset) ", "", (ROOT / file).read_text()))
    gateways = [service for name, service in compose["services"].items() if "gateway" in name]
    mounts = [mount.split(":") for service in gateways for mount in service["volumes"]]
    volumes = [source for source, target, *_ in mounts if target == STATE]
    assert volumes == list(compose["volumes"]) and len(volumes) == len(gateways)


def test_each_pod_has_a_claim_of_its_own_that_its_user_may_write():
    spec = kubernetes_objects()["StatefulSet"]["spec"]
    pod, (claim,) = spec["template"]["spec"], spec["volumeClaimTemplates"]
    mount = {"name": claim["metadata"]["name"], "mountPath": STATE}
    assert mount in pod["containers"][0]["volumeMounts"]
    assert re.search(rf"USER \d+:{pod['securityContext']['fsGroup']}\n", DOCKERFILE)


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
    config = {"admin": None, "listeners": [named_listener()]}
    g = gateway(config)
    command = re.search("ExecReload=idlegate (.*)", UNIT)[1].replace("$MAINPID", str(g.pid)).split()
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
