"""Dates in any usual spelling, and times without a zone, in each place that reads one."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from acc_guard import Guard
from tests.cli.conftest import cli
from tests.cli.imported import stored, write

__all__ = ["cli"]

SPELLINGS = [
    *("2020-01-25", "2020_1_25", "2020.01.25", "2020年1月25日", "2020년 1월 25일", "25.01.2020", "25-01-2020"),
    *("01-25-2020", "Jan 25, 2020", "Saturday, 25th of January 2020", "25-Jan-2020", "25Jan2020", "2020-Jan-25"),
    *("25. Januar 2020", "25 janvier 2020", "25 de enero de 2020", "25 января 2020"),
    *("令和2年1月25日", "民國109年1月25日"),
]
LEARNING = "## [ERR-001] deploy\n\n**Logged**: {}\n\n### Summary\nTimeout\n\n### Suggested Fix\nUse the proxy.\n"
CYCLE = "## Self-heal: {} post\n- Signature: refused\n- Final: blocked\n"
PROBLEM = "### Problem 1: Late post\n**Date**: {}\n**Symptoms**: It was late.\n**Fix**: Start early.\n"
PLACES = {
    "name": lambda date: write(f"memory/{date}.md", "Fed the hens.\n"),
    "heading": lambda date: write("memory/farm.md", f"## {date}\nFed the hens.\n"),
    "remark": lambda date: write("MEMORY.md", f"## Hens (as of {date})\nThere are nine.\n"),
    "line": lambda date: write("MEMORY.md", f"- {date}: Bought nine hens.\n"),
    "front matter": lambda date: write("memory/farm.md", f"---\ndate: {date}\n---\nFed the hens.\n"),
    "learning": lambda date: write(".learnings/ERRORS.md", LEARNING.format(date)),
    "self-heal": lambda date: write("memory/self-heal.md", CYCLE.format(date)),
    "notebook": lambda date: write("memory/error-notebook.md", PROBLEM.format(date)),
}


def times(cli):
    found = (record.get("at") or record.get("first_seen") or record.get("date") for record in cli.records())
    return {each[:16] for each in found if each}


@pytest.fixture
def zone(monkeypatch):
    if not hasattr(time, "tzset"):
        pytest.skip("the zone cannot be changed here")
    with monkeypatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()


@pytest.mark.parametrize("place", PLACES)
def test_every_usual_spelling_is_read(cli, place):
    for number, date in enumerate(SPELLINGS):
        assert cli.json("import", PLACES[place](date), "--store", f"s{number}")["passed_over"] == []
        records = json.dumps(cli.records("--store", f"s{number}"))
        assert any(f'"{field}": "2020-01-25T' in records for field in ("at", "first_seen", "date")), date


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "date", ["2020-02-30", "31.04.2020", "31 Nov 2020", "February 30th, 2020", "令和2年2月30日", "二〇二〇年一月五日"]
)
def test_a_date_that_cannot_be_read_is_reported_and_is_not_today(cli, place, date):
    result = cli.json("import", PLACES[place](date))
    assert any("cannot be read" in skip["reason"] for skip in result["passed_over"])
    assert times(cli) == set()


@pytest.mark.parametrize(("date", "taken"), [("05-01-2020", "-01-05"), ("Jan 5", "-01-05"), ("1月5日", "-01-05")])
def test_a_guess_is_reported(cli, date, taken):
    (skip,) = cli.json("import", PLACES["name"](date))["passed_over"]
    assert taken in skip["reason"]
    assert stored(cli, "episode")[0]["at"][4:10] == taken


@pytest.mark.parametrize("place", [place for place in PLACES if place != "remark"])
@pytest.mark.parametrize("date", ["20200125", "2020.1.25"])
def test_what_could_be_a_number_is_a_date_where_it_comes_first(cli, place, date):
    assert cli.json("import", PLACES[place](date))["passed_over"] == []
    assert times(cli) == {"2020-01-25T00:00"}


@pytest.mark.parametrize("place", ["heading", "line", "front matter", "learning", "self-heal", "notebook"])
def test_a_year_of_two_digits_is_a_guess_and_never_today(cli, place):
    (skip,) = cli.json("import", PLACES[place]("1/25/20"))["passed_over"]
    assert "taken for 2020-01-25" in skip["reason"]
    assert times(cli) == {"2020-01-25T00:00"}


@pytest.mark.parametrize("line", ["50/30/20 is the budget's split.", "20201399 is the order's number."])
def test_a_number_that_opens_an_entry_does_not_cost_the_entry(cli, line):
    assert cli.json("import", write("MEMORY.md", line))["passed_over"] == []
    assert [fact["text"] for fact in stored(cli, "fact")] == [line]


@pytest.mark.parametrize(
    "title", ["12/25", "25/12", "12-25", "25.12.", "Fri 12/25", "12/25 standup", "Standup (12/25)"]
)
def test_a_heading_with_only_day_and_month_is_a_guess(cli, title):
    (skip,) = cli.json("import", PLACES["heading"](title))["passed_over"]
    (note,) = stored(cli, "episode")
    assert note["at"][4:10] == "-12-25"
    assert f"taken for {note['at'][:10]}" in skip["reason"]


@pytest.mark.parametrize("place", ["name", "heading"])
@pytest.mark.parametrize("month", ["2020-11", "November 2020", "2020年11月"])
def test_a_month_is_taken_for_its_last_day_unless_an_entry_has_its_own(cli, place, month):
    path = PLACES[place](month)
    write(path, Path(path).read_text("utf-8") + "### 2020-11-05\nSold the eggs.\n")
    assert ["taken for 2020-11-30" in skip["reason"] for skip in cli.json("import", path)["passed_over"]] == [True]
    assert times(cli) == {"2020-11-30T00:00", "2020-11-05T00:00"}


@pytest.mark.parametrize("place", ["name", "heading", "remark", "line"])
@pytest.mark.parametrize(
    "code",
    ["Windows 10.0.2026", "Case 2026-00-17", "Case 2026-17-03", "INV-2026-45-01", "Build 40.50.2026", "45 May 2026"],
)
def test_a_code_is_no_date_and_costs_no_entry(cli, place, code):
    result = cli.json("import", PLACES[place](code))
    assert (result["passed_over"], sum(result["added"].values())) == ([], 1)


@pytest.mark.parametrize("title", ["10.0.2026 is out", "50/50", "1/2 done", "24/7 support", "10-12 people"])
def test_a_number_that_opens_a_heading_is_no_date(cli, title):
    result = cli.json("import", PLACES["heading"](title))
    assert (result["passed_over"], result["added"]["episodes"]) == ([], 1)


def test_a_faulty_date_after_other_words_is_reported(cli):
    (skip,) = cli.json("import", PLACES["heading"]("Standup 2020-02-30"))["passed_over"]
    assert "cannot be read" in skip["reason"]
    assert times(cli) == set()


def pending(time):
    return [{"assistant_text": "Here is the text.", "user_text": "No, I asked for CSV.", "timestamp": time}]


def chat(time):
    said = {"assistant": "Here is the text.", "user": "No, I asked for CSV."}
    return [{"role": role, "content": text, "timestamp": time} for role, text in said.items()]


def claude_code(time):
    return [
        {"type": each["role"], "uuid": each["role"], "sessionId": "s", "timestamp": time, "message": each}
        for each in chat(None)
    ]


def mine(cli, records):
    return cli.json("mine", write("log.jsonl", "".join(json.dumps(each) + "\n" for each in records)))


@pytest.mark.parametrize("form", [pending, chat, claude_code])
@pytest.mark.parametrize("written", ["Dec 20, 2020 10:00", "Sun Dec 20 10:00:00 UTC 2020", "1608458400"])
def test_the_time_of_a_message_is_read_in_any_usual_spelling(cli, zone, form, written):
    zone("UTC")
    assert mine(cli, form(written))["passed_over"] == []
    assert [turn["at"][:16] for turn in stored(cli, "turn")] == ["2020-12-20T10:00"]


@pytest.mark.parametrize("written", [1608458400 * 10**6, 1608458400 * 10**9, str(1608458400 * 10**9)])
def test_a_message_may_be_timed_in_microseconds_or_nanoseconds(cli, written):
    assert mine(cli, chat(written))["passed_over"] == []
    assert [turn["at"][:16] for turn in stored(cli, "turn")] == ["2020-12-20T10:00"]


@pytest.mark.parametrize("form", [pending, chat, claude_code])
@pytest.mark.parametrize("written", ["garbage", "2020-02-30T10:00:00Z", {"day": 1}, 1e30])
def test_a_message_whose_time_cannot_be_read_is_reported_and_is_not_today(cli, form, written):
    (skip,) = mine(cli, form(written))["passed_over"]
    assert "cannot be read" in skip["reason"]
    assert times(cli) == set()


@pytest.mark.parametrize(
    "title", ["Shipped 12 orders 2019", "Upgrade to 2020.3.24", "Marketing 5", "Ports 80-81-2000x", "20200125_a.sql"]
)
def test_other_numbers_are_no_date(cli, title):
    assert cli.json("import", write("memory/2020-01-25.md", f"## {title}\nDone well.\n"))["passed_over"] == []
    assert [(note["at"][:10], note["text"]) for note in stored(cli, "episode")] == [
        ("2020-01-25", f"{title}\nDone well.")
    ]


@pytest.mark.parametrize("place", ["heading", "line", "front matter", "learning", "self-heal", "notebook"])
@pytest.mark.parametrize(
    ("written", "expected"),
    [("09:15", "16:15"), ("2:30 PM", "21:30"), ("09:15 UTC", "09:15"), ("09:15:00+02:00", "07:15")],
)
def test_a_time_without_a_zone_is_local_in_files(cli, zone, place, written, expected):
    zone("America/Los_Angeles")
    cli.json("import", PLACES[place](f"2020-06-01 {written}"))
    assert times(cli) == {f"2020-06-01T{expected}"}


def test_a_time_without_a_zone_is_local_in_arguments(cli, zone):
    zone("Asia/Tokyo")
    assert cli.json("memory", "add", "Fed the hens.", "--at", "2020-06-01T09:15")["item"]["at"][11:16] == "00:15"
    at = Guard().memory.add("Sold the eggs.", at=datetime.fromisoformat("2020-06-01T09:15")).at
    assert at == datetime(2020, 6, 1, 0, 15, tzinfo=UTC)


@pytest.mark.parametrize("name", ["America/Los_Angeles", "Asia/Tokyo"])
def test_a_bare_date_is_that_day_both_here_and_in_utc(cli, zone, name):
    zone(name)
    cli.json("import", PLACES["name"]("2020-06-01"))
    at = datetime.fromisoformat(stored(cli, "episode")[0]["at"])
    assert at.day == at.astimezone().day == 1


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("date", ["2020-06-01", "2020-06-01 09:15"])
def test_a_change_of_zone_doubles_nothing(cli, zone, place, date):
    path = PLACES[place](date)
    for name in ("UTC", "America/Los_Angeles", "Asia/Tokyo"):
        zone(name)
        assert any(cli.json("import", path)["added"].values()) == (name == "UTC")
