"""The keys of a TLS session that has ended are nowhere in the gateway's memory."""

import re
from pathlib import Path

import pytest
from harness.succession import STEPS
from test_takeover_moving_tls import ECHO, fail_takeover

# A sanitizer's address space is too large to search.
pytestmark = pytest.mark.heavy


def writable_memory(gw):
    regions = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{gw.pid}/maps").read_text(), re.MULTILINE)
    with open(f"/proc/{gw.pid}/mem", "rb", buffering=0) as memory:
        for start, end in regions:
            memory.seek(int(start, 16))
            yield memory.read(int(end, 16) - int(start, 16))


def found_in(gw, secrets):
    # The allocator overwrites the start of what is freed, so the end is what would be left.
    return {
        secret for region in writable_memory(gw) for secret in secrets if secret[-16:] in region
    }


@pytest.mark.parametrize("takeover", ["none", "failed", "whole"])
def test_no_secret_outlasts_its_session(succession, certs, own, tmp_path, takeover):
    gw = succession.next({"listeners": [{**ECHO, "tls": certs.server._asdict()}]})
    context = certs.client_context()
    context.keylog_filename = tmp_path / "secrets"
    clients = [own(gw.connect(tls=context)) for _ in range(12)]
    for client in clients:
        client.send_line("hello")
        assert client.read_line() == "hello"
    logged = re.findall(r"_TRAFFIC_SECRET_0 \w+ (\w+)", context.keylog_filename.read_text())
    secrets = set(map(bytes.fromhex, logged))
    assert len(secrets) == 24

    if takeover == "failed":
        fail_takeover(succession, own, STEPS[-1])
    if takeover == "whole":
        succession.replace()
    assert found_in(succession.current, secrets) == secrets
    for client in clients:
        client.close()
    succession.wait_events(12, "close")
    succession.current.let_rest()
    assert not found_in(succession.current, secrets)
