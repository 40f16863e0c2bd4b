import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.integrations.drivers import ROOT
from tests.support.optional import missing

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("pydantic_ai", ["a repeat could do it twice", "Your answer is not backed", "(blocked)", "Payments sent: 1"]),
        ("openai_agents", ["a repeat could do it twice", "Your answer is not backed", "(blocked)", "Payments sent: 1"]),
        ("openai_sdk", ["a repeat could do it twice", "Your answer is not backed", "I could not", "Payments sent: 1"]),
        ("anthropic_sdk", ["could do it twice", "Your answer is not backed", "I could not", "Payments sent: 1"]),
        ("mcp", ["Payments sent: 1\n\n== The same", "a repeat could do it twice"]),
        ("claude_code", ["Lessons", "(auth_or_config)", "The identical call", "Rule: Never force", "CHANGES.md"]),
        ("openclaw", ["The cron check failed", "It may run."]),
    ],
)
def test_an_example_shows_the_guard_at_work(name, lines, tmp_path):
    if name == "openclaw" and not shutil.which("node"):
        pytest.skip("the plugin needs Node")
    if name == "anthropic_sdk" and not find_spec("anthropic"):
        missing('anthropic is not installed: pip install -e ".[test-slow]"')
    example = [sys.executable, ROOT / "examples" / f"in_{name}.py"]
    done = subprocess.run(example, cwd=tmp_path, check=True, capture_output=True, text=True)
    printed = done.stdout
    assert "[acc-guard]" not in done.stderr
    assert [line for line in lines if line not in printed] == []
    assert "Payments sent: 2" not in printed


@pytest.mark.parametrize(
    ("extra", "package"), [("mcp", "mcp"), ("openai-agents", "agents"), ("pydantic-ai", "pydantic_ai")]
)
def test_an_example_names_its_missing_extra(extra, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(SystemExit, match=rf'pip install "\.\[{extra}\]"'):
        runpy.run_path(ROOT / "examples" / f"in_{extra.replace('-', '_')}.py")
