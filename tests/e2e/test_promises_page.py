"""The page of promises stays true when tests are renamed or removed."""

import re

from harness import ROOT


def test_every_test_that_the_page_names_exists():
    named = set(re.findall(r"\btest_\w+", (ROOT / "docs" / "promises.md").read_text()))
    sources = "".join(path.read_text() for path in (ROOT / "tests" / "e2e").glob("test_*.py"))
    assert named
    assert named - set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE)) == set()
