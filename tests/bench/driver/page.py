"""Rewrites the generated parts of the performance page."""

import os
import platform
import re
import subprocess
from datetime import date
from pathlib import Path

from .chart import chart
from .results import Results
from .tables import table

# A generated part names the rows that it shows: <!-- bench: reap idle --> ... <!-- end -->
_PART = re.compile(r"(<!-- bench: ([^>]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    query = ["dpkg-query", "-W", "-f", "${Package} ${source:Upstream-Version}\n"]
    packages = ["haproxy", "mosquitto", "nginx", "openssl"]
    versions = subprocess.check_output(query + packages, text=True).splitlines()
    congestion = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    return (
        f"Measured on {date.today()}: {model[1] if model else platform.machine()},"
        f" {os.cpu_count()} cores, Linux {platform.release().split('-')[0]} with TCP {congestion},"
        f" {platform.freedesktop_os_release()['PRETTY_NAME']}; {', '.join(versions)}."
    )


def _part(results: Results, names: list[str]) -> str:
    if names == ["machine"]:
        return results["machine"]
    if names[0] in results["programs"]:
        return results["programs"][names[0]]
    rows = {name: results["rows"][name] for name in names if name in results["rows"]}
    return table(rows) if rows else "Not measured."


def rewrite(results: Results, page: Path) -> None:
    def replace(match: re.Match[str]) -> str:
        return f"{match[1]}\n{_part(results, match[2].split())}\n\n{match[3]}"

    text = page.read_text()
    page.write_text(_PART.sub(replace, text))
    shown = [name for part in _PART.finditer(text) for name in part[2].split()]
    charted = [line for name in shown for line in results["rows"].get(name, []) if line["charted"]]
    page.with_suffix(".svg").write_text(chart(charted))
