"""A name that a model makes up, for a tool or an argument, is its user's words."""

import json
from pathlib import Path

import pytest

from acc_guard import Guard, self_heal
from acc_guard._records.pattern import pattern_id
from tests.cli.conftest import cli  # noqa: F401
from tests.guard.privacy import clinic
from tests.guard.privacy.test_marked_words import marks_in
from tests.support.agents import call

MARK = "zqalicehiv"
LOOK = [call("read_records", query="patient lookup unknown")]
MISNAMED = call("find_patient", ward="west", **{MARK: "Ann"})
CORRECTED = call("find_patient", ward="west", name="Ann")


@pytest.fixture(name="run")
def command_line(request):
    return request.getfixturevalue("cli")


@pytest.fixture
def guard(run):
    return Guard()


def shown_to(guard, run, scope):
    lists = [run(*words, "--scope", scope, "--json").out for words in (["brief"], ["patterns"], ["fixes"])]
    return "\n".join([clinic.Middleware(guard, scope).turn("Look.", LOOK), *lists])


def assert_kept_and_forgotten(guard, run):
    run.json("init")
    run.json("sync")
    assert MARK in shown_to(guard, run, "alice")
    assert MARK in run("patterns", "--json").out + run("fixes", "--json").out
    assert MARK not in shown_to(guard, run, "bob") + shown_to(guard, run, "owner")
    guard.forget(scope="alice")
    assert not marks_in(Path.cwd())


def teach(guard, scope):
    for _ in range(3):
        clinic.Middleware(guard, scope).turn("Find her.", [MISNAMED, CORRECTED])


def is_mended(guard, scope):
    return "Ann is in west." in clinic.Middleware(guard, scope).turn("Find her.", [MISNAMED])


@pytest.mark.parametrize("host", [clinic.Middleware, clinic.ToolNode, clinic.McpServer])
def test_a_tool_that_does_not_exist_is_counted_without_its_name(guard, run, host):
    for _ in range(3):
        host(guard, "alice").turn("Send it.", [call(f"send_{MARK}", to="Ann")])

    assert_kept_and_forgotten(guard, run)
    assert [(pattern.tool, pattern.count) for pattern in guard.patterns()] == [("(unknown)", 3)]


def test_an_older_pattern_of_such_a_tool_is_shown_to_the_owner_alone(guard, run):
    for _ in range(3):
        clinic.Middleware(guard, "owner").turn("Look.", [call("lookup")])
    [pattern] = [each for each in map(json.loads, run("export").out.splitlines()) if each["record"] == "pattern"]
    tool = f"lookup_{MARK}"
    older = {**pattern, "id": pattern_id(tool, pattern["signature"]), "tool": tool, "episodes": []}
    assert run("import", "-", stdin=json.dumps(older).encode()).code == 0

    assert MARK in shown_to(guard, run, "owner")
    assert MARK not in shown_to(guard, run, "bob")


def test_a_rename_outlives_the_scope_that_made_the_name_up(guard, run):
    assert not is_mended(guard, "alice")
    teach(guard, "alice")

    assert_kept_and_forgotten(guard, run)
    assert is_mended(Guard(), "bob")
    assert f"rename `{MARK}` to `name`" in shown_to(Guard(), run, "bob")
    assert MARK not in shown_to(Guard(), run, "carol")


def test_the_owners_name_serves_others_without_being_shown(guard, run):
    teach(guard, "owner")

    assert MARK not in shown_to(guard, run, "bob")
    guard.forget(scope="owner")
    assert not marks_in(Path.cwd())
    assert is_mended(guard, "bob")


@pytest.mark.parametrize(("decision", "is_used"), [("approve", True), ("revoke", False)])
def test_a_decision_about_a_rename_holds_in_every_scope(guard, run, decision, is_used):
    teach(guard, "alice")
    [fix] = run.json("fixes")["fixes"]
    run.json("fixes", decision, fix["id"])

    assert (MARK in run("fixes", "--scope", "carol", "--json").out) is is_used
    assert [is_mended(Guard(), scope) for scope in ("alice", "bob")] == [is_used] * 2


def test_a_forgotten_rename_is_gone_from_every_scope(guard, run):
    teach(guard, "alice")
    assert is_mended(guard, "bob")
    [fix] = run.json("fixes")["fixes"]
    run.json("forget", fix["id"])

    assert run.json("fixes")["fixes"] == []


@pytest.mark.parametrize(
    ("wrong", "right"), [({"town": "Bern"}, {MARK: "Bern"}), ({MARK: "5"}, {MARK: 5})], ids=["rename", "convert"]
)
def test_the_names_given_to_a_tool_that_takes_any_stay_in_their_scope(guard, run, wrong, right):
    @self_heal(guard=guard, effect="read", on_failure="return")
    def find_rows(**filters):
        if filters != right:
            raise ValueError("invalid filter")
        return "rows"

    for _ in range(3):
        with guard.task(scope="alice"):
            find_rows(**wrong)
            find_rows(**right)

    assert_kept_and_forgotten(guard, run)
