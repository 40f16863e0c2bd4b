"""Freezes one more store beside this file: ``python -m tests.store.frozen.make NAME``. It never replaces one."""

import io
import json
import logging
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path

from acc_guard import Guard, guard_delivery, self_heal
from acc_guard._cli import main
from tests.cli.tools import Tools
from tests.store.frozen.states import States
from tests.support.agents import Model, Setup

# So few records then reach the top of the pyramid.
SETTINGS = "[memory]\nrule_after = 2\ntheme_after = 2\n"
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


def _settle_fixes(states):
    states.attempt(states.get_weather, {"city": "Zurich"}, {"city": "Zürich"})
    _command("fixes", "approve", states.pattern_of("get_weather").fixes[0].id)
    states.attempt(states.open_ticket, {"subject": "Late"}, {"title": "Late"})
    _command("fixes", "revoke", states.pattern_of("open_ticket").fixes[0].id)
    states.attempt(states.get_stock, {"sku": "A-17"}, {"item": "A-17"})
    states.attempt(states.get_stock_in, {"sku": "A-17"})
    states.search("us")
    states.attempt(states.find_user, {"name": "Ann"}, {"name": "ann"})
    _command("fixes", "approve", states.pattern_of("find_user").fixes[0].id)
    # A new guard, since a running one reads the fixes only now and then.
    states = States(Guard())
    states.ann_has_left = True
    for _ in range(2):
        states.attempt(states.find_user, {"name": "Ann"})


def _settle_rules(states):
    states.attempt(states.push, {"branch": "main"})
    condition = "--block", "--argument", "branch", "--contains", "main"
    _command("rules", "harden", states.pattern_of("push").id, "--text", "Push to a feature branch.", *condition)
    states = States(Guard())
    for branch in ("main", "one", "two", "three"):
        states.attempt(states.push, {"branch": branch})
    states.guard.record("Wrong currency", mitigation="Ask for the currency.")
    _command("rules", "harden", "wrong currency")
    _command("patterns", "resolve", "wrong currency")
    _command("log", "--pattern", "wrong currency")


def fill():
    logging.getLogger("acc_guard").setLevel(logging.ERROR)
    for name, text in _FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    for words in (["import", "."], ["init"]):
        _command(*words)
    guard = Guard()
    _use_tools(guard)
    _settle_fixes(States(guard))
    _settle_rules(States(guard))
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
    _command("memory", "archive", guard.memory.add("The canteen closes at three.").id)
    whys = "--why", "The job ran twice.", "--set-why", "3", "Nobody owns the schedule."
    _command("patterns", "notebook", "edit", "1", *whys)
    entry = _command("patterns", "notebook", "add", "A false alarm")["problem"]
    _command("sync")
    _command("forget", entry["id"])
    _command("audit", "talk.json", "--learn")
    _command("mine", "talk.json")
    _command("mine", "longer.json", "--limit", "1")
    for words in (["memory", "evolve"], ["memory", "profile"], ["sync"], ["brief"], ["status"]):
        _command(*words)
    _command("export", "export.jsonl")


def _copy(file, to, workspace):
    """The store keeps the full path of each notes file, which must tell nothing of who made it."""
    assert not file.with_name("cache.db-wal").exists()
    to.parent.mkdir()
    shutil.copyfile(file, to)
    with closing(sqlite3.connect(to, isolation_level=None)) as database:
        database.execute(
            "UPDATE Cache SET value = replace(value, :path, '/workspace') WHERE instr(value, :path)",
            {"path": str(workspace)},
        )
        database.execute("VACUUM")
    assert workspace.name.encode() not in to.read_bytes()


def freeze(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        workspace = Path(temporary).resolve()
        # In a process of its own, whose end folds each write-ahead log into its file.
        script = "from tests.store.frozen.make import fill; fill()"
        variables = {"HOME": str(workspace), "PYTHONPATH": str(Path(__file__).parents[3])}
        subprocess.run([sys.executable, "-c", script], cwd=workspace, env=variables, check=True)
        for name in ("records/cache.db", "episodes/cache.db"):
            _copy(workspace / ".acc-guard" / name, folder / name, workspace)
        shutil.copyfile(workspace / "export.jsonl", folder / "export.jsonl")


if __name__ == "__main__":
    freeze(Path(__file__).parent / sys.argv[1])
