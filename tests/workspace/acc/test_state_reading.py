import json
from datetime import UTC, datetime, timedelta

import pytest

from acc_guard._memory.imports import ImportBatch
from acc_guard._records.errors import InputError
from acc_guard._workspace import state_reader
from tests.workspace.acc.states import DOCUMENTED, KEY, LEGACY, SCRIPTED


def active(**entries):
    return {"activePatterns": entries}


def test_the_documented_spelling_keeps_its_total(workspace):
    workspace.take(DOCUMENTED)
    unit, late = workspace.patterns["wrong_unit"], workspace.patterns["late_reply"]
    assert (unit.severity, unit.count, unit.resolved_at, unit.lesson) == ("critical", 3, None, "Ask for the unit")
    assert (late.resolved_at, late.lesson) == (datetime(2025, 5, 5, tzinfo=UTC), None)
    assert late.last_seen == datetime(2025, 4, 1, tzinfo=UTC)
    assert workspace.totals == (11, 1, 0)


def test_the_scripts_spelling(workspace):
    assert workspace.take(SCRIPTED).skipped == []
    rate, inbox = workspace.patterns["old_rate"], workspace.patterns["goal_failed_sort_the_inbox"]
    assert (rate.severity, rate.count, rate.regressions, rate.failed_lesson) == ("critical", 2, 1, "Trust no cache")
    assert (inbox.lesson, inbox.carried) == (None, {"owner": "ops"})
    assert inbox.contexts == ("Ran `cat <file> | sort`\n  and lost the header",)
    assert workspace.patterns["force_push"].lesson == "Use a lease"
    assert workspace.totals == (7, 5, 1)


def test_older_spellings_and_the_files_thresholds(workspace, box):
    workspace.take(LEGACY)
    lessons = {name: pattern.lesson for name, pattern in workspace.patterns.items() if pattern.resolved_at}
    assert lessons == {
        "learned": "Name the account",
        "flat": "Quote the path",
        "fork": "Wait first",
        "bare": "Read it twice",
    }
    assert (workspace.patterns["no_zone"].severity, workspace.patterns["undated"].severity) == ("warning", "normal")
    assert workspace.patterns["no_zone"].last_seen == datetime(2025, 1, 5, 10, tzinfo=UTC)
    assert box.clock.now() - workspace.patterns["undated"].last_seen < timedelta(seconds=1)
    box.clock.advance(timedelta(days=11))
    assert workspace.patterns["no_zone"].resolved_at


@pytest.mark.parametrize("document", [DOCUMENTED, SCRIPTED, LEGACY])
@pytest.mark.parametrize("origin", ["a file", "a copy of it"])
def test_a_second_import_changes_nothing(workspace, box, document, origin):
    workspace.take(document)
    before = workspace.records()
    box.clock.advance(timedelta(days=2))
    assert {outcome for outcome, _ in workspace.take(document, origin=origin).outcomes} == {"unchanged"}
    assert workspace.records() == before


@pytest.mark.parametrize(("given", "count"), [("4", 4), (4.0, 4), (" 1200 ", 1200), (None, 1), (0, 1)])
def test_a_count_as_people_type_it(workspace, given, count):
    assert workspace.take(active(slip={"count": given})).skipped == []
    assert workspace.patterns["slip"].count == count


@pytest.mark.parametrize("field", ["count", "lastSeen", "severity", "regression"])
@pytest.mark.parametrize("given", ["many", -3, 2.5, [1, 2], {"a": 1}, 10**400, float("nan")], ids=range(7))
def test_an_unusable_value_is_reported_and_the_pattern_kept(workspace, field, given):
    [skip] = workspace.take(active(slip={field: given, "mitigation": "Slow down"})).skipped
    assert skip.place == f'activePatterns."slip".{field}'
    assert (workspace.patterns["slip"].count, workspace.patterns["slip"].lesson) == (1, "Slow down")


def test_a_doubtful_date_is_reported_and_never_becomes_today(workspace):
    receipt = workspace.take(active(a={"lastSeen": "last week"}, b={"lastSeen": "05/01/2025"}))
    assert [skip.place for skip in receipt.skipped] == ['activePatterns."a".lastSeen', 'activePatterns."b".lastSeen']
    assert [(p.last_seen.year, p.resolved_at) for p in map(workspace.patterns.get, "ab")] == [
        (1970, None),
        (2025, None),
    ]


@pytest.mark.parametrize("time", [1750000000, 1750000000000])
def test_a_time_may_be_counted_since_1970(workspace, time):
    assert workspace.take(active(a={"lastSeen": time})).skipped == []
    assert workspace.patterns["a"].last_seen.date().isoformat() == "2025-06-15"


def test_other_shapes_are_read_or_reported(workspace):
    receipt = workspace.take(active(a=3, c={"context": ["one", 2], "severity": "HIGH"}) | {"resolved": []})
    assert (workspace.patterns["c"].contexts, workspace.patterns["c"].severity) == (("one\n2",), "critical")
    assert [skip.place for skip in receipt.skipped] == ['activePatterns."a"']


def test_entries_that_are_no_patterns_are_reported_and_still_counted(workspace):
    receipt = workspace.take(active(**{"???": {"count": 2}, "gone": None}) | {"stats": {"totalErrorsLogged": 3}})
    assert (len(receipt.skipped), workspace.patterns, workspace.totals) == (2, {}, (3, 0, 0))


def test_spellings_of_one_name_add_up(workspace):
    older = {"count": 2, "lastSeen": "2025-01-01", "context": "curt", "mitigation": "Be warm"}
    workspace.take(active(**{"Tone mismatch": older, "tone_mismatch": {"lastSeen": "2025-02-01", "context": "chatty"}}))
    [tone] = workspace.patterns.values()
    assert (tone.count, tone.severity, tone.contexts, tone.lesson) == (3, "critical", ("curt", "chatty"), "Be warm")
    assert (tone.first_seen.month, tone.last_seen.month) == (1, 2)


@pytest.mark.parametrize(
    ("name", "entry", "expected"),
    [
        ("Slip", {"count": 1, "lastSeen": "2025-04-01"}, (3, 1, False)),
        ("slip", {"count": 1, "lastSeen": "2025-04-01"}, (3, 1, False)),
        ("slip", {"count": 3, "firstSeen": "2025-01-01", "lastSeen": "2025-04-01"}, (3, 1, False)),
        ("slip", {"count": 2, "lastSeen": "2025-01-20"}, (2, 0, True)),
        ("Slip", {"count": 1, "lastSeen": "2025-02-25"}, (3, 0, False)),
        ("slip", {"count": 2}, (2, 0, False)),
    ],
)
def test_a_name_that_is_both_active_and_resolved(workspace, name, entry, expected):
    old = {"count": 2, "lastSeen": "2025-01-20", "resolvedOn": "2025-03-01", "lessonLearned": "Check"}
    workspace.take({"activePatterns": {name: entry}, "resolved": {"slip": old}})
    [slip] = workspace.patterns.values()
    assert (slip.count, slip.regressions, bool(slip.resolved_at)) == expected
    assert slip.lesson == "Check"


def test_no_secret_is_stored(workspace):
    entry = {"context": f"sent {KEY}", "password": "hunter2-x", "lesson": {"note": KEY}, "count": KEY}
    of_tool = {"tool": KEY, "signature": KEY}
    receipt = workspace.take(active(**{f"leaked {KEY}": entry, "other": of_tool}) | {"api_key": "hunter2-y"})
    workspace.write()
    stored = (json.dumps(workspace.records()) + str(receipt) + workspace.state.read_text()).lower()
    assert len(workspace.patterns) == 2
    assert KEY[3:].lower() not in stored
    assert "hunter2" not in stored


def read(text):
    state_reader.read(text, "the.file", ImportBatch(origin="", agent="main", now=datetime.now(UTC)))


def test_a_file_that_is_cut_anywhere_is_refused():
    text = json.dumps(SCRIPTED, indent=2)
    for end in range(text.index("lastUpdated"), len(text)):
        assert state_reader.recognises(text[:end])
        with pytest.raises(InputError, match=r"^the\.file: line \d+: the file is cut off$"):
            read(text[:end])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"activePatterns": {\n"a": {},\n,}}', "line 3: not JSON"),
        ('{"activePatterns": {"a": {}, "a": {}}}', '"a" is given twice'),
        ('{"activePatterns": [{"name": "a"}]}', "activePatterns: must be an object"),
        ('{"activePatterns": "none"}', "activePatterns: must be an object"),
        ('{"activePatterns": {}, "version": "3.0"}', "version 3.0 is newer"),
        ('{"activePatterns": ' + "[" * 100_000, "nested more than"),
        ('{"conflict_detected": true}', "not a state file"),
    ],
    ids=range(7),
)
def test_a_broken_file_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        '{"patterns": [], "version": 1}',
        '{"ts": "2025-01-01", "type": "acc", "event": "x", "resolved": {}}\n',
        '{"record": "totals", "carried": {"activePatterns": {}}}\n',
        '# Notes\n"activePatterns": {}',
    ],
)
def test_other_files_are_not_taken_for_one(text):
    assert not state_reader.recognises(text)
