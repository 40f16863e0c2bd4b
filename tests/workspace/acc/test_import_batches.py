"""A batch meeting what the store already knows."""

from datetime import timedelta

from tests.workspace.acc.states import DOCUMENTED, SCRIPTED


def test_a_dry_run_counts_and_stores_nothing(workspace):
    assert workspace.take(SCRIPTED, dry_run=True).outcomes["added", "pattern"] == 3
    assert list(workspace.repository.records.scan("")) == []


def test_counts_are_not_summed_and_silence_erases_nothing(workspace):
    workspace.guard.record("wrong unit", context="Gave pounds", mitigation="Ours")
    workspace.take({"activePatterns": {"wrong_unit": {"count": 3, "lastSeen": "2025-01-01", "context": "Gave miles"}}})
    unit = workspace.patterns["wrong_unit"]
    assert (unit.count, unit.lesson, unit.contexts) == (3, "Ours", ("Gave miles", "Gave pounds"))
    assert (unit.first_seen.year, unit.resolved_at) == (2025, None)


def test_a_second_import_undoes_no_later_change(workspace):
    workspace.take(DOCUMENTED)
    workspace.repository.resolve(workspace.patterns["wrong_unit"], lesson="Use SI")
    workspace.take(DOCUMENTED)
    assert (workspace.patterns["wrong_unit"].lesson, bool(workspace.patterns["wrong_unit"].resolved_at)) == (
        "Use SI",
        True,
    )


def test_an_edit_of_the_file_is_taken(workspace):
    for advice in ("First", "Second"):
        workspace.take({"activePatterns": {"slip": {"mitigation": advice}}})
    assert workspace.patterns["slip"].lesson == "Second"


def test_a_resolution_before_our_sighting_makes_one_regression(workspace):
    workspace.guard.record("force_push")
    for origin in ("a file", "a copy of it"):
        workspace.take(SCRIPTED, origin=origin)
    push = workspace.patterns["force_push"]
    assert (push.regressions, push.resolved_at, push.failed_lesson) == (1, None, "Use a lease")


def test_an_undated_resolution_closes_only_what_was_not_seen_here(workspace, box):
    workspace.take({"activePatterns": {"quiet": {}, "busy": {}}})
    box.clock.advance(timedelta(days=1))
    workspace.guard.record("busy")
    workspace.guard.record("native")
    workspace.take({"resolved": {"quiet": {}, "busy": {}, "native": {"lastSeen": "2025-01-01"}}})
    assert [name for name, pattern in workspace.patterns.items() if pattern.resolved_at] == ["quiet"]


def test_an_explicit_import_brings_a_lost_pattern_back(workspace):
    workspace.take(DOCUMENTED)
    workspace.repository.forget(workspace.repository.patterns())
    assert workspace.take(DOCUMENTED).outcomes["added", "pattern"] == 2
