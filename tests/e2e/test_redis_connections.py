"""How Redis is reached: passwords, ACLs, TLS and names."""

import re

import pytest
from harness import ROOT, free_port, wait_until
from harness.forwarder import Forwarder
from harness.presence import named_listener, online, sign_in, wait_online

FAILURE = "Redis is unavailable"


def node(url, **more):
    events = {"redis": {"url": url, **more}}
    return {"listeners": [named_listener()], "events": events, "drain": "0s"}


def assert_shares_presence(g):
    with sign_in(g, "ann"):
        wait_online(g, ["ann"])


@pytest.mark.parametrize(
    "password, written",
    [("p@ss", "p@ss"), ("@p:s@s%", "@p:s@s%"), ("p@/\ts", "p%40%2F%09s")],
)
def test_a_password_may_hold_any_character(gateway, redis, password, written):
    server = redis("--requirepass", password)
    assert_shares_presence(gateway(node(f"redis://:{written}@{server.address}")))


def test_a_login_that_redis_has_no_use_for_is_not_called_wrong(gateway, redis):
    g = gateway(node(f"redis://:hunter2@{redis().address}"))
    assert "without any password configured" in g.wait_log(FAILURE)
    assert "hunter2" not in g.log


@pytest.fixture
def tls_address(redis, certs):
    """Of a Redis with the default TLS settings."""
    port = free_port()
    files = ["--tls-cert-file", certs.server.certificate, "--tls-key-file", certs.server.key]
    redis("--tls-port", port, *files, "--tls-ca-cert-file", certs.ca)
    return f"127.0.0.1:{port}"


@pytest.mark.threaded
def test_redis_gets_the_client_certificate_that_it_demands(gateway, certs, tls_address):
    tls = {"ca": certs.ca, **certs.issue("gateway")._asdict()}
    assert_shares_presence(gateway(node(f"rediss://{tls_address}", tls=tls)))


@pytest.mark.parametrize("scheme, advice", [("rediss", "events.redis.tls"), ("redis", "rediss://")])
def test_the_log_says_what_tls_redis_wants(gateway, certs, tls_address, scheme, advice):
    g = gateway(node(f"{scheme}://{tls_address}"), env={"SSL_CERT_FILE": certs.ca})
    assert advice in g.wait_log(FAILURE)


def documented_rights():
    manual = (ROOT / "docs/events.md").read_text()
    return re.search(r"ACL SETUSER idlegate on >PASSWORD (.*?)```", manual, re.DOTALL)[1].split()


def test_the_documented_rights_name_each_command_of_the_scripts():
    scripts = "".join(path.read_text() for path in (ROOT / "server").rglob("*.lua"))
    scripts = re.sub(r"'(MEMORY|XINFO)', '", r"'\1|", scripts)
    called = {"+" + name.lower() for name in re.findall(r"\bcall\('([\w|]+)'", scripts)}
    sent_directly = {"+select", "+subscribe", "+publish", "+script|load", "+evalsha"}
    assert {word for word in documented_rights() if word[0] == "+"} == called | sent_directly


def test_the_documented_rights_are_enough_for_a_cluster(gateway, redis):
    server = redis()
    assert server.cli("ACL", "SETUSER", "idlegate", "on", ">secret", *documented_rights()) == "OK"
    config = node(f"redis://idlegate:secret@{server.address}/3")
    config["listeners"] = [named_listener(duplicates="refuse")]
    one, two = gateway(config), gateway(config)
    with sign_in(one, "ann") as ann, sign_in(two, "bob"):
        wait_online(two, ["ann", "bob"])
        assert two.admin("POST", "/presence/ann/send", "hello").status == 200
        assert ann.read_line() == "hello"
        server.cli("FLUSHALL")
        two.wait_log("rebuilding presence")
        wait_online(two, ["ann", "bob"])
        one.kill()
        two.wait_event("offline", identity="ann", reason="node_lost")
    assert two.stop() == 0
    assert server.cli("ACL", "LOG") == ""


@pytest.mark.parametrize("rights", ["~* +@all", "~* &* +@all -time", "~other:* &* +@all"])
def test_the_log_lists_the_rights_that_a_user_needs(gateway, redis, rights):
    server = redis()
    server.cli("ACL", "SETUSER", "idlegate", "on", ">secret", "resetchannels", *rights.split())
    g = gateway(node(f"redis://idlegate:secret@{server.address}"))
    assert g.wait_log(FAILURE).endswith(" ".join(documented_rights()))


@pytest.mark.own_network
@pytest.mark.parametrize("old_address", ["answers", "is gone"])
def test_a_node_follows_the_name_of_redis(network, gateway, redis, own, old_address):
    names = network().names
    old, new = redis(), redis()
    old_path = own(Forwarder(old.address, "127.0.0.2", 6379))
    own(Forwarder(new.address, "127.0.0.3", 6379))
    names["redis.test"] = ["127.0.0.2"]
    g = gateway(node("redis://redis.test"))
    with sign_in(g, "ann"):
        wait_online(g, ["ann"])
        if old_address == "is gone":
            old_path.close()
        names["redis.test"] = ["127.0.0.3"]
        wait_until(lambda: new.cli("HKEYS", "idlegate:presence") == "ann", "the new Redis")
        wait_until(lambda: online(g) == ["ann"])
