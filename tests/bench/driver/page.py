"""Rewrites the generated parts of the performance page."""

import os
import platform
import re
import subprocess
from datetime import date
from pathlib import Path

from .chart import chart
from .results import Line, Results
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
    """Empty unless there are results for all that the part shows."""
    if names == ["machine"]:
        return results["machine"]
    if names[0] in results["programs"]:
        return results["programs"][names[0]]
    if not results["rows"].keys() >= set(names):
        return ""
    return table({name: results["rows"][name] for name in names})


def rewrite(results: Results, page: Path) -> None:
    """Leaves a part as it is, and the chart with it, if one of its rows has not been measured."""
    charted: list[Line] = []

    def replace(match: re.Match[str]) -> str:
        names = match[2].split()
        if not (part := _part(results, names)):
            print(f"Left as it is, for lack of results: {match[2]}")
            return match[0]
        lines = [line for name in names for line in results["rows"].get(name, [])]
        charted.extend(line for line in lines if line["charted"])
        return f"{match[1]}\n{part}\n\n{match[3]}"

    page.write_text(_PART.sub(replace, page.read_text()))
    if charted:
        page.with_suffix(".svg").write_text(chart(charted))
