"""Freezes one more store beside this file: ``python -m tests.store.frozen.make NAME``. It never replaces one."""

import io
import json
import logging
import shutil
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from acc_guard import Guard, guard_delivery, self_heal
from acc_guard._cli import main
from tests.cli.tools import Tools
from tests.support.agents import Model, Setup

# So few records then reach the top of the pyramid.
SETTINGS = "[memory]\nrule_after = 2\ntheme_after = 2\n"
# The store keeps the full path of each notes file, so this one must tell nothing of who made it.
_WORKSPACE = Path("/tmp/workspace")
_TALK = [
    {"role": "user", "content": "Get the orders."},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "get_orders", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "Error: 503 Service Unavailable"},
    {"role": "assistant", "content": "The service is down."},
    {"role": "user", "content": "Thanks."},
]
_FILES = {
    "acc-guard.toml": SETTINGS,
    "IDENTITY.md": "- Name: ops\n",
    "MEMORY.md": "# Memory\n\n## Billing\n\n- Invoices go out on the first working day of the month.\n",
    "memory/2026-01-05.md": "# 2026-01-05\n\n- Decision: amounts are stored in cents, never as floats.\n",
    "memory/acc-state.json": json.dumps(
        {"version": "2.0", "activePatterns": {"stale_report": {"count": 2}}, "stats": {"totalErrorsLogged": 9}}
    ),
    "memory/acc-watcher-watermark.json": json.dumps({"session": None, "line": 0, "timestamp": "2026-01-01T00:00:00Z"}),
    "memory/learned-patterns.json": json.dumps({"patterns": [{"pattern": r"\byou\ skipped\b"}], "version": 1}),
    "memory/error-notebook.md": "### Problem #1: Invoice goes out twice\n\n**Severity:** high\n**Fix:** Look first.\n",
    ".learnings/ERRORS.md": (
        "## [ERR-20260105-001] build_site\n\n**Logged**: 2026-01-05T09:00:00Z\n**Priority**: high\n"
        "**Status**: pending\n\n### Summary\nThe build stops.\n\n### Suggested Fix\nClear the cache.\n"
    ),
    ".learnings/FEATURE_REQUESTS.md": "## [FEAT-20260105-001] csv\n\n### Requested Capability\nExport as CSV.\n",
    "talk.json": json.dumps(_TALK),
    "longer.json": json.dumps(
        [*_TALK, {"role": "assistant", "content": "Welcome."}, {"role": "user", "content": "Ok."}]
    ),
}


def _command(*words):
    with redirect_stdout(io.StringIO()) as printed:
        assert main([*words, "--json"]) == 0, words
    return json.loads(printed.getvalue())


def _use_tools(guard):
    Tools(guard).work()

    @self_heal(guard=guard, effect="read", fallback=lambda currency: "1.08")
    def get_rate(currency: str):
        raise ConnectionRefusedError("Connection refused by rates.example")

    @self_heal(guard=guard, effect="write")
    def pay(invoice: str):
        raise TimeoutError("Read timed out")

    @guard_delivery(guard=guard)
    def send_report(report: bytes):
        return "sent"

    get_rate("EUR")
    with suppress(TimeoutError):
        pay("A-17")
    send_report(b"Sales are up.\n")
    setup = Setup("middleware", guard)
    for reply in ("No, that's wrong. I meant euros.", "Are you sure?"):
        said = ["Total the invoices.", ("assistant", "The total is 40 dollars."), reply]
        setup.invoke(setup.agent(Model(["I see."]), []), {"messages": said}, thread_id=reply)


def fill():
    logging.getLogger("acc_guard").setLevel(logging.ERROR)
    for name, text in _FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    for words in (["import", "."], ["init"]):
        _command(*words)
    guard = Guard()
    _use_tools(guard)
    for _ in range(3):
        guard.record("Wrong time zone", context="Booked the call in UTC", mitigation="Confirm the zone first.")
    _command("rules", "harden", "wrong time zone")
    _command("rules", "add", "Never write to #all.", "--block", "--tool", "post_message", "--contains", "#all")
    _command("patterns", "resolve", "stale_report", "--lesson", "Check the date in the title.")
    _command("event", "deployed", "version=7")
    for note in ("Always use sudo for pip install", "Pin the versions in pip's requirements", "发票每月第一天发出"):
        guard.memory.add(note, tags=["setup"])
    guard.memory.add("Never use sudo for pip install")
    guard.memory.add("Never commit secrets to the repository")
    _command("memory", "evolve")
    Path("MEMORY.md").write_text(_FILES["MEMORY.md"] + "\n## Git\n\n- Don't commit secrets to the git repo\n")
    _command("import", "MEMORY.md")
    _command("forget", guard.memory.add("The lift is out of order.").id)
    entry = _command("patterns", "notebook", "add", "A false alarm")["problem"]
    _command("sync")
    _command("forget", entry["id"])
    _command("audit", "talk.json", "--learn")
    _command("mine", "talk.json")
    _command("mine", "longer.json", "--limit", "1")
    for words in (["memory", "evolve"], ["memory", "profile"], ["sync"], ["brief"], ["status"]):
        _command(*words)
    _command("export", "export.jsonl")


def freeze(folder):
    folder.mkdir()
    _WORKSPACE.mkdir()
    try:
        # In a process of its own, whose end folds each write-ahead log into its file.
        script = "from tests.store.frozen.make import fill; fill()"
        variables = {"HOME": str(_WORKSPACE), "PYTHONPATH": str(Path(__file__).parents[3])}
        subprocess.run([sys.executable, "-c", script], cwd=_WORKSPACE, env=variables, check=True)
        for name in ("records/cache.db", "episodes/cache.db"):
            file = _WORKSPACE / ".acc-guard" / name
            assert not file.with_name("cache.db-wal").exists()
            (folder / name).parent.mkdir()
            shutil.copyfile(file, folder / name)
        shutil.copyfile(_WORKSPACE / "export.jsonl", folder / "export.jsonl")
    finally:
        shutil.rmtree(_WORKSPACE)


if __name__ == "__main__":
    freeze(Path(__file__).parent / sys.argv[1])
