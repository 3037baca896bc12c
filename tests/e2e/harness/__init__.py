"""Drives the real binary over real sockets. conftest.py offers most of this as fixtures."""

from . import mqtt, websocket
from .backends import Backend, echo, record
from .certificates import Authority
from .clients import Client, Peer, connect
from .crowd import Crowd, CrowdBackend
from .gateway import BINARY, ROOT, Gateway, run_cli
from .released import released_binary
from .services import Service, free_port, start_haproxy, start_mosquitto, start_redis
from .succession import HandoffRelay, Succession
from .waiting import PATIENCE, wait_until

__all__ = [
    "BINARY",
    "PATIENCE",
    "ROOT",
    "Authority",
    "Backend",
    "Client",
    "Crowd",
    "CrowdBackend",
    "Gateway",
    "HandoffRelay",
    "Peer",
    "Service",
    "Succession",
    "connect",
    "echo",
    "free_port",
    "mqtt",
    "record",
    "released_binary",
    "run_cli",
    "start_haproxy",
    "start_mosquitto",
    "start_redis",
    "wait_until",
    "websocket",
]
