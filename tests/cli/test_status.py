"""The status leads with the few things that a person should do."""

import shlex
from datetime import timedelta

import pytest

from acc_guard import Guard, self_heal
from tests.cli.tamper import overwrite
from tests.cli.tools import Tools


@pytest.fixture
def agent(cli, box):
    return Tools(Guard())


def kinds(cli):
    return [thing["kind"] for thing in cli.json("status")["to_do"]]


def repeat_a_mistake(agent, name):
    for _ in range(3):
        agent.guard.record(name, mitigation=f"Avoid {name}. " + "Take care. " * 30)


def test_a_fix_that_many_conversations_have_learned_counts_once(cli, agent):
    @self_heal(on_failure="return")
    def post(channel: str) -> None:
        if channel.startswith("#"):
            raise ValueError(f"Invalid value for channel: '{channel}'")

    for _ in range(3):
        with agent.guard.task():
            post("#sales")
            post("sales")
    assert (cli.json("fixes")["total"], cli.json("status")["fixes"]["total"]) == (3, 1)


def test_a_crowded_store_fits_a_screen_with_the_most_pressing_first(cli, agent, monkeypatch):
    for number in range(12):
        repeat_a_mistake(agent, f"mistake_{number}")
        for _ in range(2):
            agent.fail(f"get_{number}_[red]\x1b[2J", "HTTP 401 Unauthorized " + "for this account " * 30)
    agent.fail("get_rates", "HTTP 503 Service Unavailable")
    cli("rules", "harden", "mistake_0")
    agent.guard.record("mistake_0")
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli("status").out.splitlines()
    assert kinds(cli) == ["rule", "access", "access", "outage", "lesson"]
    assert len(lines) < 24
    assert all(len(line) <= 80 and line.isprintable() for line in lines if not line.startswith(("Store", "Workspace")))


def test_each_command_takes_its_thing_off_the_list(cli, agent):
    repeat_a_mistake(agent, "wrong_timezone")
    agent.fail("get_invoices", "HTTP 401 Unauthorized")
    assert kinds(cli) == ["lesson"]
    agent.fail("get_invoices", "HTTP 401 Unauthorized")
    assert kinds(cli) == ["access", "lesson"]
    for thing in cli.json("status")["to_do"]:
        assert cli(*shlex.split(thing["commands"][0])[1:]).code == 0
    assert kinds(cli) == []


@pytest.mark.parametrize(("hours", "left"), [("2", []), ("4", ["outage"])])
def test_an_outage_stays_for_as_long_as_the_setting_says(cli, agent, box, monkeypatch, hours, left):
    agent.fail("get_rates", "HTTP 503 Service Unavailable")
    box.clock.advance(timedelta(hours=3))
    monkeypatch.setenv("ACC_GUARD_BRIEFING_OUTAGE_HOURS", hours)
    assert kinds(cli) == left


def test_what_the_guard_heals_needs_nobody(cli, agent):
    for _ in range(5):
        agent.get_orders()
    assert kinds(cli) == []


@pytest.mark.parametrize(
    ("example", "critical"),
    [
        ("Exit code 1", 0),
        ("Exit code 1 === RUN TestLogin login_test.go:31: got 401 Unauthorized --- FAIL: TestLogin", 0),
        ("Exit code 1 ... src/auth.py:12:5: F821 undefined name 'token'", 0),
        ("Exit code 4 gh: HTTP 401: Bad credentials", 1),
    ],
)
def test_feedback_that_an_earlier_release_has_stored_is_neither_critical_nor_to_do(cli, agent, example, critical):
    for _ in range(3):
        agent.fail("Bash", "HTTP 401 Unauthorized")
    overwrite(cli.record("pattern", "Bash") | {"example": example})
    status = cli.json("status")
    assert (status["patterns"]["by_severity"]["critical"], len(status["to_do"])) == (critical, critical)
    assert len(cli.json("report")["top_patterns"]) == critical
