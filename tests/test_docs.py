"""The Python in the docs runs, and so does the example."""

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
def test_the_second_process_makes_fewer_mistakes(tmp_path):
    example = [sys.executable, ROOT / "examples" / "heal_twice.py"]
    printed = subprocess.run(example, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    first, second = printed.split("Run 2")
    assert "escalated  read_notes" in first
    assert "healed     read_notes" in second
    [shown] = re.findall(r"(?ms)^```text\n(.*?)^```", PAGES[0].read_text(encoding="utf-8"))
    for line in shown.splitlines():
        assert line.removesuffix(" ...") in printed
