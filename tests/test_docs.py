"""The Python in the docs runs, and so does the example."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agents import Model, call

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


def get_orders() -> str:
    """List the orders."""
    return "3 orders"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch, box):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACC_GUARD_STORE", str(box.store))
    names = {"model": Model([call("get_orders")]), "tools": [get_orders]}
    for block in blocks_of(page):
        exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
            assert anchor in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings}


@pytest.mark.slow
def test_the_killed_agent_pays_once_as_the_readme_shows(tmp_path):
    example = [sys.executable, ROOT / "examples" / "pay_once.py"]
    scratch = {**os.environ, **dict.fromkeys(("TMPDIR", "HOME", "USERPROFILE"), str(tmp_path))}
    printed = subprocess.run(example, cwd=tmp_path, env=scratch, check=True, capture_output=True, text=True)
    assert printed.stdout.endswith("Payments made: 1\n")
    assert not printed.stderr
    assert not list(tmp_path.iterdir())
    shown = re.findall(r"(?ms)^```text\n(.*?)^```", PAGES[0].read_text(encoding="utf-8"))[0]
    for line, expected in zip(printed.stdout.splitlines(), shown.splitlines(), strict=True):
        assert line.startswith(expected.removesuffix(" ..."))
