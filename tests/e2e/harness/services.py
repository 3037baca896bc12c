"""Real third-party servers on loopback: Redis, Mosquitto, HAProxy, NATS, ngIRCd and RabbitMQ."""

import os
import random
import signal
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

    def __init__(self, command, port, directory, env=None, patience=PATIENCE):
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.log_path = directory / f"{port}.log"
        self._command = [str(word) for word in command]
        self._env = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin", **(env or {})}
        self._patience = patience
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.log_path.parent,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(self._listens, f"{self._command[0]} to listen", self._patience)
        except BaseException:
            self.process.kill()
            raise

    def stall(self):
        self.process.send_signal(signal.SIGSTOP)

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


def start_mosquitto_websockets(directory):
    """Its `address` is that of the WebSocket listener."""
    port = free_port()
    path = directory / f"mosquitto{port}.conf"
    # Mosquitto 2.0 does not start with WebSocket listeners alone.
    path.write_text(
        f"user root\nallow_anonymous true\nlistener {free_port()} 127.0.0.1\n"
        f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n"
    )
    return Service(["mosquitto", "-v", "-c", path], port, directory)


def start_nats(directory, more_config=""):
    port = free_port()
    path = directory / f"nats{port}.conf"
    path.write_text(f"listen: 127.0.0.1:{port}\n{more_config}\n")
    return Service(["nats-server", "-c", path], port, directory)


def start_ngircd(directory, more_limits=""):
    port = free_port()
    path = directory / f"ngircd{port}.conf"
    path.write_text(
        f"[Global]\nName = irc.example.com\nInfo = Test\nListen = 127.0.0.1\nPorts = {port}\n"
        "MotdPhrase = Hello\n"
        # Behind a gateway all clients have one address.
        f"[Limits]\nMaxConnectionsIP = 0\n{more_limits}\n"
        "[Options]\nDNS = no\nIdent = no\nPAM = no\n"
    )
    return Service(["ngircd", "--nodaemon", "--config", path], port, directory)


class RabbitMq(Service):
    """STOMP over TCP at `address`, and over WebSocket at `websocket_address`."""

    def __init__(self, directory):
        port, web_port, epmd_port, node_port = (free_port() for _ in range(4))
        self.websocket_address = f"127.0.0.1:{web_port}"
        home = directory / f"rabbitmq{port}"
        home.mkdir()
        (home / "plugins").write_text("[rabbitmq_stomp, rabbitmq_web_stomp].\n")
        (home / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nstomp.listeners.tcp.1 = 127.0.0.1:{port}\n"
            f"web_stomp.tcp.ip = 127.0.0.1\nweb_stomp.tcp.port = {web_port}\n"
        )
        # Erlang would start an epmd that outlives it, and RabbitMQ a node on every interface.
        node = "rabbit@localhost"
        erlang = (
            f"-noinput +S 1 -start_epmd false -sname {node}"
            " -kernel inet_dist_use_interface {127,0,0,1}"
            f" -kernel inet_dist_listen_min {node_port} -kernel inet_dist_listen_max {node_port}"
        )
        env = {
            "HOME": home,
            "ERL_EPMD_PORT": epmd_port,
            # The script then becomes the server, and does not fork it.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_CONF_ENV_FILE": home / "absent",
            "RABBITMQ_ADVANCED_CONFIG_FILE": home / "absent.config",
            "RABBITMQ_CONFIG_FILE": home / "rabbitmq.conf",
            "RABBITMQ_DIST_PORT": node_port,
            "RABBITMQ_ENABLED_PLUGINS_FILE": home / "plugins",
            "RABBITMQ_LOG_BASE": home,
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_MNESIA_BASE": home / "data",
            "RABBITMQ_NODENAME": node,
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": erlang,
        }
        env = {name: str(value) for name, value in env.items()}
        self._epmd = Service(["epmd", "-address", "127.0.0.1", "-port", epmd_port], epmd_port, home)
        try:
            # The command on PATH would change to the user `rabbitmq`.
            command = ["/usr/lib/rabbitmq/bin/rabbitmq-server"]
            super().__init__(command, port, directory, env, patience=3 * PATIENCE)
        except BaseException:
            self._epmd.close()
            raise

    def close(self):
        super().close()
        self._epmd.close()

    def _listens(self):
        log = self.log_path.read_text()
        assert self.process.poll() is None, log
        return "Server startup complete" in log
