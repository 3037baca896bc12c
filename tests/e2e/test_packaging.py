"""The Debian package, what it holds, and the deployment examples."""

import re
import subprocess

import pytest
import yaml

from harness import BINARY, ROOT, run_cli, wait_until
from harness.main_job import check_main_job


def output(*command, **options):
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT, **options)


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    """The package, made of the build under test."""
    directory = tmp_path_factory.mktemp("deb")
    output("cpack", "--config", BINARY.parent / "CPackConfig.cmake", "-B", directory, cwd=directory)
    return next(directory.glob("idlegate_*.deb"))


def dpkg(root, *arguments):
    """dpkg on an empty root. The libraries are this machine's."""
    (root / "var/lib/dpkg").mkdir(parents=True, exist_ok=True)
    forced = "--force-depends,not-root,script-chrootless,bad-path"
    output("dpkg", f"--root={root}", f"--log={root}/dpkg.log", forced, *arguments)


@pytest.fixture
def installed(deb, tmp_path):
    dpkg(tmp_path / "root", "--install", deb)
    return tmp_path / "root"


@pytest.mark.heavy
def test_the_package_does_the_main_job(installed, gateway, backend):
    binary = installed / "usr/bin/idlegate"
    check_main_job(lambda config: gateway(config, binary=binary), backend)
    output(binary, "check", "-c", installed / "etc/idlegate/server.yaml")


@pytest.mark.heavy
def test_the_package_holds_the_server_and_names_its_libraries(deb, installed):
    depends = output("dpkg-deb", "--field", deb, "Depends")
    assert "libyaml-cpp" in depends and "libsqlite3" in depends
    assert (installed / "usr/share/idlegate/idlegate.schema.json").is_file()
    assert (installed / "usr/share/man/man1/idlegate.1").is_file()
    assert not (installed / "usr/include").exists()


@pytest.mark.heavy
def test_an_upgrade_keeps_edited_settings_and_a_purge_removes_them(deb, installed):
    settings = installed / "etc/idlegate/server.yaml"
    settings.write_text("edited")
    dpkg(installed, "--install", deb)
    assert settings.read_text() == "edited"
    dpkg(installed, "--purge", "idlegate")
    assert not settings.exists()


@pytest.mark.heavy
def test_systemd_accepts_the_unit_and_finds_it_hardened(installed):
    # It looks for the unit's programs and dependencies under the same root.
    output("cp", "-rn", "/usr/lib/systemd/system", installed / "usr/lib/systemd")
    output("cp", "/bin/sh", installed / "usr/bin")
    unit = installed / "usr/lib/systemd/system/idlegate.service"
    assert output("systemd-analyze", "verify", "--man=no", f"--root={installed}", unit) == ""
    output("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_man_page_has_every_command_and_option():
    source = ROOT / "server/packaging/idlegate.1"
    page = output("man", "--warnings", "--nh", "--nj", "--local-file", source)
    assert "warning" not in page
    listing = run_cli("--help").stdout.lower().split("subcommands:")[1].split("examples:")[0]
    commands = re.findall(r"^  (\w+) ", listing, re.MULTILINE)
    assert "run" in commands
    for command in commands:
        assert re.search(rf"^ +{command}\b", page, re.MULTILINE), command
        for option in re.findall(r"--[a-z-]+", run_cli(command, "--help").stdout):
            assert option in page, f"{command} {option}"


EXAMPLE_ENVIRONMENT = {"IDLEGATE_HOST": "127.0.0.1", "IDLEGATE_ADMIN_TOKEN": "0123456789abcdef"}


def on_loopback(config, addresses):
    """An example's configuration, on free ports and with the test's own servers."""
    for old, new in {":7000": ":0", ":7001": ":0", **addresses}.items():
        assert old in config
        config = config.replace(old, new)
    return config


def test_the_kubernetes_example_serves_and_answers_its_probes(gateway, backend, tmp_path):
    documents = yaml.safe_load_all((ROOT / "docker/kubernetes.yaml").read_text())
    objects = {document["kind"]: document for document in documents}
    config = objects["ConfigMap"]["data"]["server.yaml"]
    pod = objects["StatefulSet"]["spec"]["template"]["spec"]
    container = pod["containers"][0]
    waits = [int(yaml.safe_load(config)[key].removesuffix("s")) for key in ("drain_delay", "drain")]
    assert pod["terminationGracePeriodSeconds"] > sum(waits)

    environment = {**EXAMPLE_ENVIRONMENT, "IDLEGATE_STATE": str(tmp_path / "state")}
    g = gateway(on_loopback(config, {"backend:9000": backend().address}), env=environment)
    assert (tmp_path / "state/events.db").is_file()

    def probe(kind):
        return g.admin("GET", container[kind]["httpGet"]["path"]).status

    assert (probe("readinessProbe"), probe("livenessProbe")) == (200, 200)
    g.process.terminate()
    wait_until(lambda: probe("readinessProbe") == 503, "readiness to fail")
    with g.connect() as late:
        late.send_line("served during drain_delay")
        assert late.read_line() == "served during drain_delay"
    assert probe("livenessProbe") == 200


def test_the_cluster_example_shares_presence(gateway, backend, redis):
    addresses = {"backend:9000": backend().address, "redis:6379": redis().address}
    config = on_loopback((ROOT / "docker/cluster/server.yaml").read_text(), addresses)
    one, two = (gateway(f"{config}node: {name}\n", env=EXAMPLE_ENVIRONMENT) for name in "ab")
    two.token = EXAMPLE_ENVIRONMENT["IDLEGATE_ADMIN_TOKEN"]

    client = one.connect()
    client.send_line("HELLO meter-7")
    assert client.read_line() == "HELLO meter-7"
    wait_until(lambda: two.admin("GET", "/presence/meter-7").status == 200, "shared presence")
