"""Who may use the admin API, and how much of it."""

import subprocess
import time

from harness import Crowd, connect, wait_until
from harness.admin_api import DEVICES, EventStream, curl, join, openapi

PROBES = {"/healthz", "/readyz"}
PAGE = {"/", "/static/{file}"}


def served_routes(g, *options):
    """Tries each route, and returns those that are served and the statuses of the others."""
    statuses = {}
    for route, methods in openapi()["paths"].items():
        path = route.format(id="x", identity="x", file="main.js", address="x")
        for method in methods.keys() - {"parameters"}:
            statuses[route, method] = curl(g, method.upper(), path, None, *options).status
    served = {route for (route, _), status in statuses.items() if status == 200}
    return served, set(statuses.values()) - {200}


def test_a_token_guards_all_but_probes_and_the_page(gateway):
    g = gateway({"admin": {"token": "s3cret"}, "listeners": [DEVICES]})
    assert served_routes(g) == (PROBES | PAGE, {401})
    wrong = curl(g, "GET", "/sessions", None, "--oauth2-bearer", "s3cre")
    assert (wrong.status, wrong.headers["www-authenticate"]) == (401, "Bearer")
    right = ["--oauth2-bearer", "s3cret", "-H", "Host: gateway.example"]
    assert curl(g, "GET", "/sessions", None, *right).status == 200
    assert "s3cre" not in g.log


def test_with_no_token_loopback_refuses_other_sites(gateway):
    g = gateway({"listeners": [DEVICES]})
    assert served_routes(g, "-H", "Origin: https://site.example") == (set(), {403})
    assert curl(g, "GET", "/sessions", None, "-H", "Host: site.example").status == 403
    own_page = ["-H", "Host: localhost:8080", "-H", "Origin: http://localhost:8080"]
    assert curl(g, "POST", "/reload", None, *own_page).status == 200


def test_with_no_token_another_bind_serves_only_health_and_metrics(gateway):
    # In a network of its own, where every address of the wildcard is a loopback one.
    private = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up; exec "$@"',
        "-",
    ]
    g = gateway({"admin": {"listen": "0.0.0.0:7001"}, "listeners": [DEVICES]}, prefix=private)
    inside = ["nsenter", "--preserve-credentials", "--user", "--net", "--target", str(g.pid)]

    def status(method, path):
        command = [
            "curl",
            "-q",
            "-s",
            "--noproxy",
            "*",
            "-w",
            "%{stderr}%{http_code}",
            "-X",
            method,
        ]
        done = subprocess.run([*inside, *command, f"127.0.0.1:7001{path}"], capture_output=True)
        return int(done.stderr)

    assert status("POST", "/drain") == 403
    assert {status("GET", path) for path in ("/", "/healthz", "/readyz", "/metrics")} == {200}
    guarded = "/static/index.html", "/sessions", "/events", "/presence"
    assert {status("GET", path) for path in guarded} == {403}


def test_a_reload_changes_the_token_and_ends_the_old_ones_streams(gateway, own):
    g = gateway({"admin": {"token": "old"}, "listeners": [DEVICES]})
    stream = own(EventStream(g))
    g.write_config({"admin": {"token": "new"}, "listeners": [DEVICES]})
    assert curl(g, "POST", "/reload", None, "--oauth2-bearer", "old").status == 200
    assert curl(g, "GET", "/sessions", None, "--oauth2-bearer", "old").status == 401
    assert curl(g, "GET", "/sessions", None, "--oauth2-bearer", "new").status == 200
    with join(g, "later"):
        assert list(stream) == []


def test_large_requests_are_refused(gateway):
    g = gateway({"listeners": [DEVICES]})
    client = join(g, "a")
    path, too_large = f"/sessions/{client.session}/send", b"x" * (2**20 + 1)
    assert curl(g, "POST", path, too_large).status == 413
    assert curl(g, "POST", path, too_large, "-H", "Transfer-Encoding: chunked").status == 413
    assert curl(g, "POST", "/shed", "[" * 100_000).status == 413
    with connect(g.admin_address) as caller:
        caller.send(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2**40}\r\n\r\n")
        assert caller.read_line().startswith("HTTP/1.1 413")
    with connect(g.admin_address) as caller:
        caller.send(f"GET / HTTP/1.1\r\nHost: localhost\r\nX: {'x' * 40_000}\r\n\r\n")
        caller.read_to_end()
        assert caller.received.startswith(b"HTTP/1.1 431") or caller.ending == "reset"
    assert curl(g, "POST", path, "fits").status == 200
    assert client.read_line() == "fits"


def test_silent_callers_neither_stay_nor_keep_a_probe_out(gateway, own):
    g = gateway({"listeners": [DEVICES]})
    before, silent = g.descriptors(), own(Crowd())
    silent.join(g.admin_address, 300)
    assert curl(g, "GET", "/healthz").status == 200
    assert g.descriptors() <= before + 129
    silent.wait_ended()
    assert silent.members[-1].ended - silent.members[-1].started >= 10
    assert g.metric("idlegate_admin_overflows_total") >= 300 - 128
    assert g.metric("idlegate_admin_timeouts_total") > 0


def test_out_of_descriptors_the_api_waits_without_spinning(gateway, own):
    g = gateway({"listeners": [DEVICES]}, descriptors=64)
    callers = [own(connect(g.admin_address)) for _ in range(80)]
    wait_until(lambda: g.descriptors() == 64)
    before = g.cpu_seconds()
    time.sleep(1)
    assert g.cpu_seconds() - before < 0.3
    for caller in callers:
        caller.close()
    assert curl(g, "GET", "/healthz").status == 200
