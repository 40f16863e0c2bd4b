"""What Claude Code's hook says of commands, before and after them, and when it ends a turn that goes nowhere."""

import pytest

from tests.integrations.claude_sessions import Session

STAT, NAMES = {"command": "gh pr diff 7 --stat"}, {"command": "gh pr diff 7 --name-only"}
NO_STAT = "Exit code 1\nunknown flag: --stat"


@pytest.fixture
def session(cli, tmp_path):
    return lambda name: Session(cli, tmp_path, name)


def mend(session, times=1):
    for _ in range(times):
        session.send("UserPromptSubmit", prompt="Show the diff.")
        session.fails(STAT, NO_STAT)
        session.succeeds(NAMES, response={"stdout": "a.go"})


def test_the_fix_comes_before_the_call_after_two_conversations_and_until_the_call_works(session):
    mend(session("one"), times=3)
    assert session("two").before(STAT) == {}
    assert "--name-only" in session("two").fails(STAT, NO_STAT)
    mend(session("two"))

    third, again = session("three"), {"command": "cd app && gh pr diff --stat 12 | head"}
    reply = third.before(again)
    assert "gh pr diff --name-only" in reply["additionalContext"]
    assert "permissionDecision" not in reply
    assert third.fails(again, NO_STAT) == ""
    assert third.before({"command": "git diff --stat"}) == third.before({"command": "echo 'gh pr diff --stat'"}) == {}

    session("four").succeeds(STAT, response={"stdout": "a.go | 2 +-"})
    assert session("five").before(STAT) == session("five").send("SessionStart") == {}


def test_a_mistake_behind_a_pipe_gets_its_hint(session):
    mend(session("one"))
    piped = {"command": "gh pr diff 9 --stat 2>&1 | head"}
    reply = session("two").succeeds(piped, response={"stdout": "unknown flag: --stat", "stderr": ""})
    assert "--name-only" in reply["additionalContext"]


def test_a_persons_lesson_for_a_stored_pattern_of_whole_output_still_applies(session, cli, tmp_path):
    """A host that gives no command makes the key that release 0.1.0 made for every shell call."""
    error = "Exit code 1\nFetching origin\nunknown flag: --stat"
    session("one").fails({"other": "x"}, error)
    [before] = cli.json("patterns")["patterns"]
    cli("rules", "harden", before["id"], "--text", "List the names.")
    assert "List the names." in session("two").fails(STAT, error)
    assert [(each["id"], each["count"]) for each in cli.json("patterns")["patterns"]] == [(before["id"], 2)]


def ends_of(session, calls):
    replies = [session.succeeds({"command": command}, response={"stdout": output}) for command, output in calls]
    return [n for n, reply in enumerate(replies) if reply.get("continue") is False], sum(map(bool, replies))


def test_a_turn_that_brings_nothing_new_is_warned_and_then_ended(session):
    one = session("one")
    assert ends_of(one, [("cat a.ini", "auto")] * 31) == ([30], 3)
    one.send("UserPromptSubmit", prompt="Once more.")
    assert ends_of(one, [("cat a.ini", "auto")]) == ([], 0)


@pytest.mark.parametrize(
    "calls",
    [
        [("sleep 30; cat out.txt", "")] * 40,
        [("kubectl get job a", "a Running")] * 40,
        [(f"cat {n}/VERSION", "1.0") for n in range(40)],
        [(f"cat {n}/LICENSE", "Anyone may use this. " * 10) for n in range(40)],
        [("aws deploy get-deployment", '{"status": "InProgress"}')] * 40,
        [each for n in range(35) for each in ((f"touch {n}.txt", ""), ("git diff", ""))],
    ],
)
def test_waiting_and_working_through_a_list_get_no_word(session, calls):
    assert ends_of(session("one"), calls) == ([], 0)


def test_no_hint_gets_past_a_safeguard_or_breaks_a_rule(session, cli):
    fetch, error = {"command": "make docs"}, "Command was stopped by the sandbox"
    session("one").fails(fetch, error)
    session("one").succeeds({**fetch, "dangerouslyDisableSandbox": True})
    assert session("two").fails(fetch, error) == ""
    mend(session("one"))
    cli("rules", "add", "No names.", "--block", "--tool", "Bash", "--command", "gh pr diff --name-only")
    assert session("two").fails(STAT, NO_STAT) == ""
