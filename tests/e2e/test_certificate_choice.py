"""Which certificate, version and cipher a client gets."""

import ssl
import subprocess

import pytest
from harness import PATIENCE, run_cli
from harness.scenes import serving
from harness.tls_visits import visit


def listing(*pairs):
    return serving("line", tls={"certificates": [pair._asdict() for pair in pairs]})


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_the_name_chooses_the_certificate(gateway, certs, version):
    first = certs.issue("first", "DNS:first.test")
    wild = certs.issue("wild", "DNS:*.fleet.test")
    exact = certs.issue("exact", "DNS:other.test,DNS:EV.fleet.test")
    old = certs.issue("common.test")
    gw = gateway(listing(first, wild, exact, old))
    context = certs.client_context()
    context.check_hostname = False
    context.maximum_version = ssl.TLSVersion[version]
    expected = {
        "a.fleet.test": wild,
        "ev.Fleet.test": exact,
        "other.test.": exact,
        "common.test": old,
        "exact": first,
        "fleet.test": first,
        "a.b.fleet.test": first,
        None: first,
    }
    for name, pair in expected.items():
        assert visit(gw, context, name=name).showed(pair), name


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_a_client_gets_the_type_of_key_that_it_can_verify(gateway, certs, version):
    pairs = [
        certs.issue(f"{host} {kind}", f"DNS:{host}", rsa=kind == "rsa")
        for host in ("a.test", "b.test")
        for kind in ("ecdsa", "rsa")
    ]
    gw = gateway(listing(*pairs))
    for naming, host in (["-servername", "b.test"], "b.test"), (["-noservername"], "a.test"):
        for kind, algorithm in ("ecdsa", "ECDSA+SHA256"), ("rsa", "RSA-PSS+SHA256"):
            command = ["openssl", "s_client", "-connect", gw.address(), version, *naming]
            command += ["-sigalgs", algorithm]
            done = subprocess.run(command, input=b"", capture_output=True, timeout=PATIENCE)
            assert f"subject=CN={host}{kind}\n" in done.stdout.decode().replace(" ", "")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("lowest, admitted", [(None, 2), (1.0, 4), (1.1, 3), (1.3, 1)])
def test_versions_below_min_version_are_refused(gateway, certs, lowest, admitted):
    keys = {"min_version": lowest} if lowest else {}
    gw = gateway(serving("line", tls={**certs.server._asdict(), **keys}))
    for place, version in enumerate(["TLSv1_3", "TLSv1_2", "TLSv1_1", "TLSv1"]):
        context = certs.client_context()
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = ssl.TLSVersion[version]
        assert bool(visit(gw, context)) == (place < admitted), version


@pytest.mark.parametrize("ciphers, admitted", [("DEFAULT", False), ("DEFAULT:@SECLEVEL=0", True)])
def test_an_old_version_alone_admits_no_weak_certificate(gateway, certs, ciphers, admitted):
    keys = {"client_ca": certs.ca, "min_version": 1.0, "ciphers": ciphers}
    gw = gateway(serving("line", tls={**certs.server._asdict(), **keys}))
    context = certs.client_context()
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.load_cert_chain(*certs.issue("meter-7", digest="sha1"))
    assert bool(visit(gw, context)) == admitted


def test_ciphers_limit_each_version_and_no_ticket_gets_round_them(gateway, certs):
    gw = gateway(serving("line", tls=certs.server._asdict()))
    modern, earlier = certs.client_context(), certs.client_context()
    earlier.maximum_version = ssl.TLSVersion.TLSv1_2
    ticket = visit(gw, earlier).ticket
    ciphers = ["ECDHE-ECDSA-AES128-SHA256", "TLS_CHACHA20_POLY1305_SHA256"]
    gw.write_config(serving("line", tls={**certs.server._asdict(), "ciphers": ":".join(ciphers)}))
    assert gw.admin("POST", "/reload").status == 200
    assert [visit(gw, earlier, ticket).cipher, visit(gw, modern).cipher] == ciphers


@pytest.mark.parametrize(
    "keys, fault",
    [
        ("certificates: [{certificate: a}]", "tls.certificates[0].key: missing"),
        ("certificates: [{PAIR}], PAIR", "tls.certificate: has no use with certificates"),
        ("certificates: [{PAIR}, {certificate: a, key: b}]", "b: No such file"),
        ("PAIR, ciphers: NONSENSE", "cannot use the ciphers NONSENSE"),
        ("PAIR, crl: a", "tls.crl: has no use without client_ca"),
        ("PAIR, client_ca: AUTHORITY, crl: AUTHORITY", "cannot load revocation lists from"),
    ],
)
def test_check_names_what_is_wrong(certs, tmp_path, keys, fault):
    keys = keys.replace("PAIR", "certificate: {}, key: {}".format(*certs.server))
    keys = keys.replace("AUTHORITY", certs.ca)
    path = tmp_path / "gw.yaml"
    path.write_text(
        f"listeners: [{{listen: 127.0.0.1:0, protocol: raw, messages: echo, tls: {{{keys}}}}}]"
    )
    done = run_cli("check", "-c", path)
    assert done.returncode == 1 and fault in done.stderr
