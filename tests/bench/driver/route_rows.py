"""What the number of a listener's routes costs a connection."""

from .model import Figure, Measurements, Row, times
from .rig import Bench
from .subjects import Job

ROUTES = {"0 routes": 0, "1 route": 1, "1,000 routes": 1000}


def _routes(count: int) -> list[dict[str, object]]:
    """The generator asks for / on localhost, which only the last of these takes."""
    misses = [
        {"host": "site-{}.example.com"},
        {"host": "*.tenant-{}.example.com"},
        {"host": "localhost", "path": "/app/{}/"},
        {"path": "/service-{}/"},
    ]
    others: list[dict[str, object]] = [
        {"name": f"route-{n}", **{key: text.format(n) for key, text in misses[n % 4].items()}}
        for n in range(count - 1)
    ]
    return [*others, {"name": "last", "host": "localhost"}] if count else []


def many_routes(bench: Bench, column: str) -> Measurements:
    with bench.rig(Job("websocket", routes=_routes(ROUTES[column]))) as rig:
        results = rig.steady("churn", 5000, bench.duration)
    target = times(1.1, "1,000 routes", "1 route")
    return {Figure("CPU per relayed connection, set up and closed", "µs", target): results["cpu"]}


ROWS = [Row("many-routes", "wide", tuple(ROUTES), many_routes)]
