"""A certificate authority for tests, made with the openssl command."""

import itertools
import ssl
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

_CA_SETTINGS = """
[ca]
default_ca = ca
database = index
serial = serial
policy = names
x509_extensions = extensions
[names]
commonName = supplied
[extensions]
basicConstraints = CA:TRUE
"""


def _date(seconds):
    return time.strftime("%y%m%d%H%M%SZ", time.gmtime(seconds))


def _openssl(directory, *commands):
    for command in commands:
        subprocess.run(["openssl", *command], cwd=directory, check=True, capture_output=True)


class Pair(NamedTuple):
    """Two paths. `_asdict()` gives the keys of a listener's `tls`."""

    certificate: str
    key: str


class Authority:
    """`ca` is the path of its certificate; `server` is a Pair for localhost, 127.0.0.1 and ::1."""

    def __init__(self, directory, parent=None):
        directory.mkdir(exist_ok=True)
        self._paths = (directory / str(number) for number in itertools.count())
        signing = parent._signing() if parent else ()
        self.root = self._make(f"test authority {directory.name}", *signing)
        self.ca = self.root.certificate
        self.server = self.issue("localhost", "DNS:localhost,IP:127.0.0.1,IP:::1")

    def issue(self, common_name, alt_names=None, rsa=False, digest="sha256"):
        return self._make(
            common_name,
            f"-{digest}",
            *self._signing(),
            *("-addext", "basicConstraints=CA:FALSE"),
            *(("-addext", f"subjectAltName={alt_names}") if alt_names else ()),
            rsa=rsa,
        )

    def issue_chain(self, common_name, leaf_ends, intermediate_ends):
        """A Pair whose file also has an intermediate. Each ends at that time.time()."""
        middle = self._sign(self.root, self._make("intermediate"), intermediate_ends)
        leaf = self._sign(middle, self.issue(common_name), leaf_ends)
        with open(leaf.certificate, "a") as chain:
            chain.write(Path(middle.certificate).read_text())
        return leaf

    def revocation_list(self, *revoked, ends=None, form="PEM"):
        """The path of a list of these Pairs, which ends at that time.time() or in 30 days."""
        directory = self._ca_directory()
        ca = ["ca", "-config", "ca.cnf", "-md", "sha256"]
        ca += ["-cert", self.ca, "-keyfile", self.root.key]
        dates = ["-crl_lastupdate", _date(time.time() - 3600)]
        dates += ["-crl_nextupdate", _date(ends or time.time() + 30 * 86400)]
        _openssl(
            directory,
            *([*ca, "-revoke", pair.certificate] for pair in revoked),
            [*ca, "-gencrl", *dates, "-out", "list"],
            ["crl", "-in", "list", "-outform", form, "-out", "crl"],
        )
        return str(directory / "crl")

    def bundle(self, *files):
        """The path of a file that holds all of these."""
        path = next(self._paths)
        path.write_text("".join(Path(file).read_text() for file in files))
        return str(path)

    def client_context(self, pair=None):
        """Trusts this authority, and presents `pair` if it is given."""
        context = ssl.create_default_context(cafile=self.ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if pair:
            context.load_cert_chain(*pair)
        return context

    def cbc_client_context(self):
        """As client_context(), with a suite whose sessions cannot move in a takeover."""
        context = self.client_context()
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers("ECDHE-ECDSA-AES128-SHA")
        return context

    def server_context(self, pair=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*(pair or self.server))
        return context

    def _signing(self):
        return "-CA", self.root.certificate, "-CAkey", self.root.key

    def _ca_directory(self):
        directory = next(self._paths)
        directory.mkdir()
        (directory / "index").touch()
        (directory / "ca.cnf").write_text(_CA_SETTINGS)
        return directory

    def _sign(self, issuer, subject, ends):
        """Signs `subject` anew with `openssl ca`, which alone sets an end to the second."""
        directory = self._ca_directory()
        request = ["-x509toreq", "-in", subject.certificate, "-key", subject.key, "-out", "csr"]
        signing = "-batch -notext -config ca.cnf -outdir . -md sha256 -rand_serial -in csr -out crt"
        by = ["-cert", issuer.certificate, "-keyfile", issuer.key, "-enddate", _date(ends)]
        _openssl(directory, ["x509", *request], ["ca", *signing.split(), *by])
        return Pair(str(directory / "crt"), subject.key)

    def _make(self, common_name, *options, rsa=False):
        path = next(self._paths)
        pair = Pair(f"{path}.crt", f"{path}.key")
        key = "rsa:2048" if rsa else "ec -pkeyopt ec_paramgen_curve:P-256"
        request = f"openssl req -x509 -newkey {key} -noenc -days 90"
        files = ["-out", pair.certificate, "-keyout", pair.key]
        command = [*request.split(), "-subj", f"/CN={common_name}", *files, *options]
        subprocess.run(command, check=True, capture_output=True)
        return pair
