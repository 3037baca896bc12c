"""How the auth hook and the webhook are reached: TLS, credentials, dead connections and names."""

import base64
import hmac
import os
import re
import shutil
import ssl
from pathlib import Path

import pytest
from harness import Authority, Crowd, record, run_cli, wait_until
from harness.forwarder import Forwarder
from harness.hooks import Answer, Hook, hooked_listener, is_admitted
from harness.presence import named_listener, sign_in


def bytes_read_from_files(g):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{g.pid}/io").read_text())[1])


@pytest.mark.threaded
def test_a_crowd_at_an_https_hook_shares_one_reading_of_the_authorities(
    gateway, certs, own, tmp_path
):
    bundle = tmp_path / "bundle.pem"
    system = Path("/etc/ssl/certs/ca-certificates.crt")
    bundle.write_bytes(system.read_bytes() + Path(certs.ca).read_bytes())
    hook = own(Hook(lambda _: Answer(headers={"Connection": "close"}), certs.server_context()))
    g = gateway({"listeners": [hooked_listener(hook.url)]}, env={"SSL_CERT_FILE": str(bundle)})
    before = bytes_read_from_files(g)
    own(Crowd()).join(g.address(), 300, lambda _: "hello\n")
    g.wait_events(300, "open", timeout=120)
    assert bytes_read_from_files(g) - before < 5 * bundle.stat().st_size


def test_a_burst_opens_few_connections_until_one_is_made(gateway, backend, own):
    mute = backend(record)
    g = gateway({"listeners": [hooked_listener(f"https://{mute.address}/")], "drain": "0s"})
    own(Crowd()).join(g.address(), 100, lambda _: "hello\n")
    g.wait_metric("idlegate_auth_pending", 100)
    wait_until(lambda: len(mute.peers) >= 16)
    assert g.stop() == 0
    assert len(mute.peers) == 16


@pytest.fixture
def http2(haproxy, certs, own, tmp_path):
    """http2(hook) returns a Forwarder to a server that gives the hook only HTTP/2 requests."""

    def start(hook):
        pair = tmp_path / "pair.pem"
        pair.write_text("".join(Path(path).read_text() for path in certs.server))
        server = haproxy(
            f"listen hook\n  mode http\n  bind 127.0.0.1:{{port}} ssl crt {pair} alpn h2\n"
            "  option http-buffer-request\n  http-request deny unless { ssl_fc_alpn h2 }\n"
            f"  server hook 127.0.0.1:{hook.server_port}"
        )
        return own(Forwarder(server.address))

    return start


def test_a_silent_http2_connection_to_the_hook_costs_one_timeout(gateway, certs, http2, own):
    path = http2(own(Hook()))
    listener = hooked_listener(f"https://127.0.0.1:{path.port}/", timeout="5s")
    g = gateway({"listeners": [listener]}, env={"SSL_CERT_FILE": certs.ca})
    assert is_admitted(g) and is_admitted(g) and path.accepted == 1
    path.silence()
    assert [is_admitted(g) for _ in range(3)] == [False, True, True]
    assert path.accepted == 2


def test_idle_connections_that_died_together_cost_one_timeout(gateway, own):
    hook = own(Hook())
    hook.answer = lambda _: wait_until(lambda: len(hook.requests) >= 4) and Answer()
    path = own(Forwarder(f"127.0.0.1:{hook.server_port}"))
    g = gateway({"listeners": [hooked_listener(f"http://127.0.0.1:{path.port}/", timeout="5s")]})
    own(Crowd()).join(g.address(), 4, lambda _: "hello\n")
    g.wait_events(4, "open")
    path.silence()
    assert [is_admitted(g) for _ in range(3)] == [False, True, True]


def test_a_silent_http2_connection_to_the_webhook_costs_one_timeout(gateway, certs, http2, own):
    hook = own(Hook())
    path = http2(hook)
    events = {"webhook": {"url": f"https://127.0.0.1:{path.port}/"}}
    g = gateway(
        {"listeners": [named_listener()], "events": events}, env={"SSL_CERT_FILE": certs.ca}
    )
    g.wait_metric("idlegate_sink_delivered_total", sink="webhook")
    path.silence()
    with sign_in(g, "ann"):
        wait_until(lambda: hook.events("online"), "the event", timeout=44)
    assert g.metric("idlegate_sink_failures_total", sink="webhook") == 1


@pytest.mark.own_network
@pytest.mark.parametrize("old_address", ["answers", "is silent"])
def test_hooks_follow_a_name_that_moves(network, gateway, own, old_address):
    names = network().names
    old, new = own(Hook()), own(Hook())
    old_path = own(Forwarder(f"127.0.0.1:{old.server_port}", "127.0.0.2", 80))
    own(Forwarder(f"127.0.0.1:{new.server_port}", "127.0.0.3", 80))
    names["hook.test"] = ["127.0.0.2"]
    events = {"webhook": {"url": "http://hook.test/"}}
    g = gateway({"listeners": [hooked_listener("http://hook.test/")], "events": events})
    assert is_admitted(g)

    if old_address == "is silent":
        old_path.silence()
    names["hook.test"] = ["127.0.0.3"]

    def both_have_moved():
        assert is_admitted(g)
        return {type(request.json) for request in new.requests} == {dict, list}

    wait_until(both_have_moved)
    assert g.metric("idlegate_sink_failures_total", sink="webhook") == 0


@pytest.mark.own_network
def test_a_hook_keeps_its_address_while_its_name_fails(network, gateway, own):
    dns = network()
    hook = own(Hook(lambda _: Answer(headers={"Connection": "close"})))
    g = gateway({"listeners": [hooked_listener(f"http://hook.test:{hook.server_port}/")]})
    assert not is_admitted(g)
    g.wait_log("cannot resolve hook.test")
    dns.names["hook.test"] = ["::1", "127.0.0.1"]
    wait_until(lambda: is_admitted(g))
    dns.dns_hangs = True
    wait_until(lambda: dns.unanswered)
    assert is_admitted(g)


def demanding_a_certificate(certs, clients):
    context = certs.server_context()
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(clients.ca)
    return context


def test_hooks_get_a_client_certificate_and_are_checked_against_their_own_ca(gateway, certs, own):
    auth, webhook = (own(Hook(tls=demanding_a_certificate(certs, certs))) for _ in range(2))
    tls = {"ca": certs.ca, **certs.issue("gateway")._asdict()}
    events = {"webhook": {"url": webhook.url, "tls": tls}}
    g = gateway({"listeners": [hooked_listener(auth.url, tls=tls)], "events": events})
    assert is_admitted(g)
    wait_until(lambda: webhook.events("open"))
    assert run_cli("check", "-c", g.config_path).stdout.count(tls["key"]) == 2


@pytest.mark.parametrize("fault", ["another authority", "another name"])
def test_a_hook_with_a_wrong_certificate_is_not_asked(gateway, certs, own, tmp_path, fault):
    if fault == "another name":
        ca, pair = certs.ca, certs.issue("other.test", "DNS:other.test")
    else:
        ca, pair = Authority(tmp_path / "other").ca, certs.server
    hook = own(Hook(tls=certs.server_context(pair)))
    listener = hooked_listener(hook.url, tls={"ca": ca})
    g = gateway({"listeners": [listener]}, env={"SSL_CERT_FILE": certs.ca})
    assert not is_admitted(g) and not hook.requests
    assert "certificate" in g.wait_log("the auth hook of .* failed")


def test_a_renewed_client_certificate_is_taken_up(gateway, certs, own, tmp_path):
    wanted = Authority(tmp_path / "wanted")
    hook = own(Hook(tls=demanding_a_certificate(certs, wanted)))
    pair, renewed = certs.issue("gateway"), wanted.issue("gateway")
    g = gateway({"listeners": [hooked_listener(hook.url, tls={"ca": certs.ca, **pair._asdict()})]})
    assert not is_admitted(g)
    shutil.copy(renewed.key, pair.key)
    wait_until(lambda: is_admitted(g) or g.logged("the earlier files stay in use"))
    assert not hook.requests
    shutil.copy(renewed.certificate, pair.certificate)
    wait_until(lambda: is_admitted(g))


def test_a_session_that_moves_while_it_waits_keeps_the_hooks_tls(succession, certs, own):
    hook = own(Hook(tls=demanding_a_certificate(certs, certs)))
    hook.answer = lambda _: wait_until(lambda: len(hook.requests) >= 2) and Answer()
    tls = {"ca": certs.ca, **certs.issue("gateway")._asdict()}
    old = succession.next({"listeners": [hooked_listener(hook.url, tls=tls)]})
    with old.connect() as client:
        client.send_line("hello")
        wait_until(lambda: hook.requests)
        succession.replace()
        assert client.read_line() == "hello"


def test_check_and_reload_name_a_hooks_file_that_cannot_be_used(gateway, certs):
    g = gateway({"listeners": [named_listener()]})
    g.write_config({"listeners": [hooked_listener("https://127.0.0.1/", tls={"ca": "absent.pem"})]})
    done = run_cli("check", "-c", g.config_path)
    assert done.returncode == 1
    for message in done.stderr, g.admin("POST", "/reload").json["error"]:
        assert re.search(r"listeners\[0\]\.auth\.tls: .*absent\.pem: No such file", message)


def test_a_hooks_password_may_hold_at_signs(gateway, own):
    hook = own(Hook())
    g = gateway({"listeners": [hooked_listener(hook.url.replace("//", "//ann:p@s@s@") + "?a@b")]})
    assert is_admitted(g)
    credentials = base64.b64encode(b"ann:p@s@s").decode()
    assert hook.requests[0].headers["Authorization"] == f"Basic {credentials}"


def verifying_with(key, refusal):
    def answer(request):
        signed = "{webhook-id}.{webhook-timestamp}.".format_map(request.headers).encode()
        digest = base64.b64encode(hmac.digest(key, signed + request.body, "sha256")).decode()
        return Answer(200 if request.headers["webhook-signature"] == f"v1,{digest}" else refusal)

    return answer


@pytest.mark.parametrize(
    "derive_key, refusal, failures",
    [(base64.b64decode, 401, 2), (base64.b64decode, 500, 2), (bytes, 401, 0)],
)
def test_a_secret_without_its_prefix_suits_either_kind_of_receiver(
    gateway, own, derive_key, refusal, failures
):
    secret = base64.b64encode(os.urandom(32))
    hook = own(Hook(verifying_with(derive_key(secret), refusal)))
    events = {"webhook": {"url": hook.url, "secret": secret.decode()}}
    g = gateway({"listeners": [named_listener()], "events": events})
    wait_until(lambda: hook.events("start"))
    with sign_in(g, "ann"):
        wait_until(lambda: hook.events("online"))
    assert len(hook.refused) == failures


@pytest.mark.parametrize("status", [429, 403])
def test_one_refusal_does_not_change_the_key_for_good(gateway, own, status):
    secret = b"0123456789abcdef" * 2
    hook = own(Hook(lambda request: Answer(status if request is hook.requests[0] else 200)))
    events = {"webhook": {"url": hook.url, "secret": secret.decode()}}
    g = gateway({"listeners": [named_listener()], "events": events})
    wait_until(lambda: hook.events("start"))
    with sign_in(g, "ann"):
        wait_until(lambda: hook.events("online"))
    assert verifying_with(secret, 401)(hook.requests[2]).status == 200


def test_a_refused_secret_that_no_library_can_use_is_named_as_a_cause(gateway, own):
    events = {"webhook": {"url": own(Hook(lambda _: Answer(401))).url, "secret": "hunter-2"}}
    g = gateway({"listeners": [named_listener()], "events": events, "drain": "0s"})
    assert "whsec_" in g.wait_log("status 401")
    assert "hunter" not in g.log
