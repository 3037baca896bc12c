"""How each server is configured for a job."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from pathlib import Path

IDLEGATE = "idlegate"
NGINX = "nginx"
HAPROXY = "HAProxy"
MOSQUITTO = "Mosquitto"
FLOOR = "floor"
GATHERING_FLOOR = "floor-1ms"

# Two descriptors for each of 9,000 relayed clients, and some to spare.
MAX_RELAYED = 9500


@dataclass(frozen=True)
class Job:
    """What a server is asked to do, in terms that suit them all."""

    protocol: str = "line"
    relayed: bool = True
    tls: bool = False
    timeout: float = 600
    message_size: int = 64
    bulk: bool = False
    backend_ports: Sequence[int] = ()  # In place of the generator's own backend.
    # The generator must sleep when the driver or a sink has work to do on its core.
    spin: bool = True
    # The rest applies to idlegate alone.
    is_preset: bool = False  # `protocol` names one.
    routes: Sequence[Mapping[str, object]] = ()
    listeners: int = 1
    workers: int = 1
    settings: Mapping[str, object] = field(default_factory=dict)  # None leaves a key out.
    listener: Mapping[str, object] = field(default_factory=dict)
    # Whole listeners besides those that the generator dials.
    other_listeners: Sequence[Mapping[str, object]] = ()


@dataclass(frozen=True)
class Site:
    """Where one run's programs, files and ports are."""

    idlegate: Path
    build: Path
    config: Path
    certificate: Path  # With its key.
    port: int
    backend_port: int


Command = list[object]


def backends(job: Job, site: Site) -> list[str]:
    return [f"127.0.0.1:{port}" for port in job.backend_ports or [site.backend_port]]


def idlegate(job: Job, site: Site) -> Command:
    deadline = "idle" if job.protocol == "raw" else "heartbeat"
    listener: dict[str, object] = {
        "protocol": job.protocol,
        "timeouts": {deadline: f"{job.timeout}s"},
    }
    if job.relayed:
        listener["upstream"] = backends(job, site)
    else:
        listener["messages"] = "echo"
    if job.protocol == "line":
        listener["heartbeat"] = {"ping": "PING", "pong": "PONG"}
    if job.protocol == "length":
        listener["length"] = {"offset": 1}
        listener["heartbeat"] = {"ping": {"hex": "0100000000"}, "pong": {"hex": "0200000000"}}
    if job.protocol == "mqtt":
        listener["heartbeat"] = {"upstream_interval": "10m"}
    if job.tls:
        listener["tls"] = {"certificate": str(site.certificate), "key": str(site.certificate)}
    if job.is_preset:
        listener["preset"] = listener.pop("protocol")
    listener.update(job.listener)
    if job.routes:
        listener["routes"] = job.routes
    listeners = [
        listener | {"listen": f"{IPv4Address('127.0.0.1') + i}:{site.port}"}
        for i in range(job.listeners)
    ]
    config = {"workers": job.workers, "listeners": [*listeners, *job.other_listeners]}
    settings = {key: value for key, value in job.settings.items() if value is not None}
    # JSON is YAML.
    site.config.write_text(json.dumps(config | settings, indent=1))
    return [site.idlegate, "run", "-c", site.config]


def nginx(job: Job, site: Site) -> Command:
    servers = " ".join(f"server {address};" for address in backends(job, site))
    tls = f"""
        ssl_certificate {site.certificate};
        ssl_certificate_key {site.certificate};
        ssl_protocols TLSv1.2 TLSv1.3;"""
    site.config.write_text(
        f"""
        load_module /usr/lib/nginx/modules/ngx_stream_module.so;
        daemon off;
        master_process off;
        pid {site.config}.pid;
        error_log stderr crit;
        events {{ worker_connections {2 * MAX_RELAYED}; multi_accept on; }}
        stream {{ upstream pool {{ {servers} }} server {{
            listen 127.0.0.1:{site.port} backlog=4096 {"ssl" if job.tls else ""};
            proxy_pass pool;
            proxy_timeout {round(job.timeout * 1000)}ms;
            {"proxy_buffer_size 256k;" if job.bulk else ""}
            {tls if job.tls else ""}
        }} }}
        """
    )
    return ["/usr/sbin/nginx", "-e", "stderr", "-c", site.config]


def haproxy(job: Job, site: Site) -> Command:
    timeout = f"{round(job.timeout * 1000)}ms"
    lines = [
        "global",
        "nbthread 1",
        # Splicing needs descriptors for its pipes, which leaves fewer for clients.
        "maxconn 100\ntune.pipesize 1048576" if job.bulk else f"maxconn {MAX_RELAYED}",
        "listen bench",
        "mode tcp",
        f"bind 127.0.0.1:{site.port} {f'ssl crt {site.certificate}' if job.tls else ''}",
        *(f"server backend{n} {address}" for n, address in enumerate(backends(job, site))),
        "option tcp-smart-accept",
        "option tcp-smart-connect",
        "option splice-request\noption splice-response" if job.bulk else "",
        "timeout connect 5s",
        f"timeout client {timeout}",
        f"timeout server {timeout}",
    ]
    site.config.write_text("\n".join(lines) + "\n")
    return ["/usr/sbin/haproxy", "-db", "-f", site.config]


def mosquitto(_: Job, site: Site) -> Command:
    lines = [
        f"listener {site.port} 127.0.0.1",
        "allow_anonymous true",
        "log_type error",
        "connection_messages false",
        "sys_interval 0",
        "set_tcp_nodelay true",
    ]
    site.config.write_text("\n".join(lines) + "\n")
    return ["/usr/sbin/mosquitto", "-c", site.config]


COMMANDS: dict[str, Callable[[Job, Site], Command]] = {
    IDLEGATE: idlegate,
    NGINX: nginx,
    HAPROXY: haproxy,
    MOSQUITTO: mosquitto,
    FLOOR: lambda _, site: [site.build / "bench_floor", site.port, 0],
    GATHERING_FLOOR: lambda _, site: [site.build / "bench_floor", site.port, 1000],
}

# The floor's answer to a ping is the ping, which is what the generator expects on `raw`.
ONLY_PROTOCOL = {MOSQUITTO: "mqtt", FLOOR: "raw", GATHERING_FLOOR: "raw"}
