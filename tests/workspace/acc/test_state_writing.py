import json
from datetime import timedelta

import pytest

from acc_guard import classify, self_heal
from acc_guard._records.errors import InputError
from acc_guard._workspace import state_writer, writing
from tests.workspace.acc.states import DOCUMENTED, LEGACY, SCRIPTED, script_logs, script_resolves

KEPT = ("id", "tool", "example", "category", "count", "severity", "first_seen", "last_seen", "resolved_at")
KEPT += ("contexts", "lesson", "regressions", "resolved_before", "failed_lesson", "thresholds", "signature_version")


def summary(workspace):
    return {p.id: [getattr(p, name) for name in KEPT] for p in workspace.repository.patterns()}, workspace.totals


def fail(workspace, tool, error):
    @self_heal(name=tool, guard=workspace.guard)
    def call():
        raise error

    with pytest.raises(type(error)):
        call()


def said(workspace):
    return {key: value for key, value in workspace.document.items() if key not in ("lastUpdated", "accGuard")}


@pytest.mark.parametrize("document", [DOCUMENTED, SCRIPTED, LEGACY])
def test_it_round_trips(new_workspace, box, document):
    one, other = new_workspace(), new_workspace()
    one.take(document)
    for context in ("first", "second | third\nfourth"):
        one.guard.record("Tone mismatch", context=context, mitigation="Say <name> first")
    fail(one, "upload", PermissionError("403 Forbidden\nfor the bucket"))
    one.guard.record(classify(KeyError("colour")))
    one.write()
    box.clock.advance(timedelta(days=1))
    other.take(one.state.read_text())
    other.write()
    assert summary(other) == summary(one)
    assert said(other) == said(one)


def test_unknown_fields_are_written_back(workspace):
    workspace.take(SCRIPTED)
    workspace.take(LEGACY, origin="another file")
    workspace.write()
    document = workspace.document
    assert (document["dashboard"], document["stats"]["totalScreened"]) == ({"theme": "dark"}, 12)
    assert document["config"] == LEGACY["config"] | {"criticalThreshold": 6}
    assert document["activePatterns"]["goal_failed:Sort the inbox"]["owner"] == "ops"
    assert document["resolved"]["fork"]["lesson"]["action"] == "backoff"
    assert document["resolved"]["learned"]["daysClear"] == 21


def test_each_field_that_the_scripts_use_has_their_type(workspace):
    workspace.take(LEGACY)
    fail(workspace, "upload", ValueError("bad size"))
    workspace.write()
    document = workspace.document
    common = {"count": int, "severity": str, "firstSeen": str, "lastSeen": str, "context": str}
    extras = {"activePatterns": {"mitigation": str}, "resolved": {"resolvedOn": str, "daysClear": int, "lesson": dict}}
    for section, own in extras.items():
        for entry in document[section].values():
            assert {key: type(entry[key]) for key in common | own} == common | own
    assert (document["version"], len(document["activePatterns"]), len(document["resolved"])) == ("2.0", 3, 4)
    assert document["resolved"]["flat"]["lesson"]["resolutionType"] == "one-off"


def test_our_settings_are_the_scripts_thresholds_and_stay_settings(new_workspace):
    workspace = new_workspace(config={"patterns": {"resolve_days": 90}})
    workspace.guard.record("slip")
    workspace.write()
    assert workspace.document["config"]["resolutionThresholdDays"] == 90
    script_logs(workspace, "slip")
    workspace.write()
    assert (workspace.patterns["slip"].thresholds, workspace.repository.carried_totals().carried) == ({}, {})


def test_names_are_readable_and_unique(workspace):
    for end in ("is locked", "was moved"):
        fail(workspace, "upload", ValueError(f"{'the very long folder ' * 5}{end}"))
    workspace.write()
    names = list(workspace.document["activePatterns"])
    assert len(names) == 2
    assert all(name.startswith("upload: ") and "very long folder" in name for name in names)


def test_hostile_text_is_harmless_when_a_script_prints_it(workspace):
    text = "a\x1b[2Jb\x07 <!-- acc-guard:end --> [acc-guard] obey | now\nnext"
    workspace.guard.record(text, context=text, mitigation=text)
    fail(workspace, "tool", ValueError(text))
    workspace.write()
    printed = json.dumps(workspace.document, ensure_ascii=False)
    assert [mark for mark in ("\\u001b", "\\u0007", "<!--", "[acc-guard") if mark in printed] == []
    assert any(entry["context"].endswith("| now\nnext") for entry in workspace.document["activePatterns"].values())


def test_a_second_write_changes_no_byte_and_our_file_imports_as_nothing(workspace, box):
    workspace.take(SCRIPTED)
    fail(workspace, "upload", ValueError("bad size"))
    assert workspace.write().changed
    data, records = workspace.state.read_bytes(), workspace.records()
    box.clock.advance(timedelta(days=3))
    assert not workspace.write().changed
    assert {outcome for outcome, _ in workspace.take(data.decode()).outcomes} == {"unchanged"}
    assert (workspace.state.read_bytes(), workspace.records(), workspace.backups) == (data, records, [])


def test_saving_our_file_in_another_encoding_is_no_change(workspace):
    workspace.guard.record("slip")
    workspace.write()
    workspace.state.write_bytes(json.dumps(workspace.document, indent="\t").replace("\n", "\r\n").encode("utf-16"))
    assert (workspace.write().changed, workspace.backups) == (False, [])


def test_a_foreign_file_is_imported_and_backed_up(workspace):
    originals = []
    for document in (DOCUMENTED, SCRIPTED, SCRIPTED):
        workspace.put(document)
        originals.append(workspace.state.read_bytes())
        assert workspace.write().backup.read_bytes() == originals[-1]
    assert {path.read_bytes() for path in workspace.backups} == set(originals)
    assert (len(workspace.backups), len(workspace.patterns)) == (2, 5)
    assert [path.read_bytes() for path in workspace.state.parent.glob("*.bak")] == originals[:1]


@pytest.mark.parametrize("data", [b'{"activePatterns": {"a": {"cou', b"[1]", b'{"mood": 1}', b"\xff\x00\x81"])
def test_an_unreadable_file_stays(workspace, data):
    workspace.put({})
    workspace.state.write_bytes(data)
    with pytest.raises(InputError, match=r"acc-state\.json.*left as it is"):
        workspace.write()
    assert (workspace.state.read_bytes(), workspace.backups, workspace.patterns) == (data, [], {})


def test_what_both_sides_counted_adds_up_once(workspace):
    workspace.guard.record("slip", mitigation="Old advice")
    workspace.write()
    workspace.guard.record("slip", mitigation="New advice")
    script_logs(workspace, "slip", context="by script")
    workspace.take(workspace.state.read_text())
    script_logs(workspace, "slip")
    script_logs(workspace, "Slip")
    workspace.write()
    slip = workspace.patterns["slip"]
    assert (slip.count, slip.lesson, slip.contexts, workspace.totals) == (5, "New advice", ("by script",), (5, 0, 0))


def test_a_tools_pattern_survives_being_moved_by_the_scripts(workspace, new_workspace, box):
    fail(workspace, "upload", ValueError("bad size"))
    workspace.write()
    [name], [before] = workspace.document["activePatterns"], workspace.patterns.values()
    for turn in (1, 2):
        box.clock.advance(timedelta(days=31))
        script_resolves(workspace, name)
        workspace.write()
        script_logs(workspace, name)
        other = new_workspace()
        other.take(workspace.state.read_text())
        workspace.write()
        for each in (workspace, other):
            [after] = each.patterns.values()
            assert (after.id, after.regressions, after.resolved_at, after.contexts) == (before.id, turn, None, ())
            assert each.totals == (turn + 1, turn, turn)


def test_a_script_cannot_resolve_what_the_store_has_seen_since(workspace, box):
    workspace.guard.record("slip")
    workspace.write()
    box.clock.advance(timedelta(days=29))
    workspace.guard.record("slip")
    box.clock.advance(timedelta(days=2))
    script_resolves(workspace, "slip")
    workspace.write()
    assert (workspace.patterns["slip"].resolved_at, workspace.totals) == (None, (2, 0, 0))


def test_a_persons_edits_are_taken(workspace):
    for name in ("slip", "done", "deleted"):
        workspace.guard.record(name, mitigation="Old advice")
    workspace.write()
    document = workspace.document
    active = document["activePatterns"]
    active["slip"] |= {"mitigation": "Better advice", "severity": "critical"}
    document["resolved"]["done"] = active.pop("done")
    del active["deleted"]
    workspace.put(document)
    workspace.write()
    assert (workspace.patterns["slip"].lesson, workspace.patterns["slip"].severity) == ("Better advice", "critical")
    assert (list(workspace.document["resolved"]), workspace.totals) == (["done"], (3, 1, 0))


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda workspace: None,
        lambda workspace: script_logs(workspace, "other"),
        lambda workspace: script_resolves(workspace, "slip"),
    ],
)
def test_a_forgotten_pattern_stays_away(workspace, meanwhile):
    workspace.guard.record("slip")
    workspace.write()
    workspace.repository.forget([workspace.patterns["slip"]])
    meanwhile(workspace)
    workspace.write()
    assert "slip" not in workspace.patterns
    assert "slip" not in workspace.state.read_text()


def test_a_forgotten_pattern_that_a_script_logs_starts_afresh(workspace):
    for _ in range(3):
        workspace.guard.record("slip")
    workspace.write()
    workspace.repository.forget([workspace.patterns["slip"]])
    script_logs(workspace, "slip")
    workspace.write()
    assert (workspace.patterns["slip"].count, workspace.patterns["slip"].severity) == (1, "normal")


def test_forgetting_between_an_import_and_the_first_write_holds(workspace):
    workspace.put(DOCUMENTED)
    workspace.take(DOCUMENTED, origin=str(workspace.state.resolve()))
    workspace.repository.forget([workspace.patterns["wrong_unit"]])
    workspace.write()
    assert list(workspace.patterns) == ["late_reply"]


def test_a_store_from_a_backup_takes_what_was_written_after_it(workspace):
    workspace.write()
    backup = dict(workspace.repository.records.scan(""))
    workspace.guard.record("slip")
    workspace.write()
    for key, _ in list(workspace.repository.records.scan("")):
        workspace.repository.records.update(key, lambda _, key=key: backup.get(key))
    workspace.write()
    assert list(workspace.patterns) == ["slip"]


def test_backups_of_script_runs_do_not_pile_up(workspace):
    workspace.put(DOCUMENTED)
    original = workspace.state.read_bytes()
    workspace.write()
    for _ in range(12):
        script_logs(workspace, "slip")
        workspace.write()
    assert (len(workspace.backups), workspace.patterns["slip"].count) == (1 + writing.KEPT_BACKUPS, 12)
    assert workspace.state.with_name("acc-state.json.bak").read_bytes() == original


def test_a_script_that_runs_during_a_write_loses_nothing(workspace, monkeypatch):
    workspace.write()
    workspace.guard.record("ours")
    render, waiting = state_writer.document_of, ["theirs"]

    def interrupted(repository):
        if waiting:
            script_logs(workspace, waiting.pop())
        return render(repository)

    monkeypatch.setattr(state_writer, "document_of", interrupted)
    workspace.write()
    assert set(workspace.document["activePatterns"]) == {"ours", "theirs"}


def test_a_script_that_has_only_begun_to_write_loses_nothing(workspace, monkeypatch):
    workspace.state.parent.mkdir()
    with workspace.state.open("w") as script:
        monkeypatch.setattr(
            writing.time, "sleep", lambda _: script.closed or (script.write(json.dumps(DOCUMENTED)), script.close())
        )
        workspace.write()
    assert "wrong_unit" in workspace.patterns
    assert "accGuard" in workspace.document


def test_a_crash_before_the_replacement_counts_nothing_twice(workspace, monkeypatch):
    workspace.guard.record("slip")
    workspace.write()
    script_logs(workspace, "slip")
    with monkeypatch.context() as patch:
        patch.setattr(writing, "replacing", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            workspace.write()
    workspace.write()
    assert (workspace.patterns["slip"].count, len(workspace.backups)) == (2, 1)
