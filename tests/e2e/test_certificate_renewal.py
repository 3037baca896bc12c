"""Changed files are taken up with no signal, and their expiry is reported."""

import os
import shutil
import time
from pathlib import Path

import harness
from harness import run_cli
from harness.certificates import Pair
from harness.scenes import is_echoed, serving
from harness.tls_visits import visit

DAY = 86400
TOOK_UP = "took up the changed files"


def copy(pair, directory):
    directory.mkdir(exist_ok=True)
    return Pair(
        *(str(shutil.copy(path, directory / name)) for name, path in pair._asdict().items())
    )


def test_a_renewed_pair_is_served_once_it_is_whole(gateway, certs, tmp_path, own):
    files, renewed = copy(certs.server, tmp_path), certs.issue("localhost", "DNS:localhost")
    gw, context = gateway(serving("line", tls=files._asdict())), certs.client_context()
    earlier, ticket = own(gw.connect(tls=context)), visit(gw, context).ticket
    gw.write_config(serving("line", tls=files._asdict(), limits={"deny": ["127.0.0.1"]}))

    shutil.copy(renewed.certificate, files.certificate)
    gw.wait_log("does not match the certificate .*; the earlier files stay in use")
    time.sleep(2.5)  # The gateway looks again.
    assert visit(gw, context).showed(certs.server)

    shutil.copy(renewed.key, files.key)
    gw.wait_log(TOOK_UP)
    assert visit(gw, context).showed(renewed)
    assert is_echoed(earlier) and visit(gw, context, ticket).resumed
    assert gw.log.count("the earlier files stay in use") == gw.log.count(TOOK_UP) == 1


def test_a_chain_that_is_cut_off_is_not_taken_up(gateway, certs, tmp_path):
    files, later = copy(certs.server, tmp_path), time.time() + 90 * DAY
    gw = gateway(serving("line", tls=files._asdict()))
    renewed = certs.issue_chain("localhost", later, later)
    shutil.copy(renewed.key, files.key)
    Path(files.certificate).write_text(Path(renewed.certificate).read_text()[:-200])
    gw.wait_log("cannot load a PEM certificate .*; the earlier files stay in use")
    assert visit(gw, certs.client_context()).showed(certs.server)


def test_a_swapped_link_renews_the_files_towards_the_upstream(gateway, certs, tmp_path):
    tls = {**certs.server._asdict(), "client_ca": certs.ca}
    upstream = gateway(serving("line", tls=tls, identity={"from": "certificate"}))
    other = harness.Authority(tmp_path / "other")
    for name, authority in ("old", other), ("new", certs):
        copy(authority.issue(name), tmp_path / name)
        shutil.copy(authority.ca, tmp_path / name / "ca")
    # Kubernetes links each file through ..data, and replaces that.
    (tmp_path / "..data").symlink_to("old")
    files = {name: tmp_path / name for name in ("certificate", "key", "ca")}
    for name, path in files.items():
        path.symlink_to(f"..data/{name}")
    gw = gateway(serving("raw", upstream.address(), upstream_tls=files))
    with gw.connect() as client:
        assert not is_echoed(client)

    (tmp_path / "..next").symlink_to("new")
    os.replace(tmp_path / "..next", tmp_path / "..data")
    gw.wait_log(f"upstream_tls: {TOOK_UP}")
    with gw.connect() as client:
        assert is_echoed(client)
    upstream.wait_event("open", identity="new")


def test_expiry_is_measured_and_warned_of(gateway, certs, tmp_path):
    now = time.time()
    soon = certs.issue_chain("soon", now + 90 * DAY, now + 3 * DAY)
    past = certs.issue_chain("past", now - DAY, now + 90 * DAY)
    pairs = [pair._asdict() for pair in (certs.server, soon, past, past)]
    config = serving("line", tls={"certificates": pairs, "client_ca": certs.ca})
    gw = gateway(config)
    for file, days in (soon.certificate, 3), (past.certificate, -1), (certs.ca, 90):
        left = gw.metric("idlegate_certificate_expiry_seconds", use="tls", file=file)
        assert round(left / DAY) == days

    checked = run_cli("check", "-c", gw.config_path)
    assert checked.returncode == 0
    gw.wait_log("expired on")
    for text in checked.stderr, gw.log:
        assert f"{soon.certificate} expires soon, on 20" in text
        assert text.count(f"{past.certificate} expired on 20") == 1
        assert certs.server.certificate not in text
