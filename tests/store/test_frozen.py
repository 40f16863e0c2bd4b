"""Stores that earlier releases wrote open whole. A failure here is mended in the product, never in the store."""

import json
import re
import shutil
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from acc_guard import Blocked, Guard, self_heal
from acc_guard._records.call import STATES
from acc_guard._records.codec import kind_of
from acc_guard._schemas import first_problem
from tests.cli.bank import Bank
from tests.cli.conftest import cli  # noqa: F401
from tests.cli.tools import Tools
from tests.store.frozen.lessons import Lessons
from tests.store.frozen.make import freeze
from tests.store.frozen.samples import gaps_in, parts_of, records_of, writes_of
from tests.store.frozen.states import States
from tests.store.frozen.work import SETTINGS
from tests.support.scopes import MARKS

HERE = Path(__file__).parent / "frozen"
FROZEN = sorted(path.parent.name for path in HERE.glob("*/export.jsonl"))
LEDGERS = sorted(path.parent.name for path in HERE.glob("*/writes.json"))
SCOPED = HERE / "scopes-1"
INSTRUCTIONS = HERE / "instructions-1.jsonl"
# The store that would be frozen now passes the same tests, so that freezing it can bring no surprise.
TODAY = pytest.param(None, id="today", marks=pytest.mark.slow)
since_0_2_0 = pytest.mark.parametrize("frozen", [*(name for name in FROZEN if name != "0.1.0"), TODAY], indirect=True)


@pytest.fixture(scope="session")
def todays(tmp_path_factory):
    freeze(folder := tmp_path_factory.mktemp("frozen") / "today")
    return folder


def folder_of(request):
    return HERE / request.param if request.param else request.getfixturevalue("todays")


def open_copy(folder):
    Path(".acc-guard").mkdir(mode=0o700)
    for file in folder.glob("*/cache.db"):
        Path(".acc-guard", file.parent.name).mkdir(mode=0o700)
        shutil.copyfile(file, Path(".acc-guard", file.relative_to(folder)))


def everything(guard):
    return [*guard.patterns(), *guard.patterns(resolved=True)]


@pytest.fixture(params=[0, 7300], ids=["that day", "20 years on"])
def days(request):
    return request.param


@pytest.fixture(params=[*FROZEN, TODAY])
def frozen(request, cli, box, days, monkeypatch):  # noqa: F811
    """A copy is the workspace's store, and the clock is set from its making, so that today's date does not matter."""
    open_copy(folder := folder_of(request))
    made = max(datetime.fromisoformat(each["at"]) for each in records_of(folder) if each["record"] == "episode")
    box.clock.advance(made - box.clock.now() + timedelta(days=days, minutes=1))
    monkeypatch.setenv("ACC_GUARD_AGENT", "ops")
    Path("acc-guard.toml").write_text(SETTINGS)
    return folder


@pytest.fixture
def command(cli, frozen):  # noqa: F811
    return cli


@pytest.mark.slow
def test_a_store_that_is_frozen_now_has_a_sample_of_everything(todays):
    assert gaps_in(todays) == []


def test_every_stored_field_is_still_known(frozen):
    # Mining keeps its tally of a pattern among the fields that the record itself does not know.
    assert {name for part in parts_of(records_of(frozen)) for name in part.extra} <= {"tally"}


@since_0_2_0
def test_a_scope_keeps_its_own_words(frozen, command):
    for words in (["brief"], ["memory", "list"], ["patterns", "--all"]):
        for scope in ("owner", "bob"):
            assert not re.search("Quokka|French", command(*words, "--scope", scope, "--json").out)
    assert "always answer in French" in command("brief", "--scope", "alice").out
    with Guard().task(scope="alice"):
        assert Guard().memory.search("Quokka")[0].text == "Alice lives in Quokka Lane."


@since_0_2_0
def test_every_kind_of_change_is_still_offered_or_applied(frozen, command):
    fixes = {str(fix): fix.status for pattern in everything(Guard()) for fix in pattern.fixes}
    hints = "`python` fails here: use `python3`", "use `price` in place of `price_cents`", "leave out `colour`"
    assert {fixes[each] for each in (*hints, "call `open_book` first", "give `table` in `where`")} == {"hint"}
    assert (fixes["narrow the arguments"], Lessons(Guard()).get_page("7")) == ("applied", 7)


@since_0_2_0
def test_rules_on_commands_and_schemas_still_apply(frozen, warnings):
    @self_heal(guard=(guard := Guard()))
    def pay_out(cents: int):
        return cents

    assert pay_out(500) == 500
    with pytest.raises(Blocked, match="Large payouts"):
        pay_out(500_000)
    with guard.task() as task:
        reply = task.wrap({"bash": lambda command: "ok"})("bash", {"command": "git reset -q --hard"})
    assert "Ask before a hard reset." in reply.text


@since_0_2_0
def test_what_the_guard_would_have_done_is_still_counted(frozen, command):
    acts = Counter(each["outcome"] for each in records_of(frozen) if each.get("text") == "would_act")
    assert command.json("status")["would_have"]["by_act"] == acts


@since_0_2_0
def test_conflicts_rooms_and_cues_are_kept(frozen, command):
    [conflict] = command.json("memory", "conflicts")["conflicts"]
    assert (conflict["older"]["text"][:6], conflict["newer"]["text"][:5]) == ("Always", "Never")
    assert "The plotter stands in the cellar." in command("memory", "palace", "project", "--json").out
    said = [("assistant", "Here is the plan."), ("user", "Pure codswallop, my dear.")]
    Path("new.json").write_text(json.dumps([{"role": role, "content": text} for role, text in said]))
    assert Guard().mine("new.json").corrections == 1


def test_a_store_with_scopes_opens_whole_and_keeps_them_apart(cli, box):  # noqa: F811
    shutil.copytree(SCOPED, ".acc-guard", ignore=shutil.ignore_patterns("*.jsonl"))
    for path in (Path(".acc-guard"), *Path(".acc-guard").iterdir()):
        path.chmod(0o700)
    assert cli("export").out == (SCOPED / "records.jsonl").read_text("utf-8")
    made = max(datetime.fromisoformat(each["at"]) for each in cli.records() if "at" in each)
    box.clock.advance(made - box.clock.now() + timedelta(minutes=1))
    assert cli.json("doctor")["findings"] == []
    for scope, mark in MARKS.items():
        seen = cli("brief", "--scope", scope).out + cli("fixes", "--scope", scope, "--json").out
        assert {each for each in MARKS.values() if each in seen} == {mark}


def test_stored_instructions_are_read_whole(cli):  # noqa: F811
    cli.json("import", INSTRUCTIONS)
    assert cli("export").out == INSTRUCTIONS.read_text("utf-8")
    owners, alices = cli("brief").out, cli("brief", "--scope", "alice").out
    assert ("pnpm" in owners, "Friday" in owners, "French" in owners, "French" in alices) == (True, True, False, True)


def test_the_export_is_the_same(frozen, command):
    run = command("export")
    assert ([json.loads(line) for line in run.out.splitlines()], run.err) == (records_of(frozen), "")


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


def test_an_approved_change_of_value_is_applied(frozen):
    assert States(Guard()).get_weather("Zurich") == "Zürich"


@pytest.mark.parametrize(
    ("tool", "call", "status", "losses"),
    [("open_ticket", {"subject": "ann"}, "revoked", 0), ("find_user", {"name": "Ann"}, "suspended", 2)],
)
def test_a_stopped_fix_is_not_applied_until_it_is_approved(frozen, command, tool, call, status, losses):
    [fix] = command.json("fixes", "--tool", tool)["fixes"]
    assert (fix["status"], fix["wins"], fix["losses"]) == (status, 1, losses)
    with pytest.raises((TypeError, ValueError)):
        getattr(States(Guard()), tool)(**call)
    command.json("fixes", "approve", fix["id"])
    assert getattr(States(Guard()), tool)(**call) == "ann"


def test_a_lapsed_fix_is_neither_applied_nor_approved(frozen, command):
    [fix] = command.json("fixes", "--tool", "get_stock")["fixes"]
    command("fixes", "approve", fix["id"]).refused("has lapsed")
    with pytest.raises(TypeError):
        States(Guard()).get_stock_in(sku="A-17")


def test_a_declared_fix_keeps_its_tally_and_needs_its_code(frozen, command):
    states = States(Guard())
    with pytest.raises(ValueError, match="not supported"):
        states.search_without_the_fix("us")
    assert states.search("us") == "eu"
    [fix] = states.pattern_of("search").fixes
    assert (fix.status, fix.when, fix.wins) == ("applied", "region is not supported", 2)


def test_a_verified_rule_still_blocks_and_counts_on(frozen):
    states = States(Guard())
    with pytest.raises(Blocked, match="feature branch"):
        states.push("main")
    assert states.push("four") == "four"
    [rule] = next(each for each in everything(states.guard) if each.tool == "push").rules
    assert (rule.status, rule.passes, rule.blocked) == ("verified", 3, 2)


def test_a_regression_stays_critical_and_its_rule_flagged(frozen):
    [pattern] = [each for each in everything(Guard()) if each.signature == "wrong_currency"]
    assert (pattern.count, pattern.regressions, pattern.severity) == (2, 1, "critical")
    assert (pattern.failed_lesson, pattern.rules[0].status) == ("Ask for the currency.", "flagged")


def test_an_archived_note_is_found_only_once_it_is_restored(frozen, command):
    assert Guard().memory.search("canteen") == []
    command.json("memory", "restore", "--all")
    assert Guard().memory.search("canteen")[0].text == "The canteen closes at three."


def test_a_problem_keeps_its_whys_in_their_places(frozen, command):
    whys = command.json("patterns", "notebook", "edit", "1", "--set-why", "2", "Two hosts have it.")["problem"]["whys"]
    assert whys[:3] == ["The job ran twice.", "Two hosts have it.", "Nobody owns the schedule."]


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
    # One entry was forgotten, and its number is never given again.
    kept = sum(each["record"] == "problem" for each in records_of(frozen))
    assert command.json("patterns", "notebook", "add", "Late report")["problem"]["number"] == kept + 2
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
    # An unscoped conversation's data expires as a whole.
    lasting = [each for each in records_of(frozen) if not (days and each.get("scope", "").startswith("~"))]
    gone = {each.get("kind", kind_of(each)) for each in lasting if (each["record"], each["id"]) not in left}
    assert gone <= ({"healing", "event", "delivery", "trace"} if days else set())


def test_it_gains_a_ledger_that_holds_and_settles_a_write(frozen, command):
    bank = Bank(Guard())
    id_ = bank.lose("A-17")
    assert not Bank(Guard()).runs("A-17")
    command.json("writes", "settle", id_, "--not-happened")
    assert (bank.runs("A-17"), command.json("doctor")["findings"]) == (True, [])


@pytest.fixture(params=[*LEDGERS, TODAY])
def ledger(request, cli, box):  # noqa: F811
    """A copy is the workspace's ledger, a minute after its last write. Returns what was listed then."""
    open_copy(folder := folder_of(request))
    made = max(datetime.fromisoformat(write["at"]) for write in writes_of(folder))
    box.clock.advance(made - box.clock.now() + timedelta(minutes=1))
    return json.loads((folder / "writes.json").read_text("utf-8"))["writes"]


def test_a_frozen_ledger_has_every_state_and_is_read_whole(ledger):
    writes = writes_of(Path(".acc-guard").resolve())
    assert {(write["state"], first_problem("write", write)) for write in writes} == {(state, None) for state in STATES}
    assert [(write.to_json(), write.extra) for write in parts_of(writes)] == [(write, {}) for write in writes]


def test_a_frozen_ledger_lists_the_same_and_is_sound(ledger, cli):  # noqa: F811
    assert (cli.json("writes")["writes"], cli.json("doctor")["findings"]) == (ledger, [])


def test_a_frozen_ledger_still_knows_each_repeat(ledger):
    bank = Bank(Guard())
    assert bank.send("keyed", tool=bank.pay, thread="another") == "receipt 2"
    assert [order for order in ("held", "running", "settled", "rejected") if bank.runs(order)] == ["rejected"]
    assert bank.sent == ["rejected"]


def test_only_the_unknown_writes_of_a_frozen_ledger_outlast_the_years(ledger, cli, box):  # noqa: F811
    box.clock.advance(timedelta(days=7300))
    cli.json("upkeep")
    assert cli.json("writes")["writes"] == [write for write in ledger if write["state"] == "unknown"]
