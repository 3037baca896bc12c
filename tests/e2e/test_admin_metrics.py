"""The metrics, and the dashboard, alert rules and manual that name them."""

import contextlib
import json
import re
import subprocess

import pytest
import yaml
from harness import ROOT, Crowd, free_port, wait_until
from harness.admin_api import DEVICES, curl, join

MONITORING = ROOT / "docs" / "monitoring"


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def g(gateway, certs):
    broken = {"name": "broken", "protocol": "raw", "upstream": f"127.0.0.1:{free_port()}"}
    broken["upstream_tls"] = {"ca": certs.ca}
    devices = {**DEVICES, "limits": {"deny": ["127.0.0.9/32"]}, "heartbeat": {"interval": "200ms"}}
    return gateway({"node": 'a "quoted" \\ node', "listeners": [devices, broken]})


def test_counters_follow_what_happens(g):
    kicked, timed_out, staying = join(g, "a"), join(g, "b"), join(g, "c")
    staying.read_until(b"PING\n")
    staying.send_line("PONG")
    curl(g, "DELETE", f"/sessions/{kicked.session}")
    curl(g, "PATCH", f"/sessions/{timed_out.session}", {"timeouts": {"idle": "1ms"}})
    for listener, source in ("devices", "127.0.0.9"), ("broken", None):
        with contextlib.suppress(ConnectionResetError):
            g.connect(listener, source=source).read_to_end()
    g.connect("devices").close()

    expected = {
        'idlegate_sessions{listener="devices"}': 1,
        'idlegate_closes_total{listener="devices",reason="kicked"}': 1,
        'idlegate_closes_total{listener="devices",reason="idle_timeout"}': 1,
        'idlegate_closes_total{listener="devices",reason="shed"}': 0,
        'idlegate_refusals_total{listener="devices",cause="address"}': 1,
        'idlegate_probes_total{listener="devices"}': 1,
        'idlegate_bytes_total{listener="devices",direction="in"}': 20,
        'idlegate_heartbeats_total{listener="devices",direction="in"}': 1,
        'idlegate_heartbeat_round_trip_seconds_count{listener="devices"}': 1,
        'idlegate_events_total{type="offline"}': 2,
        "idlegate_identities_online": 1,
        "idlegate_ready": 1,
    }
    wait_until(lambda: expected.items() <= g.metrics().items(), f"the samples {expected}")
    assert g.metric("idlegate_upstream_connect_failures_total", listener="broken") >= 1
    assert g.metric("idlegate_reap_lateness_seconds_count") >= 1
    assert g.metric("idlegate_loop_lag_seconds_count") >= 1
    promtool("check", "metrics", text=curl(g, "GET", "/metrics").text)


def test_no_series_comes_with_clients(g, own):
    before = g.metrics().keys()
    own(Crowd()).join(g.address(), 50, lambda number: f"ID {number}\n")
    g.wait_events(50, "online")
    assert g.metrics().keys() == before


def test_dashboard_and_alerts_are_valid_and_use_metrics_that_exist(g, tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"panel:{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    as_rules = tmp_path / "panels.yaml"
    as_rules.write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", MONITORING / "alerts.yaml", as_rules)

    used = "".join(file.read_text() for file in MONITORING.iterdir())
    served = {sample.partition("{")[0] for sample in g.metrics()}
    assert set(re.findall(r"idlegate_\w+", used)) <= served


def test_alerts_fire_on_trouble_alone():
    promtool("test", "rules", ROOT / "tests" / "admin" / "alerts_test.yaml")


def test_the_manual_names_every_metric(g):
    manual = (ROOT / "docs" / "admin.md").read_text()
    names = re.findall(r"# TYPE idlegate_(\w+)", g.admin("GET", "/metrics").text)
    assert names and [name for name in names if f"`{name}`" not in manual] == []
