"""Real third-party servers on loopback: Redis, Mosquitto and HAProxy."""

import os
import random
import socket
import subprocess

from .waiting import PATIENCE, wait_until

_reservations = []


def free_port():
    """A port that stays free: below the ephemeral range, and reserved against parallel tests."""
    for port in random.SystemRandom().sample(range(10000, 30000), 100):
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0idlegate-test-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port
    raise AssertionError("no free port")


class Service:
    """A server process that can be killed and started again on the same port."""

    def __init__(self, command, port, directory):
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.log_path = directory / f"{port}.log"
        self._command = [str(word) for word in command]
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.log_path.parent,
                env={**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(self._listens, f"{self._command[0]} to listen")

    def close(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, self.log_path.read_text()
        # Connecting to find out would reach whatever stands behind a proxy.
        query = ["ss", "-Hltn", f"sport = :{self.port}"]
        return subprocess.check_output(query, timeout=PATIENCE)


class Redis(Service):
    @property
    def url(self):
        return f"redis://{self.address}"

    def cli(self, *arguments):
        command = ["redis-cli", "-p", str(self.port), *map(str, arguments)]
        return subprocess.check_output(command, text=True, timeout=PATIENCE).strip()


def start_redis(directory, *arguments):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *arguments]
    return Redis(command, port, directory)


def start_mosquitto(directory, more_config=""):
    port = free_port()
    path = directory / f"mosquitto{port}.conf"
    # As root it would change to a user who cannot read the test's files.
    path.write_text(f"user root\nlistener {port} 127.0.0.1\nallow_anonymous true\n{more_config}\n")
    return Service(["mosquitto", "-v", "-c", path], port, directory)


def start_haproxy(directory, sections):
    port = free_port()
    path = directory / f"haproxy{port}.cfg"
    path.write_text(
        "global\n  maxconn 1000\n"
        "defaults\n  mode tcp\n  timeout connect 30s\n  timeout client 5m\n  timeout server 5m\n"
        + sections.replace("{port}", str(port))
        + "\n"
    )
    return Service(["haproxy", "-db", "-f", path], port, directory)
