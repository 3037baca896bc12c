"""The health checks that load balancers send by default."""

import pytest
from harness import connect, wait_until
from harness.admin_api import DEVICES

CHECKS = [
    "OPTIONS / HTTP/1.0",
    "OPTIONS * HTTP/1.1\r\nHost: gateways",
    "OPTIONS /readyz HTTP/1.0",
    "GET / HTTP/1.0",
    "GET / HTTP/1.1\r\nHost: 10.0.0.7:7001",
    "HEAD / HTTP/1.1\r\nHost: gateways",
    "GET /readyz HTTP/1.1\r\nHost: gateways",
    "HEAD /readyz?from=balancer HTTP/1.0",
]


def ask(g, request):
    with connect(g.admin_address.replace("0.0.0.0", "127.0.0.1")) as balancer:
        balancer.send(f"{request}\r\nConnection: close\r\n\r\n")
        return balancer.read_to_end().decode()


def statuses(g):
    return {check: int(ask(g, check).split()[1]) for check in CHECKS}


def assert_checks_follow_readiness(gateway, admin):
    g = gateway({"admin": admin, "listeners": [DEVICES], "drain_delay": "1h"})
    assert statuses(g) == dict.fromkeys(CHECKS, 200)
    assert " 200 " in ask(g, "OPTIONS /healthz HTTP/1.1\r\nHost: gateways")
    g.process.terminate()
    g.wait_log("stopping")
    assert statuses(g) == dict.fromkeys(CHECKS, 503)


@pytest.mark.parametrize("admin", [{}, {"token": "s3cret"}], ids=["no token", "token"])
def test_every_usual_check_passes_until_a_drain(gateway, admin):
    assert_checks_follow_readiness(gateway, admin)


@pytest.mark.own_network
def test_every_usual_check_passes_off_loopback_with_no_token(network, gateway):
    network()
    assert_checks_follow_readiness(gateway, {"listen": "0.0.0.0:7001"})


def test_a_foreign_host_gets_readiness_and_never_the_page(gateway):
    g = gateway({"listeners": [DEVICES]})
    assert "text/html" in ask(g, "GET / HTTP/1.1\r\nHost: localhost")
    assert '"ready"' in ask(g, "GET / HTTP/1.1\r\nHost: site.example")
    assert " 403 " in ask(g, "GET /static/index.html HTTP/1.1\r\nHost: site.example")


def test_the_default_check_of_haproxy_passes(gateway, haproxy):
    g = gateway({"listeners": [DEVICES]})
    admin_port = g.admin_address.rpartition(":")[2]
    balancer = haproxy(
        "global\n  log stderr format raw daemon\n"
        "listen devices\n  bind 127.0.0.1:{port}\n  option httpchk\n  option log-health-checks\n"
        f"  log global\n  server one {g.address()} check port {admin_port}"
    )
    wait_until(lambda: "Health check for server" in balancer.log_path.read_text())
    assert "succeeded, reason: Layer7 check passed" in balancer.log_path.read_text()
