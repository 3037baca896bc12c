"""`idlegate check`, and the schema and the manual held against the parser."""

import copy
import functools
import json
import operator
import re

import jsonschema
import pytest
import yaml

from harness import ROOT, run_cli

SCHEMA = json.loads((ROOT / "config" / "idlegate.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
MANUAL = (ROOT / "docs" / "configuration.md").read_text()

# Between them, these listeners have a use for every key.
SAMPLE = yaml.safe_load(
    """
log: {}
admin: {listen: "127.0.0.1:7001"}
events:
  stdout: {}
  webhook: {url: "https://127.0.0.1/", tls: {}}
  redis: {url: "rediss://127.0.0.1", tls: {}}
listeners:
  - {listen: "127.0.0.1:1", protocol: line, upstream: "127.0.0.1:9", line: {}, heartbeat: {},
     timeouts: {heartbeat: 1000d}, auth: {url: "https://127.0.0.1/", tls: {}}, limits: {},
     proxy_protocol: {}, identity: {from: first_frame, size: 1}, health: {interval: 2s},
     reconnect: {within: 30s}}
  - {listen: "127.0.0.1:2", protocol: length, messages: echo, length: {}, timeouts: {heartbeat: 1s},
     tls: {certificate: a, key: b}}
  - {listen: "127.0.0.1:3", protocol: websocket, upstream: "127.0.0.1:9",
     websocket: {http: relay}, heartbeat: {negotiated: {regex: a}, rules: {ping: a}},
     upstream_tls: {}, tls: {certificates: {certificate: a, key: b}}}
"""
)


def alternatives(schema):
    """Every plain schema that a value may match."""
    if "$ref" in schema:
        yield from alternatives(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
    for each in schema.get("anyOf", []):
        yield from alternatives(each)
    yield schema


def keys_of(schema):
    return next((each["properties"] for each in alternatives(schema) if "properties" in each), {})


def maps(value, schema=SCHEMA, path=()):
    """(path, the schema's keys) for every map in a configuration."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from maps(item, schema["items"], (*path, index))
    elif isinstance(value, dict):
        yield path, keys_of(schema)
        for key, item in value.items():
            yield from maps(item, keys_of(schema)[key], (*path, key))


def name_of(path):
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]


def within_listener(path):
    return path[2:] if len(path) > 1 and path[0] == "listeners" else path


def changed(changes, config=SAMPLE):
    """A copy of the configuration with a new value at each path."""
    config = copy.deepcopy(config)
    for path, value in changes.items():
        functools.reduce(operator.getitem, path[:-1], config)[path[-1]] = copy.copy(value)
    return config


@pytest.fixture
def check(tmp_path):
    def run(config):
        path = tmp_path / "gw.yaml"
        path.write_text(config if isinstance(config, str) else yaml.safe_dump(config))
        return run_cli("check", "-c", "gw.yaml", cwd=tmp_path)

    return run


def test_a_good_file_is_described_with_its_defaults_and_without_its_secrets(check):
    done = check(
        "admin: {listen: 127.0.0.1:7001, token: hunter2}\n"
        "listeners: [{listen: 127.0.0.1:7000, protocol: raw, upstream: 127.0.0.1:9000}]\n"
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "hunter2" not in done.stdout
    assert yaml.safe_load(done.stdout)["listeners"][0]["timeouts"]["idle"] == "10m"


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_bad_file_gets_every_fault_and_nothing_starts(tmp_path, command):
    (tmp_path / "gw.yaml").write_text(
        "listeners:\n"
        "  - listen: 127.0.0.1:0\n"
        "    protocol: line\n"
        "    messages: echo\n"
        "    timeouts: {idel: 5s, heartbeat: 30}\n"
    )
    done = run_cli(command, "-c", "gw.yaml", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert (
        "gw.yaml:5:16: listeners[0].timeouts.idel: unknown key; did you mean idle?" in done.stderr
    )
    assert "gw.yaml:5:37: listeners[0].timeouts.heartbeat: 30 has no unit; write 30s" in done.stderr
    assert "listening" not in done.stderr


def test_the_shipped_file_and_the_manuals_examples_pass_both_the_parser_and_the_schema(check):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    VALIDATOR.validate(SAMPLE)
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    assert examples
    for text in (ROOT / "server.yaml").read_text(), *examples:
        done = check(text)
        assert done.returncode == 0, done.stderr
        VALIDATOR.validate(yaml.safe_load(text))
        VALIDATOR.validate(yaml.safe_load(done.stdout))


def choices(faults):
    """The words that the parser offers in place of zzzzzzzz."""
    return set(re.split(", | or ", re.search("zzzzzzzz.*; expected (.*)", faults)[1]))


def test_the_schema_has_exactly_the_parsers_keys(check):
    entered = {path[-1] for path, _ in maps(SAMPLE) if path}
    for path, keys in maps(SAMPLE):
        config = changed({(*path, "zzzzzzzz"): 1})
        assert choices(check(config).stderr) == set(keys), path
        assert not VALIDATOR.is_valid(config)
        nested = {key for key, schema in keys.items() if set(keys_of(schema)) - {"hex"}}
        assert nested <= entered


def test_the_schema_has_exactly_the_parsers_words(check):
    compared = 0
    for path, keys in maps(SAMPLE):
        for key, schema in keys.items():
            words = schema.get("anyOf", [{}])[0].get("enum")
            message = words and check(changed({(*path, key): "zzzzzzzz"})).stderr
            if message and "unknown value" in message:
                assert choices(message) == set(words) - {False}, key
                compared += 1
    assert compared >= 12


def test_the_schema_has_the_parsers_defaults(check):
    bare = {"listeners": SAMPLE["listeners"][:1], "log": {}, "events": {}}
    defaults = {
        (*path, key): schema["default"]
        for path, keys in maps(bare)
        for key, schema in keys.items()
        if "default" in schema
    }
    assert len(defaults) >= 30
    assert check(changed(defaults, bare)).stdout == check(bare).stdout != ""


VALUES = [
    "off",
    True,
    -1,
    0,
    1,
    300,
    10**10,
    "0s",
    "1s",
    "1h30m",
    "2MiB",
    "5%",
    "9/m",
    "word",
    [],
]
VALUES += ["10.0.0.0/8", "127.0.0.1:80", "http://127.0.0.1/", "all", "online"]
# Keys whose values are text of the user's choosing, of which a schema can say little.
FREE_TEXT = re.compile(
    r"name|node|token|secret|prefix|handoff$|goodbye|p[io]ng|delimiter|separator|certificate|key"
    r"|ca$|^crl|ciphers|state|alpn|origins|regex|skip|http_paths|send_header|magic|^start|between"
)
# Faults that lie between two keys, or that need arithmetic on a unit.
BEYOND_THE_SCHEMA = re.compile(
    r"has no use|not both|only one of|needs a ping|needs tls|needs protocol|at most 1s|is over 128"
    r"|must be shorter|is also the address|own address|covers all of allow|at least 8MiB"
)


def test_the_schema_and_the_parser_agree_on_values(check):
    places = {}
    for path, keys in maps(SAMPLE):
        for key, schema in keys.items():
            steers_the_rest = key in ("listeners", "routes", "preset", "protocol", "from")
            if not (keys_of(schema) or FREE_TEXT.search(key) or steers_the_rest):
                places.setdefault(within_listener((*path, key)), (*path, key))
    paths = places.values()
    assert len(paths) >= 40
    disagreements = []
    for value in VALUES:
        # All keys at once, since the parser reports each by itself.
        config = changed(dict.fromkeys(paths, value))
        faults = check(config).stderr.splitlines()
        invalid = [tuple(leaf.absolute_path) for leaf in leaves(VALIDATOR.iter_errors(config))]
        for path in paths:
            fault = next((line for line in faults if f" {name_of(path)}: " in line), None)
            if not (fault and BEYOND_THE_SCHEMA.search(fault)):
                if bool(fault) != (path in invalid):
                    disagreements.append((name_of(path), value, fault))
    assert disagreements == []


def leaves(errors):
    for error in errors:
        yield error
        yield from leaves(error.context)


def test_the_manual_names_every_key():
    for path, keys in maps(SAMPLE):
        for key, schema in keys.items():
            name = name_of(within_listener((*path, key)))
            assert f"`{name}`" in MANUAL or keys_of(schema) and f"`{name}." in MANUAL, name
