"""The benchmark rewrites only those parts of the performance page that it has results for."""

import importlib
import shutil

from harness import ROOT


def test_tables_and_the_chart_without_results_stay(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/bench")
    page, chart = tmp_path / "performance.md", tmp_path / "performance.svg"
    for file in page, chart:
        shutil.copy(ROOT / "docs" / file.name, file)
    before, drawn = page.read_text(), chart.read_text()
    line = {
        "title": "A new figure",
        "unit": "ms",
        "values": {"idlegate": 1.0},
        "ratio": None,
        "target": "",
        "met": None,
    }
    # `heartbeat` is one of several rows in its table.
    rows = {"flood": [{**line, "charted": False}], "heartbeat": [{**line, "charted": True}]}
    results = {"machine": "", "rows": rows, "programs": {}}

    importlib.import_module("driver.page").rewrite(results, page)

    head, rest = before.split("<!-- bench: flood -->")
    tail = rest.split("<!-- end -->", 1)[1]
    after = page.read_text()
    assert after.startswith(head) and after.endswith(tail) and after.count("A new figure") == 1
    assert chart.read_text() == drawn
