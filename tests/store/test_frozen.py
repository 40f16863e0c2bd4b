"""Stores that earlier releases wrote open whole. A failure here is mended in the product, never in the store."""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from acc_guard import Blocked, Guard
from tests.cli.conftest import cli  # noqa: F401
from tests.cli.tools import Tools
from tests.store.frozen.make import SETTINGS

FROZEN = sorted(path.parent for path in (Path(__file__).parent / "frozen").glob("*/export.jsonl"))
SCHEMAS = Path(__file__).parents[2] / "schemas"


def records_of(folder):
    return [json.loads(line) for line in (folder / "export.jsonl").read_text("utf-8").splitlines()]


@pytest.fixture(params=[0, 7300], ids=["that day", "20 years on"])
def days(request):
    return request.param


@pytest.fixture(params=FROZEN, ids=lambda folder: folder.name)
def frozen(request, cli, box, days, monkeypatch):  # noqa: F811
    """A copy is the workspace's store, and the clock is set from its making, so that today's date does not matter."""
    store = Path(".acc-guard")
    for folder in (store, store / "records", store / "episodes"):
        folder.mkdir(mode=0o700)
    for file in request.param.glob("*/cache.db"):
        shutil.copyfile(file, store / file.relative_to(request.param))
    made = max(datetime.fromisoformat(each["at"]) for each in records_of(request.param) if each["record"] == "episode")
    box.clock.advance(made - box.clock.now() + timedelta(days=days, minutes=1))
    monkeypatch.setenv("ACC_GUARD_AGENT", "ops")
    Path("acc-guard.toml").write_text(SETTINGS)
    return request.param


@pytest.fixture
def command(cli, frozen):  # noqa: F811
    return cli


def test_every_kind_of_record_is_frozen():
    fields = (json.loads(path.read_text("utf-8")).get("properties", {}) for path in SCHEMAS.glob("*.json"))
    kinds = {each["record"]["const"] for each in fields if "record" in each}
    assert {record["record"] for folder in FROZEN for record in records_of(folder)} == kinds


def test_the_export_is_the_same(frozen, command):
    run = command("export")
    assert (run.out, run.err) == ((frozen / "export.jsonl").read_text("utf-8"), "")


def test_its_export_can_be_imported(frozen, command):
    command.json("import", frozen / "export.jsonl", "--store", "new")
    # A draft in the notebook follows its pattern, which time may have resolved.
    arrived = [each for each in command.records("--store", "new") if not each.get("draft")]
    assert arrived == [each for each in records_of(frozen) if not each.get("draft")]


def test_the_doctor_finds_nothing(frozen, command):
    result = command.json("doctor")
    assert (result["findings"], result["records"]) == ([], len(records_of(frozen)))


def test_a_stored_fix_is_applied(frozen):
    assert Tools(Guard()).read_notes(file_path="plan.txt") == "notes in plan.txt"


def test_a_stored_rule_is_enforced_and_briefed(frozen):
    tools = Tools(Guard())
    with pytest.raises(Blocked, match="Never write to #all"):
        tools.post_message(channel="general", text="Hello #all")
    assert tools.posted == []
    assert "Confirm the zone first." in tools.guard.briefing()


@pytest.mark.parametrize(("query", "words"), [("amounts cents", "never as floats"), ("发票", "发票每月第一天发出")])
def test_the_memory_is_found(frozen, query, words):
    assert words in Guard().memory.search(query)[0].text


def test_a_known_error_counts_under_its_stored_signature(frozen):
    [before] = [
        each for each in records_of(frozen) if (each["record"], each.get("tool")) == ("pattern", "get_invoices")
    ]
    tools = Tools(Guard())
    with pytest.raises(RuntimeError):
        tools.get_invoices()
    patterns = [each for each in tools.guard.patterns() if each.tool == "get_invoices"]
    assert [(each.signature, each.count) for each in patterns] == [(before["signature"], before["count"] + 1)]


def test_the_bookkeeping_still_holds(frozen, command):
    # The third entry was forgotten, and its number is never given again.
    assert command.json("patterns", "notebook", "add", "Late report")["problem"]["number"] == 4
    assert command.json("memory", "add", "Always use sudo for pip install")["repeats"] == 1
    Path("memory").mkdir()
    Path("memory/2026-01-06.md").write_text("The lift is out of order.\n")
    Path("memory/2026-01-07.md").write_text("The door is stuck.\n")
    assert command.json("memory", "watch", "--once")["added"] == 1, "the first note was forgotten"


def test_it_takes_writes_and_upkeep_and_loses_only_what_retention_allows(frozen, command, days):
    Tools(Guard()).work()
    command.json("memory", "add", "Refunds need an invoice number.")
    assert command.json("upkeep")["failed_steps"] == []
    assert command.json("doctor")["findings"] == []
    assert "Refunds" in Guard().memory.search("refunds")[0].text
    left = {(each["record"], each["id"]) for each in command.records()}
    gone = {each.get("kind", each["record"]) for each in records_of(frozen) if (each["record"], each["id"]) not in left}
    assert gone <= ({"healing", "event", "delivery", "trace"} if days else set())
