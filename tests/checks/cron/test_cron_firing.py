from datetime import datetime

import pytest

from acc_guard._checks.cron.job import Job, next_times
from tests.checks.cron.jobs import NOW, at, cron, found, job, rows


def times(given, now=NOW, generation=None):
    return [each.isoformat(timespec="minutes") for each in next_times(Job(given, now, named_generation=generation))]


def test_recorded_answers_of_croner():
    for row in rows("firings.jsonl"):
        given, now = cron(row["expr"], tz=row["tz"]), datetime.fromisoformat(row["now"])
        assert ("invalid_expr" in found(given, now=now)) == (row["next"] is None), row
        expected = [datetime.fromisoformat(each).timestamp() for each in row["next"] or ()]
        assert [each.timestamp() for each in next_times(Job(given, now))] == expected, row


@pytest.mark.parametrize(("generation", "first"), [("g2", "2027-03-28T03:30+02:00"), ("g3", "2027-03-29T02:30+02:00")])
def test_a_time_that_spring_leaves_out(generation, first):
    now = datetime.fromisoformat("2027-03-27T12:00Z")
    assert times(cron("30 2 * * *", tz="Europe/Berlin"), now, generation)[0] == first


def test_a_time_that_autumn_repeats_fires_once():
    now = datetime.fromisoformat("2026-10-24T12:00Z")
    assert times(cron("30 2 * * *", tz="Europe/Berlin"), now)[:2] == [
        "2026-10-25T02:30+02:00",
        "2026-10-26T02:30+01:00",
    ]


def test_other_schedules():
    hourly = job(schedule={"kind": "every", "everyMs": 3_600_000, "anchorMs": 900_000})
    assert times(hourly) == ["2026-10-01T00:15+00:00", "2026-10-01T01:15+00:00", "2026-10-01T02:15+00:00"]
    assert times(at("2026-10-02T09:00+02:00")) == ["2026-10-02T07:00+00:00"]
    assert times(job(enabled=False)) == times(job(schedule={"kind": "on-exit", "command": "make"})) == []
