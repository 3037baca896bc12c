"""The job that every way of installing the gateway must be able to do."""


def check_main_job(start, backend):
    """start(config) must return a Gateway. It relays, pings, reaps, reports and stops cleanly."""
    upstream = backend()
    listener = {
        "protocol": "line",
        "upstream": upstream.address,
        "heartbeat": {"interval": "1s"},
        "timeouts": {"heartbeat": "3s"},
    }
    gateway = start({"listeners": [listener]})

    silent = gateway.connect()
    silent.send("hello\nPING\n")
    assert {b"hello", b"PONG", b"PING"} == set(silent.read_to_end().split())
    assert silent.age() >= 3
    assert gateway.wait_event("close", address=silent.address)["reason"] == "heartbeat_timeout"
    assert upstream.received == b"hello\n"

    online = gateway.connect()
    online.send_line("still here")
    gateway.wait_event("open", address=online.address)
    assert gateway.stop() == 0
    assert gateway.wait_event("close", address=online.address)["reason"] == "shutdown"
