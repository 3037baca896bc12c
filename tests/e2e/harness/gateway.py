"""The gateway as a child process: its configuration, output, admin API and resources."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import NamedTuple

import yaml

from .clients import connect, split_address
from .waiting import PATIENCE, wait_until

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("IDLEGATE", ROOT / "build" / "idlegate")).resolve()

READY = re.compile(r'[ "]ready("|$)')
LISTENING = re.compile(r"(?<!admin )listening on (\S+) \((.*)\)")
ADMIN_LISTENING = re.compile(r'admin listening on ([^\s"]+)')
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def run_cli(*arguments, env=None, **options):
    """Runs `idlegate ARGUMENTS` to its end and returns the CompletedProcess, with text output."""
    done = subprocess.run(
        [BINARY, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        **{"capture_output": True, "text": True, "timeout": PATIENCE, **options},
    )
    assert not SANITIZER_REPORT.search(str(done.stderr)), done.stderr
    return done


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.body.decode()


class Output:
    """Collects the lines of a pipe on a thread, pausing after a line that matches `pause_at`."""

    def __init__(self, pipe, paused=False, pause_at=None):
        self.lines = []
        self._pipe = pipe
        self._pause_at = pause_at
        self._reader = None
        if not paused:
            self._start()

    def resume(self):
        """Starts reading a pipe that was left unread."""
        self._pause_at = None
        if not self._pipe.closed and not (self._reader and self._reader.is_alive()):
            self._start()

    def hang_up(self):
        """Closes a pipe that was left unread, as a consumer that dies does."""
        self.join()
        self._pipe.close()

    def join(self, timeout=PATIENCE):
        if self._reader:
            self._reader.join(timeout)

    def _start(self):
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for raw in self._pipe:
            line = raw.decode(errors="replace").rstrip("\n")
            self.lines.append(line)
            if self._pause_at and self._pause_at.search(line):
                return
        self._pipe.close()


class Gateway:
    """`idlegate run` on a configuration given as a dict or as text.

    A dict gets `workers: 2`, an admin API, and `listen: 127.0.0.1:0` for each listener, unless it
    says otherwise; a top-level key set to None is left out. Text is written as it is.

    env: more environment. prefix: a command to run it under. arguments: such as ["--takeover"].
    descriptors: its descriptor limit. unread: "stdout", "stderr" (from `ready` on) or both.
    binary: another build. command: what to run instead of `idlegate run -c FILE`.
    """

    def __init__(
        self,
        config,
        path,
        *,
        env=None,
        prefix=(),
        arguments=(),
        descriptors=None,
        unread=(),
        binary=BINARY,
        command=None,
        as_pid_1=False,
    ):
        self.config_path = path
        self.write_config(config)
        limit = ["prlimit", f"--nofile={descriptors}"] if descriptors else []
        command = command or [binary, "run", "-c", path, *arguments]
        if as_pid_1:
            prefix = [*prefix, "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
        self.process = subprocess.Popen(
            [*map(str, prefix), *limit, *command],
            env={**os.environ, **(env or {})},
            cwd=path.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        # Set this when the gateway is not the child itself: under a prefix that forks, say.
        self.pid = self.process.pid
        if as_pid_1:
            self.pid = int(wait_until(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text))
        self.stdout = Output(self.process.stdout, paused="stdout" in unread)
        self.stderr = Output(self.process.stderr, pause_at=READY if "stderr" in unread else None)
        self._events = []
        self._events_lock = threading.Lock()
        self._exit_seen = False

    def write_config(self, config):
        self.token = None
        if isinstance(config, dict):
            config = {"workers": 2, "admin": {}, **config}
            config = {key: value for key, value in config.items() if value is not None}
            anywhere = {"listen": "127.0.0.1:0"}
            config["listeners"] = [{**anywhere, **each} for each in config["listeners"]]
            if isinstance(config.get("admin"), dict):
                config["admin"] = {**anywhere, **config["admin"]}
                self.token = config["admin"].get("token")
            config = yaml.safe_dump(json.loads(json.dumps(config, default=str)), sort_keys=False)
        self.config_path.write_text(config)

    def wait_ready(self):
        def settled():
            return self.process.poll() is not None or self.logged(READY)

        wait_until(settled, "the log line `ready`")
        if not self.logged(READY):
            self.stderr.join()
            self._exit_seen = True
            raise AssertionError(f"exit {self.process.returncode} at start:\n{self.log}")

    # Where it listens.

    def address(self, listener=0):
        """HOST:PORT of a listener, given by its name or by its place in the log."""
        found = [match.groups() for match in map(LISTENING.search, self.stderr.lines) if match]
        if isinstance(listener, int):
            return found[listener][0]
        return {name: address for address, name in found}[listener]

    def port(self, listener=0):
        return split_address(self.address(listener))[1]

    @property
    def admin_address(self):
        return ADMIN_LISTENING.findall(self.log)[-1]

    def connect(self, listener=0, **options):
        return connect(self.address(listener), **options)

    # What it says.

    @property
    def log(self):
        return "\n".join(self.stderr.lines)

    def logged(self, pattern):
        """The log lines that match a regular expression."""
        return [line for line in self.stderr.lines if re.search(pattern, line)]

    def wait_log(self, pattern, count=1, timeout=PATIENCE):
        """Waits for `count` matching log lines, and returns the last of them."""
        wait_until(lambda: len(self.logged(pattern)) >= count, f"the log line {pattern}", timeout)
        return self.logged(pattern)[count - 1]

    def events(self, type=None, **fields):
        """The events on stdout so far that have this type and these fields."""
        with self._events_lock:
            parsed = len(self._events)
            self._events += map(json.loads, self.stdout.lines[parsed:])
        wanted = {**fields, "type": type} if type else fields
        return [event for event in self._events if wanted.items() <= event.items()]

    def wait_events(self, count, type=None, timeout=PATIENCE, **fields):
        """Waits for at least `count` such events, and returns all there are."""
        what = f"{count} of the event {type} {fields}"
        wait_until(lambda: len(self.events(type, **fields)) >= count, what, timeout)
        return self.events(type, **fields)

    def wait_event(self, type=None, timeout=PATIENCE, **fields):
        return self.wait_events(1, type, timeout, **fields)[0]

    def admin(self, method, path, body=None, headers=None):
        """One admin request, with the configured token. A dict is sent as JSON."""
        sent = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if isinstance(body, dict):
            body, sent["Content-Type"] = json.dumps(body), "application/json"
        connection = http.client.HTTPConnection(self.admin_address, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, path, body, {**sent, **(headers or {})})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def metrics(self):
        """Every sample, keyed as it is written: 'name{label="value"}'."""
        lines = self.admin("GET", "/metrics").text.splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
        return {key: float(value) for key, value in samples}

    def metric(self, name, /, **labels):
        """The sum of the samples of a metric (its whole name) that carry these labels."""
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        family = {key: n for key, n in self.metrics().items() if key.split("{")[0] == name}
        return sum(n for key, n in family.items() if all(label in key for label in wanted))

    def wait_metric(self, name, at_least=1, /, **labels):
        """Waits for a metric to reach a value, and returns its value."""
        wait_until(
            lambda: self.metric(name, **labels) >= at_least, f"{at_least} of {name} {labels}"
        )
        return self.metric(name, **labels)

    # What it uses.

    def rss(self, part="Rss"):
        """Resident memory in bytes, counted exactly. The part "Anonymous" leaves out the code."""
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(re.search(rf"^{part}:\s+(\d+)", rollup, re.MULTILINE)[1]) * 1024

    def peak_rss(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    # Ending it. After wait(), stop() or kill(), judging the exit status is up to the test.

    def signal(self, number):
        os.kill(self.pid, number)

    def stall(self):
        """Sends SIGSTOP, and returns once no thread runs."""
        self.signal(signal.SIGSTOP)
        stats = list(Path(f"/proc/{self.pid}/task").glob("*/stat"))
        wait_until(lambda: all(") T " in stat.read_text() for stat in stats), "the stall")

    def let_rest(self, seconds=0.1):
        """Waits for this long, not counting the time in which it works or waits for a core."""

        def sleeps():
            time.sleep(0.01)
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                stats = Path(f"/proc/{self.pid}/task").glob("*/stat")
                return all(") S " in stat.read_text() for stat in stats)

        for _ in range(round(seconds / 0.01)):
            wait_until(sleeps, "the gateway to rest")

    def wait(self, timeout=PATIENCE):
        """Waits for the exit and the rest of the output, and returns the exit status."""
        status = self.process.wait(timeout)
        self._exit_seen = True
        for output in self.stdout, self.stderr:
            output.resume()
            # A successor that the gateway started keeps the pipes open.
            output.join(timeout=2)
        return status

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.signal(signal.SIGKILL)
        return self.wait()

    def close(self):
        """Fails unless the gateway stops cleanly. Its output goes to the test's report."""
        try:
            if not self._exit_seen:
                self.process.send_signal(signal.SIGCONT)
                status = self.stop() if self.process.poll() is None else self.wait()
                assert status == 0, f"the gateway's exit status was {status}"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.wait()
            print(f"--- {self.config_path}", *self.stderr.lines[-200:], sep="\n")
            print(*(line[:400] for line in self.stdout.lines[-20:]), sep="\n")
        assert not SANITIZER_REPORT.search(self.log), "a sanitizer reported a fault"
