"""Fixtures that start gateways, backends and third-party servers, and stop them after the test."""

import contextlib
import itertools
import os
import resource
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
import harness.network  # noqa: E402


def pytest_configure():
    os.environ["IDLEGATE_ASSERTS"] = "1"
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def pytest_collection_modifyitems(items):
    for item in items:
        # The first of these builds the release, and the others wait for it.
        if "released" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(1200))


def pytest_pyfunc_call(pyfuncitem):
    if pyfuncitem.get_closest_marker("own_network") and not harness.network.is_inside():
        harness.network.run_inside(pyfuncitem)
        return True
    return None


@pytest.fixture
def own():
    """own(thing) returns the thing, and closes it after the test and after every gateway."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def gateway(tmp_path, own):
    """gateway(config, **options) starts the real binary: see harness.Gateway."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def start(config, *, wait=True, **options):
            path = tmp_path / f"gateway{next(numbers)}.yaml"
            started = harness.Gateway(config, path, **options)
            stack.callback(started.close)
            if wait:
                started.wait_ready()
            return started

        yield start


@pytest.fixture
def succession(gateway):
    """Gateways on one handoff socket: see harness.Succession."""
    # The path of a Unix socket must be short, and tmp_path need not be.
    with tempfile.TemporaryDirectory() as directory:
        yield harness.Succession(gateway, Path(directory) / "handoff")


@pytest.fixture
def backend(own):
    """backend(script=harness.echo) starts an upstream: see harness.Backend."""
    return lambda *args, **options: own(harness.Backend(*args, **options))


@pytest.fixture
def network(own, tmp_path):
    """network() sets up the namespace of a test marked own_network: see harness.network."""
    return lambda: own(harness.network.Network(tmp_path))


@pytest.fixture
def redis(own, tmp_path):
    """redis(*arguments) starts a redis-server."""
    return lambda *arguments: own(harness.start_redis(tmp_path, *arguments))


@pytest.fixture
def mosquitto(own, tmp_path):
    """mosquitto(more_config) starts a broker that admits anyone."""
    return lambda more_config="": own(harness.start_mosquitto(tmp_path, more_config))


@pytest.fixture
def haproxy(own, tmp_path):
    """haproxy(sections) starts HAProxy; the sections must bind 127.0.0.1:{port}."""
    return lambda sections: own(harness.start_haproxy(tmp_path, sections))


@pytest.fixture(scope="session")
def certs(tmp_path_factory):
    """A certificate authority: see harness.Authority."""
    return harness.Authority(tmp_path_factory.mktemp("certs"))


@pytest.fixture(scope="session")
def released():
    """The path of the 0.1.0 binary, for gateway(config, binary=released)."""
    return harness.released_binary()


@pytest.fixture(params=["memory", "disk"])
def any_state(request, tmp_path):
    """Each kind of value for the key `state`."""
    return "off" if request.param == "memory" else tmp_path / "state"
