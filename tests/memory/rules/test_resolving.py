"""A pattern is counted, turns critical, resolves, and comes back."""

from datetime import timedelta

import pytest

from acc_guard import Guard, self_heal

MONTH = timedelta(days=30)


@pytest.mark.parametrize("other", ["tone_mismatch", "TONE-MISMATCH!", "  tone  mismatch ", "Ｔｏｎｅ mismatch"])
def test_spellings_of_a_name_are_one_pattern(cli, box, other):
    cli("log", "--pattern", "Tone mismatch")
    assert box.guard.record(other).count == 2
    assert cli.json("patterns", "show", other)["pattern"]["example"] == "Tone mismatch"


def test_names_that_differ_only_in_vowel_signs_stay_apart(box):
    assert box.guard.record("कम").id != box.guard.record("काम").id


def test_log_reports_the_severity_and_keeps_recent_contexts(cli):
    logged = [cli.json("log", "--pattern", "slip", "--context", f"case {n}")["pattern"] for n in range(7)]
    assert [pattern["severity"] for pattern in logged[:4]] == ["normal", "warning", "critical", "critical"]
    assert logged[-1]["contexts"] == [f"case {n}" for n in range(2, 7)]
    assert "rules harden" in cli("log", "--pattern", "slip").out


def test_log_redacts_and_refuses_an_empty_name(cli):
    cli("log", "--pattern", "leak", "--context", "sent api_key=hunter2hunter2", "--mitigation", "token=abc123def456")
    assert "hunter2" not in cli("export").out
    assert "abc123" not in cli("export").out
    cli("log", "--pattern", "?!").refused("--pattern", "letter")


def test_it_resolves_after_thirty_quiet_days_and_keeps_its_lesson(box):
    box.guard.record("slip", mitigation="Look first")
    box.clock.advance(MONTH - timedelta(minutes=1))
    assert (len(box.guard.patterns()), box.guard.patterns(resolved=True)) == (1, [])
    box.clock.advance(120)
    [resolved] = box.guard.patterns(resolved=True)
    assert (box.guard.patterns(), resolved.lesson) == ([], "Look first")
    assert resolved.resolved_at == resolved.last_seen + MONTH


def test_a_return_is_critical_at_once_and_shows_the_lesson_that_failed(cli, box):
    first = box.guard.record("slip", mitigation="Look first")
    box.clock.advance(2 * MONTH)
    back = box.guard.record("slip", mitigation="Ask first")
    assert (back.severity, back.count, back.regressions, back.resolved_at) == ("critical", 2, 1, None)
    assert (back.failed_lesson, back.lesson, back.first_seen) == ("Look first", "Ask first", first.first_seen)
    assert back.resolved_before == first.last_seen + MONTH
    assert "regression" in cli("patterns").out
    assert "Look first" in cli("patterns", "show", "slip").out
    assert 'despite the lesson "Look first". Lesson: Ask first' in box.guard.briefing()


def test_a_tools_failure_regresses_too(box):
    @self_heal
    def get_rate():
        raise PermissionError("401 Unauthorized")

    for _ in range(2):
        with pytest.raises(PermissionError):
            get_rate()
        box.clock.advance(MONTH + timedelta(days=1))
    [pattern] = box.guard.patterns(resolved=True)
    assert (pattern.regressions, pattern.severity) == (1, "critical")


def test_resolve_reports_each_pattern_once(cli, box):
    box.guard.record("old", mitigation="Look first")
    box.clock.advance(MONTH + timedelta(days=1))
    box.guard.record("new")
    report = cli.json("patterns", "resolve")
    assert [(each["signature"], each["lesson"]) for each in report["cleared"]] == [("old", "Look first")]
    assert (report["active"], report["resolved"]) == (1, 1)
    assert "Nothing has cleared" in cli("patterns", "resolve").out
    events = [record["data"] for record in cli.records() if record.get("text") == "pattern_resolved"]
    assert events == [{"pattern": "old", "days_clear": 30}]
    listed = {flag: cli.json("patterns", "list", flag)["total"] for flag in ("--resolved", "--all", "--limit=9")}
    assert listed == {"--resolved": 1, "--all": 2, "--limit=9": 1}
    assert cli.json("status")["patterns"]["resolved"] == 1


def test_a_person_can_close_a_pattern_early(cli, box):
    for _ in range(3):
        box.guard.record("slip")
    assert "Look first" in cli("patterns", "resolve", "slip", "--lesson", "Look first").out
    assert (box.guard.patterns(), box.guard.briefing()) == ([], "")
    assert box.guard.record("slip").failed_lesson == "Look first"
    cli("patterns", "resolve", "--lesson", "x").refused("PATTERN")


def test_the_quiet_days_are_a_setting(box):
    guard = Guard(box.store, config={"patterns": {"resolve_days": 2}})
    guard.record("slip")
    box.clock.advance(timedelta(days=3))
    assert (len(guard.patterns(resolved=True)), len(box.guard.patterns())) == (1, 1)


def test_forgetting_a_pattern_takes_its_entry_and_events_but_not_its_rule(cli, box, harden):
    for _ in range(3):
        box.guard.record("slip", context="private matter")
    rule = harden("slip", "--text", "Look first")
    cli("forget", "slip")
    assert [record["record"] for record in cli.records()] == ["rule"]
    assert "slip" not in box.guard.briefing()
    cli("forget", rule["id"])
    assert (cli.records(), box.guard.briefing()) == ([], "")
