"""The gateway's record layer, against GnuTLS, Mbed TLS, Node.js and Chromium in each suite."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import harness
import pytest
from harness import PATIENCE
from harness.browser import chromium


class Suite(NamedTuple):
    name: str
    version: str
    cipher: str  # As GnuTLS and Mbed TLS spell it.


SUITES = [
    Suite("TLS_AES_128_GCM_SHA256", "1.3", "AES-128-GCM"),
    Suite("TLS_AES_256_GCM_SHA384", "1.3", "AES-256-GCM"),
    Suite("TLS_CHACHA20_POLY1305_SHA256", "1.3", "CHACHA20-POLY1305"),
    Suite("ECDHE-ECDSA-AES128-GCM-SHA256", "1.2", "AES-128-GCM"),
    Suite("ECDHE-ECDSA-AES256-GCM-SHA384", "1.2", "AES-256-GCM"),
    Suite("ECDHE-ECDSA-CHACHA20-POLY1305", "1.2", "CHACHA20-POLY1305"),
]
# The second line takes three records.
TEXT = "first\n" + ",".join(map(str, range(8000))) + "\nlast\n"


def each(suites):
    return pytest.mark.parametrize("suite", suites, ids=lambda suite: suite.name)


@pytest.fixture
def echo(gateway, certs):
    def start(protocol="line", **more):
        listener = {"protocol": protocol, "messages": "echo", "tls": certs.server._asdict()}
        return gateway({"listeners": [{**listener, "timeouts": {"heartbeat": "10m"}, **more}]})

    return start


def output(*command, text=TEXT):
    command = list(map(str, command))
    done = subprocess.run(command, input=text, text=True, capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


@each(SUITES)
def test_gnutls_exchanges_data(echo, certs, suite, tmp_path):
    priority = f"NORMAL:-VERS-ALL:+VERS-TLS{suite.version}:-CIPHER-ALL:+{suite.cipher}"
    options = ["--priority", priority, "--x509cafile", certs.ca, "--logfile", tmp_path / "log"]
    assert output("gnutls-cli", *options, "--port", echo().port(), "127.0.0.1") == TEXT


@pytest.fixture(scope="module")
def mbedtls_client(tmp_path_factory):
    program = tmp_path_factory.mktemp("mbedtls") / "client"
    source = Path(harness.__file__).with_name("mbedtls_client.c")
    libraries = ["-lmbedtls", "-lmbedx509", "-lmbedcrypto"]
    subprocess.run(["gcc", source, "-o", program, *libraries], check=True)
    return program


# Debian 12's Mbed TLS has no TLS 1.3.
@each([suite for suite in SUITES if suite.version == "1.2"])
def test_mbedtls_exchanges_data(echo, certs, suite, mbedtls_client):
    name = f"TLS-ECDHE-ECDSA-WITH-{suite.cipher}-SHA{384 if '256' in suite.cipher else 256}"
    assert output(mbedtls_client, echo().port(), certs.ca, name) == TEXT


NODE_CLIENT = """
const [port, ca, ciphers, version] = process.argv.slice(1);
const text = fs.readFileSync(0);
const options = {ca: fs.readFileSync(ca), ciphers, maxVersion: `TLSv${version}`};
const socket = tls.connect(Number(port), "127.0.0.1", options, () => {
  console.log(socket.getCipher().name);
  socket.end(text);
  socket.pipe(process.stdout);
});
"""


@each(SUITES)
def test_node_exchanges_data(echo, certs, suite):
    arguments = [echo().port(), certs.ca, suite.name, suite.version]
    assert output("node", "-e", NODE_CLIENT, *arguments) == f"{suite.name}\n{TEXT}"


BROWSER_CLIENT = """
const [url, text, done] = arguments;
const socket = new WebSocket(url);
let echo;
socket.onopen = () => socket.send(text);
socket.onmessage = (message) => { echo = message.data; socket.close(1000); };
socket.onclose = (event) => done([echo, event.code]);
"""


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_chromium_exchanges_data(echo, certs, version):
    # Chromium has no CCM, so it cannot pass a suite of TLS 1.2 by speaking TLS 1.3.
    no_tls13 = ["TLS_AES_128_CCM_SHA256"] if version == "1.2" else []
    with chromium("ignore-certificate-errors", f"ssl-version-max=tls{version}") as browser:
        for name in (suite.name for suite in SUITES if suite.version == version):
            tls = {**certs.server._asdict(), "ciphers": [name, *no_tls13]}
            gw = echo("websocket", tls=tls, websocket={"health_path": "/up"})
            # Only a page from loopback may connect to loopback.
            browser.get(f"https://{gw.address()}/up")
            url = f"wss://{gw.address()}/"
            assert browser.execute_async_script(BROWSER_CLIENT, url, TEXT) == [TEXT, 1000], name
