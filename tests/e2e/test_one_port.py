"""docs/examples/one-port.yaml, run as it is but for addresses, with Chromium and real libraries."""

import base64
import hashlib
import shutil
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from harness import ROOT, wait_until
from harness.browser import chromium
from harness.node import Node
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

CHAT, EV = "chat.example.com", "ev.example.com"


def example(upstreams):
    config = yaml.safe_load((ROOT / "docs" / "examples" / "one-port.yaml").read_text())
    (listener,) = config["listeners"]
    listener["listen"] = "127.0.0.1:0"
    for route in listener["routes"]:
        route["upstream"] = [each.address for each in upstreams[route["name"]]]
    return config


def browser_trusting(pair):
    """Chromium, which can reach only the chat, and accepts only this certificate's key."""
    key = x509.load_pem_x509_certificate(Path(pair.certificate).read_bytes()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    trusted = base64.b64encode(digest.digest()).decode()
    return chromium(f"ignore-certificate-errors-spki-list={trusted}", local_name=CHAT)


def wait_for(browser, selector, *expected):
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
    wait_until(
        lambda: browser.execute_script(script, selector) == list(expected),
        f"{expected} in {selector}",
    )


def test_a_chat_chargers_and_meters_share_one_tls_port(gateway, mosquitto, certs, own, tmp_path):
    pairs = {"chat": certs.issue(CHAT, f"DNS:{CHAT}"), "ev": certs.issue(EV, f"DNS:{EV}")}
    for name, pair in pairs.items():
        shutil.copy(pair.certificate, tmp_path / f"{name}.pem")
        shutil.copy(pair.key, tmp_path / f"{name}.key")
    chat, ocpp, mqtt = (own(Node(module)) for module in ("socket.io", "ocpp", "mqtt"))
    apps, central = [chat.serve(), chat.serve()], ocpp.serve(interval=300)
    gw = gateway(example({"chat": apps, "chargers": [central], "meters": [mosquitto()]}))

    charger = ocpp.connect(gw.port(), "CP-7", tls={"host": EV, "ca": certs.ca})
    meter = mqtt.connect(gw.port(), "meter-7", tls={"host": EV, "ca": certs.ca})

    def join_the_other_backend():
        """An address stays on one backend, so guests come from several. Returns the last."""
        (other,) = (app for app in apps if "browser" not in app.reports("joined"))
        for number in range(2, 42):
            tls = {"host": CHAT, "ca": certs.ca, "source": f"127.0.0.{number}"}
            guest = chat.connect(gw.port(), "guest", tls=tls)
            if other.reports("joined"):
                return guest
        raise AssertionError("every address went to the browser's backend")

    with browser_trusting(pairs["chat"]) as browser:
        browser.get(f"https://{CHAT}:{gw.port()}/")
        assert browser.title == "Chat"
        wait_for(browser, "#transport", "websocket")
        guest = join_the_other_backend()

        browser.find_element(By.ID, "text").send_keys("hello", Keys.ENTER)
        assert guest.wait_reports("said") == ["browser: hello"]
        guest.call("say", "2probe")
        wait_for(browser, "#said li", "browser: hello", "guest: 2probe")
        assert (charger.echo("charging"), meter.echo("42 kWh")) == ("charging", "42 kWh")

        assert browser.get_log("browser") == []
        assert [peer.reports("trouble") for peer in (*apps, central, charger, meter)] == [[]] * 5
        assert central.reports("joined") == ["CP-7"]
        # Each member is one session, whatever it has requested over plain HTTP.
        members = sum(len(app.reports("joined")) for app in apps)
        routes = sorted(event["route"] for event in gw.wait_events(members + 2, "open"))
        assert routes == ["chargers", *["chat"] * members, "meters"]
        assert gw.events("close") == []
        # The page, its script, and a first poll for each member.
        gw.wait_metric("idlegate_http_requests_total", 2 + members, route="chat")
