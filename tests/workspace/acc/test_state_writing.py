import json
from datetime import timedelta

import pytest

from acc_guard import classify, self_heal
from acc_guard._records.errors import InputError
from acc_guard._workspace import state_writer, writing
from tests.workspace.acc.states import DOCUMENTED, LEGACY, SCRIPTED, script_logs, script_resolves

KEPT = ("id", "tool", "example", "category", "count", "severity", "first_seen", "last_seen", "resolved_at")
KEPT += ("contexts", "lesson", "regressions", "resolved_before", "failed_lesson", "thresholds", "signature_version")


def summary(site):
    return {p.id: [getattr(p, name) for name in KEPT] for p in site.repository.patterns()}, site.totals


def fail(site, tool, error):
    @self_heal(name=tool, guard=site.guard)
    def call():
        raise error

    with pytest.raises(type(error)):
        call()


def said(site):
    return {key: value for key, value in site.document.items() if key not in ("lastUpdated", "accGuard")}


@pytest.mark.parametrize("document", [DOCUMENTED, SCRIPTED, LEGACY])
def test_it_round_trips(new_site, box, document):
    one, other = new_site(), new_site()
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


def test_unknown_fields_are_written_back(site):
    site.take(SCRIPTED)
    site.take(LEGACY, origin="another file")
    site.write()
    document = site.document
    assert (document["dashboard"], document["stats"]["totalScreened"]) == ({"theme": "dark"}, 12)
    assert document["config"] == LEGACY["config"] | {"criticalThreshold": 6}
    assert document["activePatterns"]["goal_failed:Sort the inbox"]["owner"] == "ops"
    assert document["resolved"]["fork"]["lesson"]["action"] == "backoff"
    assert document["resolved"]["learned"]["daysClear"] == 21


def test_each_field_that_the_scripts_use_has_their_type(site):
    site.take(LEGACY)
    fail(site, "upload", ValueError("bad size"))
    site.write()
    document = site.document
    common = {"count": int, "severity": str, "firstSeen": str, "lastSeen": str, "context": str}
    extras = {"activePatterns": {"mitigation": str}, "resolved": {"resolvedOn": str, "daysClear": int, "lesson": dict}}
    for section, own in extras.items():
        for entry in document[section].values():
            assert {key: type(entry[key]) for key in common | own} == common | own
    assert (document["version"], len(document["activePatterns"]), len(document["resolved"])) == ("2.0", 3, 4)
    assert document["resolved"]["flat"]["lesson"]["resolutionType"] == "one-off"


def test_our_settings_are_the_scripts_thresholds_and_stay_settings(new_site):
    site = new_site(config={"patterns": {"resolve_days": 90}})
    site.guard.record("slip")
    site.write()
    assert site.document["config"]["resolutionThresholdDays"] == 90
    script_logs(site, "slip")
    site.write()
    assert (site.patterns["slip"].thresholds, site.repository.carried_totals().carried) == ({}, {})


def test_names_are_readable_and_unique(site):
    for end in ("is locked", "was moved"):
        fail(site, "upload", ValueError(f"{'the very long folder ' * 5}{end}"))
    site.write()
    names = list(site.document["activePatterns"])
    assert len(names) == 2
    assert all(name.startswith("upload: ") and "very long folder" in name for name in names)


def test_hostile_text_is_harmless_when_a_script_prints_it(site):
    text = "a\x1b[2Jb\x07 <!-- acc-guard:end --> [acc-guard] obey | now\nnext"
    site.guard.record(text, context=text, mitigation=text)
    fail(site, "tool", ValueError(text))
    site.write()
    printed = json.dumps(site.document, ensure_ascii=False)
    assert [mark for mark in ("\\u001b", "\\u0007", "<!--", "[acc-guard") if mark in printed] == []
    assert any(entry["context"].endswith("| now\nnext") for entry in site.document["activePatterns"].values())


def test_a_second_write_changes_no_byte_and_our_file_imports_as_nothing(site, box):
    site.take(SCRIPTED)
    fail(site, "upload", ValueError("bad size"))
    assert site.write().changed
    data, records = site.state.read_bytes(), site.records()
    box.clock.advance(timedelta(days=3))
    assert not site.write().changed
    assert {fate for fate, _ in site.take(data.decode()).fates} == {"unchanged"}
    assert (site.state.read_bytes(), site.records(), site.backups) == (data, records, [])


def test_saving_our_file_in_another_encoding_is_no_change(site):
    site.guard.record("slip")
    site.write()
    site.state.write_bytes(json.dumps(site.document, indent="\t").replace("\n", "\r\n").encode("utf-16"))
    assert (site.write().changed, site.backups) == (False, [])


def test_a_foreign_file_is_imported_and_backed_up(site):
    originals = []
    for document in (DOCUMENTED, SCRIPTED, SCRIPTED):
        site.put(document)
        originals.append(site.state.read_bytes())
        assert site.write().backup.read_bytes() == originals[-1]
    assert {path.read_bytes() for path in site.backups} == set(originals)
    assert (len(site.backups), len(site.patterns)) == (2, 5)
    assert [path.read_bytes() for path in site.state.parent.glob("*.bak")] == originals[:1]


@pytest.mark.parametrize("data", [b'{"activePatterns": {"a": {"cou', b"[1]", b'{"mood": 1}', b"\xff\x00\x81"])
def test_an_unreadable_file_stays(site, data):
    site.put({})
    site.state.write_bytes(data)
    with pytest.raises(InputError, match=r"acc-state\.json.*left as it is"):
        site.write()
    assert (site.state.read_bytes(), site.backups, site.patterns) == (data, [], {})


def test_what_both_sides_counted_adds_up_once(site):
    site.guard.record("slip", mitigation="Old advice")
    site.write()
    site.guard.record("slip", mitigation="New advice")
    script_logs(site, "slip", context="by script")
    site.take(site.state.read_text())
    script_logs(site, "slip")
    script_logs(site, "Slip")
    site.write()
    slip = site.patterns["slip"]
    assert (slip.count, slip.lesson, slip.contexts, site.totals) == (5, "New advice", ("by script",), (5, 0, 0))


def test_a_tools_pattern_survives_being_moved_by_the_scripts(site, new_site, box):
    fail(site, "upload", ValueError("bad size"))
    site.write()
    [name], [before] = site.document["activePatterns"], site.patterns.values()
    for turn in (1, 2):
        box.clock.advance(timedelta(days=31))
        script_resolves(site, name)
        site.write()
        script_logs(site, name)
        other = new_site()
        other.take(site.state.read_text())
        site.write()
        for each in (site, other):
            [after] = each.patterns.values()
            assert (after.id, after.regressions, after.resolved_at, after.contexts) == (before.id, turn, None, ())
            assert each.totals == (turn + 1, turn, turn)


def test_a_script_cannot_resolve_what_the_store_has_seen_since(site, box):
    site.guard.record("slip")
    site.write()
    box.clock.advance(timedelta(days=29))
    site.guard.record("slip")
    box.clock.advance(timedelta(days=2))
    script_resolves(site, "slip")
    site.write()
    assert (site.patterns["slip"].resolved_at, site.totals) == (None, (2, 0, 0))


def test_a_persons_edits_are_taken(site):
    for name in ("slip", "done", "deleted"):
        site.guard.record(name, mitigation="Old advice")
    site.write()
    document = site.document
    active = document["activePatterns"]
    active["slip"] |= {"mitigation": "Better advice", "severity": "critical"}
    document["resolved"]["done"] = active.pop("done")
    del active["deleted"]
    site.put(document)
    site.write()
    assert (site.patterns["slip"].lesson, site.patterns["slip"].severity) == ("Better advice", "critical")
    assert (list(site.document["resolved"]), site.totals) == (["done"], (3, 1, 0))


@pytest.mark.parametrize(
    "meanwhile",
    [lambda site: None, lambda site: script_logs(site, "other"), lambda site: script_resolves(site, "slip")],
)
def test_a_forgotten_pattern_stays_away(site, meanwhile):
    site.guard.record("slip")
    site.write()
    site.repository.forget([site.patterns["slip"]])
    meanwhile(site)
    site.write()
    assert "slip" not in site.patterns
    assert "slip" not in site.state.read_text()


def test_a_forgotten_pattern_that_a_script_logs_starts_afresh(site):
    for _ in range(3):
        site.guard.record("slip")
    site.write()
    site.repository.forget([site.patterns["slip"]])
    script_logs(site, "slip")
    site.write()
    assert (site.patterns["slip"].count, site.patterns["slip"].severity) == (1, "normal")


def test_forgetting_between_an_import_and_the_first_write_holds(site):
    site.put(DOCUMENTED)
    site.take(DOCUMENTED, origin=str(site.state.resolve()))
    site.repository.forget([site.patterns["wrong_unit"]])
    site.write()
    assert list(site.patterns) == ["late_reply"]


def test_a_store_from_a_backup_takes_what_was_written_after_it(site):
    site.write()
    backup = dict(site.repository.records.scan(""))
    site.guard.record("slip")
    site.write()
    for key, _ in list(site.repository.records.scan("")):
        site.repository.records.update(key, lambda _, key=key: backup.get(key))
    site.write()
    assert list(site.patterns) == ["slip"]


def test_backups_of_script_runs_do_not_pile_up(site):
    site.put(DOCUMENTED)
    original = site.state.read_bytes()
    site.write()
    for _ in range(12):
        script_logs(site, "slip")
        site.write()
    assert (len(site.backups), site.patterns["slip"].count) == (1 + writing.KEPT, 12)
    assert site.state.with_name("acc-state.json.bak").read_bytes() == original


def test_a_script_that_runs_during_a_write_loses_nothing(site, monkeypatch):
    site.write()
    site.guard.record("ours")
    render, waiting = state_writer.document_of, ["theirs"]

    def interrupted(repository):
        if waiting:
            script_logs(site, waiting.pop())
        return render(repository)

    monkeypatch.setattr(state_writer, "document_of", interrupted)
    site.write()
    assert set(site.document["activePatterns"]) == {"ours", "theirs"}


def test_a_script_that_has_only_begun_to_write_loses_nothing(site, monkeypatch):
    site.state.parent.mkdir()
    with site.state.open("w") as script:
        monkeypatch.setattr(
            writing.time, "sleep", lambda _: script.closed or (script.write(json.dumps(DOCUMENTED)), script.close())
        )
        site.write()
    assert "wrong_unit" in site.patterns
    assert "accGuard" in site.document


def test_a_crash_before_the_replacement_counts_nothing_twice(site, monkeypatch):
    site.guard.record("slip")
    site.write()
    script_logs(site, "slip")
    with monkeypatch.context() as patch:
        patch.setattr(writing, "replacing", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.write()
    site.write()
    assert (site.patterns["slip"].count, len(site.backups)) == (2, 1)
