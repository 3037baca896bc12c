"""What a PROXY header of version 2 tells the upstream about a client's TLS."""

import ssl

import pytest
from harness.clients import Peer
from harness.scenes import is_echoed, serving


def extensions(data):
    found = {}
    while data:
        end = 3 + int.from_bytes(data[1:3], "big")
        found[data[0]], data = data[3:end], data[end:]
    return found


def tell_header(peer):
    """A backend's script: answers with the header's extensions, as a line of hex."""
    size = int.from_bytes(peer.read(16)[14:], "big")
    peer.send_line(peer.read(size)[12:].hex())
    peer.read_to_end()


def told(client):
    """The extensions, with that for SSL as its flags, its `verify` and its own extensions."""
    client.send_line("hello")
    found = extensions(bytes.fromhex(client.read_line()))
    tls = found[0x20]
    return {**found, 0x20: (tls[0], int.from_bytes(tls[1:5], "big"), extensions(tls[5:]))}


def relaying(upstream, certs, tls=None, **keys):
    tls = {**certs.server._asdict(), **(tls or {})}
    return serving("raw", upstream, tls=tls, proxy_protocol={"send": "v2"}, **keys)


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_the_header_describes_a_full_and_a_resumed_handshake(gateway, backend, certs, version):
    gw = gateway(relaying(backend(tell_header), certs, {"client_ca": certs.ca, "alpn": "beat"}))
    context, ticket = certs.client_context(certs.issue("meter-7")), None
    context.set_alpn_protocols(["other", "beat"])
    context.maximum_version = ssl.TLSVersion[version.replace(".", "_")]
    for flags in 0b111, 0b101:
        with gw.connect() as plain:
            tls = context.wrap_socket(plain.sock, server_hostname="localhost", session=ticket)
            with Peer(tls) as client:
                inner = {0x21: version.encode(), 0x22: b"meter-7", 0x23: tls.cipher()[0].encode()}
                assert told(client) == {1: b"beat", 2: b"localhost", 0x20: (flags, 0, inner)}
                ticket = tls.session


def test_a_client_with_no_certificate_is_not_called_verified(gateway, backend, certs):
    gw = gateway(relaying(backend(tell_header), certs))
    with gw.connect(tls=certs.client_context(), server_name="127.0.0.1") as client:
        found = told(client)
    flags, verify, inner = found.pop(0x20)
    assert (found, flags, verify, inner.keys()) == ({}, 1, 1, {0x21, 0x23})


def test_haproxy_reads_the_header(gateway, backend, haproxy, certs):
    reader = haproxy(
        "listen reader\n  bind 127.0.0.1:{port} accept-proxy\n"
        "  tcp-request session reject unless { fc_pp_authority -m str localhost }\n"
        f"  server echo {backend().address}"
    )
    gw = gateway(relaying(reader, certs, {"client_ca": certs.ca}))
    context = certs.client_context(certs.issue("meter-7"))
    for name, admitted in ("localhost", True), ("127.0.0.1", False):
        with gw.connect(tls=context, server_name=name) as client:
            assert is_echoed(client) == admitted


def test_a_session_that_has_not_dialled_takes_its_extensions_along(succession, backend, certs, own):
    identity = {"from": "first_frame", "trust_client": True}
    config = relaying(
        backend(tell_header),
        certs,
        timeouts={"handshake": "1m"},
        identity=identity,
        dial="first_byte",
    )
    client = own(succession.next(config).connect(tls=certs.client_context()))
    succession.replace()
    assert told(client)[2] == b"localhost"
