"""A network namespace of a test's own, in which it may drop packets and play the DNS server."""

import contextlib
import os
import socket
import struct
import subprocess
import sys
import threading

from .clients import split_address

_INSIDE = "IDLEGATE_TEST_OWN_NETWORK"


def is_inside():
    return _INSIDE in os.environ


def run_inside(test):
    """Runs one pytest item again, in new user, network and mount namespaces."""
    command = ["unshare", "--map-root-user", "--net", "--mount", sys.executable, "-m", "pytest"]
    done = subprocess.run(
        [*command, "-q", f"{test.path}::{test.name}"],
        env={**os.environ, _INSIDE: "1", "PATH": os.environ["PATH"] + ":/usr/sbin"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout


class Network:
    """The namespace's loopback, its firewall, and its only DNS server."""

    def __init__(self, directory):
        assert is_inside(), "the test needs the mark own_network"
        # Host names and their addresses. Any other name does not exist.
        self.names = {}
        self.dns_hangs = False
        self.unanswered = 0
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        self._nft(
            "add table inet test; add chain inet test in { type filter hook input priority 0; }"
        )
        for name, text in (
            ("resolv.conf", "nameserver 127.0.0.1"),
            ("nsswitch.conf", "hosts: dns"),
        ):
            (directory / name).write_text(text + "\n")
            subprocess.run(["mount", "--bind", directory / name, f"/etc/{name}"], check=True)
        self._dns = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._dns.bind(("127.0.0.1", 53))
        threading.Thread(target=self._serve_dns, daemon=True).start()

    def cut_off(self, address):
        """Drops every packet to and from the port of HOST:PORT, as if its cable were pulled."""
        for direction in "sport", "dport":
            self._nft(f"add rule inet test in tcp {direction} {split_address(address)[1]} drop")

    def reconnect(self):
        self._nft("flush chain inet test in")

    def close(self):
        self._dns.close()

    @staticmethod
    def _nft(commands):
        subprocess.run(["nft", commands], check=True)

    def _serve_dns(self):
        with contextlib.suppress(OSError):
            while True:
                query, asker = self._dns.recvfrom(512)
                if self.dns_hangs:
                    self.unanswered += 1
                else:
                    self._dns.sendto(self._answer(query), asker)

    def _answer(self, query):
        labels, rest = [], query[12:]
        while size := rest[0]:
            labels.append(rest[1:][:size].decode())
            rest = rest[1:][size:]
        (kind,) = struct.unpack_from("!H", rest, 1)
        question = query[12:][: len(query) - 12 - len(rest) + 5]
        addresses = self.names.get(".".join(labels))
        records = []
        for address in addresses or []:
            family, its_kind = (socket.AF_INET6, 28) if ":" in address else (socket.AF_INET, 1)
            if its_kind == kind:
                packed = socket.inet_pton(family, address)
                records.append(struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(packed)) + packed)
        flags = 0x8180 if addresses else 0x8183
        header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return header + question + b"".join(records)
