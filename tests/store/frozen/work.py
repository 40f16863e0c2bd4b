"""Works in the current folder as users do, until the store holds every kind of record and field."""

import io
import json
import logging
from contextlib import redirect_stdout, suppress
from pathlib import Path

from acc_guard import Guard, guard_delivery, self_heal
from acc_guard._cli import main
from tests.cli.tools import Tools
from tests.store.frozen.lessons import Lessons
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
_STATE = {
    "version": "2.0",
    "config": {"resolutionThresholdDays": 20},
    "activePatterns": {"stale_report": {"count": 2}},
    "stats": {"totalErrorsLogged": 9, "totalResolved": 2, "totalRegressions": 1},
}
_OBJECTIONS = [f"Pure codswallop, {rest}." for rest in ("friend", "alas", "honestly", "chief")]
_FILES = {
    "acc-guard.toml": SETTINGS,
    "IDENTITY.md": "- Name: ops\n",
    "MEMORY.md": "# Memory\n\n## Billing\n\n- Invoices go out on the first working day of the month.\n",
    "memory/2026-01-05.md": "# 2026-01-05\n\n- Decision: amounts are stored in cents, never as floats.\n",
    "memory/acc-state.json": json.dumps(_STATE),
    "memory/acc-watcher-watermark.json": json.dumps({"session": None, "line": 0, "timestamp": "2026-01-01T00:00:00Z"}),
    "memory/learned-patterns.json": json.dumps(
        {"patterns": [{"pattern": r"\byou\ skipped\b", "source_text": "Well, you skipped a step."}], "version": 1}
    ),
    "memory/error-notebook.md": (
        "### Problem #1: Invoice goes out twice\n\n**Severity:** high\n**Fix:** Look first.\n\n**Cost:** One refund.\n"
    ),
    ".learnings/ERRORS.md": (
        "## [ERR-20260105-001] build_site\n\n**Logged**: 2026-01-05T09:00:00Z\n**Priority**: high\n"
        "**Status**: pending\n\n### Summary\nThe build stops.\n\n### Suggested Fix\nClear the cache.\n"
    ),
    ".learnings/FEATURE_REQUESTS.md": "## [FEAT-20260105-001] csv\n\n### Requested Capability\nExport as CSV.\n",
    "anima/exp_history.jsonl": json.dumps({"date": "2026-01-05", "dimension": "creation", "action": "share", "exp": 5}),
    "objections.jsonl": "\n".join(
        json.dumps({"role": role, "content": text})
        for said in _OBJECTIONS
        for role, text in (("assistant", "Here are the invoices."), ("user", said))
    ),
    "talk.json": json.dumps(_TALK),
    "longer.json": json.dumps(
        [*_TALK, {"role": "assistant", "content": "Welcome."}, {"role": "user", "content": "Ok."}]
    ),
}


def command(*words):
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
    command("fixes", "approve", states.pattern_of("get_weather").fixes[0].id)
    states.attempt(states.open_ticket, {"subject": "Late"}, {"title": "Late"})
    command("fixes", "revoke", states.pattern_of("open_ticket").fixes[0].id)
    states.attempt(states.get_stock, {"sku": "A-17"}, {"item": "A-17"})
    states.attempt(states.get_stock_in, {"sku": "A-17"})
    states.search("us")
    states.attempt(states.find_user, {"name": "Ann"}, {"name": "ann"})
    command("fixes", "approve", states.pattern_of("find_user").fixes[0].id)
    # A new guard, since a running one reads the fixes only now and then.
    states = States(Guard())
    states.ann_has_left = True
    for _ in range(2):
        states.attempt(states.find_user, {"name": "Ann"})


def _settle_rules(states):
    states.attempt(states.push, {"branch": "main"})
    condition = "--block", "--argument", "branch", "--contains", "main"
    command("rules", "harden", states.pattern_of("push").id, "--text", "Push to a feature branch.", *condition)
    states = States(Guard())
    for branch in ("main", "one", "two", "three"):
        states.attempt(states.push, {"branch": branch})
    states.guard.record("Wrong currency", mitigation="Ask for the currency.")
    command("rules", "harden", "wrong currency")
    command("patterns", "resolve", "wrong currency")
    command("log", "--pattern", "wrong currency")


def _observe():
    guard = Guard(config={"mode": "observe"})
    tools = Tools(guard)

    @self_heal(guard=guard, effect="atomic")
    def send_invoice(invoice: str):
        return "sent"

    with guard.task(scope="alice") as task:
        guard.briefing()
        with suppress(RuntimeError):
            tools.get_orders()
        with suppress(TypeError):
            tools.read_notes(file_path="notes.txt")
        tools.post_message(channel="general", text="Hello #all")
        for _ in range(2):
            send_invoice("A-17")
        task.wrap({}).review("I have written the report to report.pdf.")


def _serve_a_customer(guard):
    with guard.task(scope="alice"):
        guard.record("Wrong address", context="Sent to Quokka Lane", mitigation="Ask for the street.")
        guard.memory.add("Alice lives in Quokka Lane.")
        said = [
            "Total the invoices.",
            ("assistant", "It is 40 dollars."),
            "Please always answer in French. Except in logs.",
        ]
        setup = Setup("middleware", guard)
        setup.invoke(setup.agent(Model(["Oui."]), []), {"messages": said}, thread_id="alice")


def _judge_turns():
    command("mine", "calibrate", "objections.jsonl")
    waiting = [each["id"] for each in command("mine", "review", "--all")["turns"] if each["user_text"] in _OBJECTIONS]
    command("mine", "review", "--accept", *waiting, "--pattern", "wrong month", "--mitigation", "Ask for the month.")
    command("mine", "calibrate", "--sample", "0")
    said = [("assistant", "I have booked Monday."), ("user", "No, that's wrong. I said Tuesday.")]
    Path("booking.json").write_text(json.dumps([{"role": role, "content": text} for role, text in said]))
    opinion = {"is_correction": True, "name": "missed_context", "mitigation": "Read the day back."}
    Guard(model=Model([json.dumps(opinion)])).mine("booking.json")


def fill():
    logging.getLogger("acc_guard").setLevel(logging.ERROR)
    for name, text in _FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    for words in (["import", "."], ["import", "anima"], ["init"]):
        command(*words)
    guard = Guard()
    _use_tools(guard)
    _settle_fixes(States(guard))
    _settle_rules(States(guard))
    for _ in range(3):
        Lessons(guard).learn()
    _serve_a_customer(guard)
    guard.record("Wrong printer", mitigation="Use the one upstairs.")
    for _ in range(3):
        guard.record("Wrong time zone", context="Booked the call in UTC", mitigation="Confirm the zone first.")
    command("rules", "harden", "wrong time zone")
    command("rules", "add", "Never write to #all.", "--block", "--tool", "post_message", "--contains", "#all")
    command("rules", "add", "Ask before a hard reset.", "--warn", "--tool", "*", "--command", "git reset --hard")
    limit = json.dumps({"required": ["cents"], "properties": {"cents": {"minimum": 100_000}}})
    command("rules", "add", "Large payouts need a person.", "--block", "--tool", "pay_out", "--schema", limit)
    _observe()
    command("patterns", "resolve", "stale_report", "--lesson", "Check the date in the title.")
    command("event", "deployed", "version=7")
    for note in ("Always use sudo for pip install", "Pin the versions in pip's requirements", "发票每月第一天发出"):
        guard.memory.add(note, tags=["setup"])
    guard.memory.add("Never use sudo for pip install")
    guard.memory.add("Never commit secrets to the repository")
    guard.memory.add("Never commit secrets to the repository")
    command("memory", "move", guard.memory.add("The plotter stands in the cellar.").id, "project")
    command("memory", "search", "plotter")
    command("memory", "evolve")
    Path("MEMORY.md").write_text(_FILES["MEMORY.md"] + "\n## Git\n\n- Don't commit secrets to the git repo\n")
    command("import", "MEMORY.md")
    command("forget", guard.memory.add("The lift is out of order.").id)
    command("memory", "archive", guard.memory.add("The canteen closes at three.").id)
    whys = "--why", "The job ran twice.", "--set-why", "3", "Nobody owns the schedule."
    command("patterns", "notebook", "edit", "1", *whys)
    command("audit", "talk.json", "--learn")
    _judge_turns()
    command("mine", "talk.json")
    command("mine", "longer.json", "--limit", "1")
    for words in (["memory", "evolve"], ["memory", "profile"], ["sync"], ["brief"], ["status"]):
        command(*words)
    entry = command("patterns", "notebook", "add", "A false alarm")["problem"]
    command("sync")
    command("forget", entry["id"])
