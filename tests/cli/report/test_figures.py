"""The figures are true to what happened."""

import re
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._cli.report.page import percent
from acc_guard._records.episode import Episode, episode_id
from tests.cli.tools import Tools


@pytest.fixture
def live(cli, box):
    """Plays days of a guarded agent, each with that many failing tasks, among ten or among ``tasks``. Today is last."""
    tools = Tools(Guard())

    def live(failures_by_day, tasks=None):
        for day, count in enumerate(failures_by_day):
            box.clock.advance(timedelta(days=1))
            for number in range(tasks[day] if tasks else 10):
                with tools.guard.task(), suppress(RuntimeError):
                    if number < count:
                        tools.get_invoices()
        return cli.json("report")

    return live


@pytest.mark.parametrize(
    ("days", "direction", "words"),
    [
        ([1] + [3] * 7 + [1] * 7, "better", "Getting better. 10% of 70 tasks had an unhealed failure in the last 7"),
        ([1] + [1] * 7 + [3] * 7, "worse", "up from 10% of 70"),
        ([1] + [3] * 7 + [2] * 7, "steady", "No clear change. 20% of 70 tasks"),
        ([1] + [1] * 14 + [0] * 14, "better", "in the last 14 days, down from 10% of 140"),
        ([3] * 6 + [0] * 7, None, "Too early to tell"),
    ],
)
def test_the_verdict(cli, live, days, direction, words):
    assert live(days)["trend"]["direction"] == direction
    assert words in " ".join(cli("report").out.split())


@pytest.mark.parametrize(
    ("failures", "tasks", "direction"),
    [((1, 5), (4, 20), "steady"), ((2, 5), (4, 40), "better"), ((4, 2), (40, 4), "worse"), ((2, 0), (4, 0), None)],
)
def test_the_amount_of_work_decides_nothing(live, failures, tasks, direction):
    figures = live(*([before] * 8 + [after] * 7 for before, after in (failures, tasks)))
    assert figures["trend"]["direction"] == direction


def test_without_counted_tasks_nothing_is_judged(cli, box):
    tools = Tools(Guard())
    for count in [1] * 8 + [5] * 7:
        box.clock.advance(timedelta(days=1))
        for _ in range(count):
            with suppress(RuntimeError):
                tools.get_invoices()
    assert cli.json("report")["trend"]["direction"] is None
    assert "Cannot tell" in cli("report").out


def test_a_task_counts_once_however_often_it_fails_or_goes_on(cli, live):
    live([1], [1])
    tools = Tools(Guard())
    for name in ("one", "two", "three"):
        with tools.guard.task(id="job"):
            tools.fail(name, "It broke.")
    with Guard(agent="other").task():
        pass
    recent = cli.json("report")["trend"]["recent"]
    assert (recent["total"], recent["tasks"], recent["failed_tasks"]) == (4, 1, 2)


def test_healed_failures_make_nothing_worse(cli, live):
    live([1] * 15)
    tools = Tools(Guard())
    for _ in range(30):
        tools.get_orders()
    trend = cli.json("report")["trend"]
    assert (trend["direction"], trend["recent"]["by_outcome"]["healed"]) == ("steady", 30)


def test_corrections_from_before_the_guard_are_no_baseline(cli, box, live):
    at = box.clock.now() - timedelta(days=40)
    Guard()._repository.episodes.add(
        Episode(id=episode_id(at), kind="correction", at=at, agent="default", signature="x")
    )
    figures = live([10])
    assert (figures["history"]["by_outcome"]["reported"], figures["trend"]["direction"]) == (1, None)


def test_a_quiet_day_has_its_bar(live):
    history = live([2, 0, 3])["history"]
    assert [(each["total"], each["repeats"]) for each in history["periods"]] == [(2, 1), (0, 0), (3, 3)]


def test_a_column_is_as_high_as_its_count(live):
    page = Path(live([2, 0, 4])["file"]).read_text().partition("By class")[0]
    assert re.findall(r'<rect x=[^>]* height="([\d.]+)%"', page) == ["50.0", "0.0", "100.0"]


def test_episodes_expire_and_counts_do_not(cli, box, live):
    figures = live([5] + [0] * 40 + [1] * 60)
    periods = figures["history"]["periods"]
    assert (figures["history"]["period_days"], len(periods), periods[-1]["total"]) == (7, 13, 7)
    assert sum(each["total"] for each in periods) == figures["history"]["repeats"] == 60
    box.clock.advance(timedelta(days=91))
    figures = cli.json("report")
    assert (figures["history"]["periods"], figures["failures"]) == ([], {"total": 65, "repeats": 64})
    assert "No recent history" in Path(figures["file"]).read_text()


def test_logged_mistakes_count_and_imported_claims_do_not(cli, box):
    guard, at = Guard(), box.clock.now()
    guard._repository.episodes.add(
        Episode(id=episode_id(at), at=at, agent="default", outcome="success", source="notes")
    )
    cli("event", "deployed")
    for _ in range(3):
        guard.record(TimeoutError("timed out"))
    history = cli.json("report")["history"]
    assert (history["total"], history["repeats"], history["by_category"]["network_or_reachability"]) == (3, 2, 3)


def test_another_agents_episodes_need_team_mode(cli, monkeypatch):
    other = Tools(Guard(agent="other"))
    other.work()
    other.guard.memory.add("A private note.", tags=["confidential"])
    alone = cli.json("report")
    assert (alone["history"]["total"], alone["patterns"]["total"], alone["top_patterns"][0]["episodes"]) == (0, 4, [])
    assert "confidential" in cli("report", "-", "--agent", "other").out
    monkeypatch.setenv("ACC_GUARD_TEAM_MODE", "true")
    assert cli.json("report")["history"]["total"] == 7
    assert "confidential" not in cli("report", "-").out


def test_an_operator_is_told_how_to_see_other_agents_failures(cli, box):
    def places_that_tell():
        texts = cli("report").out, cli("report", "-").out
        return ["--agent" in text and "ACC_GUARD_TEAM_MODE" in text for text in texts]

    other = Tools(Guard(agent="other"))
    other.work()
    assert places_that_tell() == [True, True]
    box.clock.advance(timedelta(days=91))
    other.guard.memory.add("A note is no failure.")
    assert places_that_tell() == [False, False]


def test_the_page_tells_how_much_of_what_fades_is_worth_saving(cli, box):
    memory = Guard().memory
    memory.add("Decision: amounts are stored in cents, never as floats.")
    memory.evolve()
    memory.add("The lift is out of order.")
    box.clock.advance(timedelta(days=8))
    figures = cli.json("report")
    assert figures["memory"]["bands"]["forgetting"] == 3
    text = re.sub("<.*?>", "", Path(figures["file"]).read_text())
    assert "1 worth saving with acc-guard memory review" in text


def test_it_agrees_with_the_other_commands(cli, tools):
    cli("memory", "profile")
    tools.get_orders()
    figures, status = cli.json("report"), cli.json("status")
    assert [name for name in ("patterns", "calls", "fixes", "rules") if figures[name] != status[name]] == []
    assert figures["profile"].items() <= cli.json("memory", "profile").items()
    assert figures["palace"] == cli.json("memory", "palace")


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(part, 1000) for part in (0, 1, 999, 1000)] == ["0%", "<1%", ">99%", "100%"]
