"""What `check` accepts can work: it refuses the rest, and names the cause."""

import subprocess
from pathlib import Path

import pytest
import yaml
from harness import Authority, run_cli

RAW = "protocol: raw, upstream: a:1, "
BARE_LINE = "protocol: line, upstream: a:1, timeouts: {heartbeat: 30s}, "
LINE = BARE_LINE + "heartbeat: {ping: PING}, "
LENGTH = "protocol: length, upstream: a:1, timeouts: {heartbeat: 30s}, "
WEBSOCKET = "protocol: websocket, upstream: a:1, "
SERVED_LINE = "protocol: line, messages: event, timeouts: {heartbeat: 30s}, "
NAMED = "identity: {from: first_frame, trust_client: true, "


@pytest.fixture
def check(tmp_path):
    """check(*listeners, top=""): each listener is its keys in flow style."""

    def run(*listeners, top="", env=None):
        whole = [keys if "listen:" in keys else f"listen: a:7000, {keys}" for keys in listeners]
        items = "".join(f"- {{{keys}}}\n" for keys in whole)
        (tmp_path / "gw.yaml").write_text(f"{top}\nlisteners:\n{items}")
        return run_cli("check", "-c", "gw.yaml", cwd=tmp_path, env=env)

    return run


def the_fault(done):
    assert done.returncode == 1, "it was accepted"
    (fault,) = done.stderr.splitlines()
    return fault


PLACES_FOR_BYTES = [
    SERVED_LINE + "line: {delimiter: %s}",
    SERVED_LINE + "heartbeat: {ping: %s}",
    SERVED_LINE + "heartbeat: {pong: %s}",
    SERVED_LINE + "goodbye: %s",
    SERVED_LINE + NAMED + "prefix: %s}",
    SERVED_LINE + NAMED + "field: 1, separator: %s}",
]


@pytest.mark.parametrize(
    "typed, cause",
    [
        (r"'\x00'", r"the escape \x00 needs double quotes"),
        (r"A\tB", r"the escape \t needs double quotes"),
        (r"'\u001e'", r"the escape \u001e needs double quotes"),
        (r'"\003"', "no octal escapes"),
        ("0x0D0A", "hex:"),
        ("A<CR>", "hex:"),
        ('"${TYPED}"', "not read in a variable"),
    ],
)
def test_an_escape_is_never_taken_letter_for_letter(check, typed, cause):
    for place in PLACES_FOR_BYTES:
        assert cause in the_fault(check(place % typed, env={"TYPED": r"\x03"})), place


@pytest.mark.parametrize(
    "typed, read",
    [(r'"\x00"', "00"), (r'"\\n"', "5C 6E"), ('{hex: "30 78 30"}', "30 78 30")],
)
def test_bytes_that_are_spelt_out_are_honoured(check, typed, read):
    done = check(SERVED_LINE + "goodbye: " + typed)
    assert yaml.safe_load(done.stdout)["listeners"][0]["goodbye"] == {"hex": read}


@pytest.mark.parametrize(
    "keys",
    [
        RAW + "listen: [a:1, a:2]",
        RAW + "timeouts: {idle: [1m]}",
        RAW + "tls: {certificate: [a.pem, b.pem], key: k}",
        BARE_LINE + "heartbeat: {ping: [PING, ping]}",
    ],
)
def test_a_list_for_one_value_is_called_that(check, keys):
    assert the_fault(check(keys)).endswith("takes one value, not a list")


@pytest.mark.parametrize(
    "keys, cause",
    [
        (WEBSOCKET + "dial: accept", "whose client speaks first"),
        ("protocol: mqtt, upstream: a:1, dial: accept", "whose client speaks first"),
        (LINE + "dial: accept, balance: hash, " + NAMED + "}", "never see the identity"),
        (LINE + NAMED + "offset: 4090, size: 8}", "past the first frame"),
        (LENGTH + "length: {size: 1}, " + NAMED + "offset: 250, size: 8}", "at most 256 bytes"),
        (LENGTH + NAMED + "size: 8}", "puts the length field in the name"),
        (LINE + "line: {delimiter: '#'}, " + NAMED + "prefix: '#ID'}", "ends the first frame"),
        (RAW + NAMED + r'separator: "\n", field: 2}', "ends the first frame"),
        (RAW + NAMED + "separator: tab, field: 2}", "not their name"),
        (RAW + NAMED + "prefix: off}", "cannot be off"),
        (LINE + "line: {delimiter: NUL}", "not their name"),
        (WEBSOCKET + "identity: {from: query, name: '?id', trust_client: true}", "name alone"),
        (WEBSOCKET + "identity: {from: response_header, name: Upgrade}", "upgrade needs it"),
        (BARE_LINE + "heartbeat: {ping: 'HB *', pong: '*', match: pattern}", "matches anything"),
        (LENGTH + "heartbeat: {ping: {hex: '00000200 01'}, pong: off, match: prefix}", "too long"),
        (
            LENGTH + "length: {size: 1, adjust: 2}, heartbeat: {ping: {hex: '?? 01'}, pong: off}",
            "can state only 2 to 257",
        ),
        (LENGTH + "length: {size: 1}, goodbye: '{reason}" + "x" * 240 + "'", "only 0 to 255"),
        (LINE + "line: {delimiter: _}, goodbye: '{reason}'", "holds the line's delimiter"),
        (LENGTH + "length: {size: 1, adjust: -256}", "no frame is possible"),
        (RAW + "limits: {allow: 10.0.0.0/8, deny: 0.0.0.0/0}", "nobody could connect"),
        (RAW + "limits: {deny: '::/0'}", "covers IPv4 too"),
        (RAW + "upstream_tls: {server_name: 'a:443'}", "with no port"),
        (RAW + "upstream_tls: {alpn: 'a,b'}", "a list is written"),
        (WEBSOCKET + "upstream_tls: {alpn: [h2, http/1.1]}", "h2 has no use"),
        (SERVED_LINE + "limits: {max_message: 1GiB}", "over max_buffered"),
    ],
)
def test_a_listener_that_could_not_do_what_it_says_is_refused(check, keys, cause):
    assert cause in the_fault(check(keys))


def test_messages_need_a_receiver(check):
    assert "nothing would receive" in the_fault(check(SERVED_LINE, top="events: {stdout: false}"))


def relay(listen, upstream="a:1"):
    return f"protocol: raw, listen: '{listen}', upstream: '{upstream}'"


@pytest.mark.parametrize(
    "first, second, overlap",
    [
        ("0.0.0.0", "127.0.0.1", True),
        ("0.0.0.0", "[::]", True),
        ("[::1]", "[::]", True),
        ("localhost", "127.0.0.1", True),
        ("[::ffff:127.0.0.1]", "127.0.0.1", True),
        ("0.0.0.0", "[::1]", False),
        ("127.0.0.1", "127.0.0.2", False),
    ],
)
def test_addresses_that_cannot_both_be_bound_are_refused(check, first, second, overlap):
    listener = relay(f"{first}:7000")
    for done in (
        check(listener, relay(f"{second}:7000")),
        check(listener, top=f"admin: {{listen: '{second}:7000'}}"),
    ):
        assert ("].listen: " in done.stderr, done.returncode) == (overlap, int(overlap))


@pytest.mark.parametrize(
    "listen, upstream",
    [("0.0.0.0", "127.0.0.1"), ("[::]", "localhost"), ("127.0.0.1", "0.0.0.0"), ("[::]", "[::1]")],
)
def test_a_listener_cannot_be_its_own_upstream(check, listen, upstream):
    assert "own address" in the_fault(check(relay(f"{listen}:7000", f"{upstream}:7000")))


def test_listeners_may_form_a_chain_but_not_a_loop(check):
    chain = [relay("0.0.0.0:1", "127.0.0.1:2"), relay("0.0.0.0:2", "127.0.0.1:3")]
    assert check(*chain, relay("0.0.0.0:3", "192.0.2.1:1")).returncode == 0
    assert "leads back here" in the_fault(check(*chain, relay("0.0.0.0:3", "127.0.0.1:1")))


@pytest.mark.parametrize("key", ["tls", "upstream_tls"])
def test_a_chain_in_the_wrong_order_is_called_that(check, certs, tmp_path, key):
    chain = Path(certs.ca).read_text() + Path(certs.server.certificate).read_text()
    (tmp_path / "chain.pem").write_text(chain)
    fault = the_fault(check(RAW + f"{key}: {{certificate: chain.pem, key: {certs.server.key}}}"))
    assert "wrong order" in fault and "number 2" in fault


def test_a_ca_file_with_no_certificate_is_refused(check, tmp_path):
    certificate, key = Authority(tmp_path / "authority").server
    (tmp_path / "index").touch()
    (tmp_path / "ca.cnf").write_text("[ca]\ndefault_ca = ca\ndatabase = index\n")
    command = "openssl ca -gencrl -config ca.cnf -md sha256 -crldays 1 -out revoked.pem".split()
    subprocess.run([*command, "-cert", certificate, "-keyfile", key], cwd=tmp_path, check=True)
    assert "no CA certificate" in the_fault(check(RAW + "upstream_tls: {ca: revoked.pem}"))
