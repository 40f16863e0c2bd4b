import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, ToolMessage, messages_to_dict

from acc_guard import Escalation, Guard, self_heal
from tests.cli.audit.logs import NO_KEY, START, Log, chat

BAD_CHANNEL = '{"ok": false, "error": "channel must be a name without #"}'


def posting(name="one", start=START):
    log = Log(name, start).user().call("post_message", {"channel": "#sales", "text": "a"}, BAD_CHANNEL)
    return log.call("post_message", {"channel": "sales", "text": "a"}).say("It is in the channel.")


def stored(cli):
    return [record for record in cli.records() if record["record"] != "episode"]


def test_a_live_failure_meets_the_learned_pattern_and_gets_its_hint(cli):
    learned = cli.json("audit", posting().save(), "--learn")["learned"]
    assert learned == {"patterns": 1, "fixes": 1, "corrections": 0, "doubtful": 0}
    guard = Guard()

    @self_heal(guard=guard, on_failure="return")
    def post_message(channel, text):
        return json.loads(BAD_CHANNEL)

    assert 'change `channel` from "#sales" to "sales"' in post_message("#sales", "b")
    assert [pattern.count for pattern in guard.patterns()] == [2]


@pytest.mark.parametrize("error", [ValueError("the date '3/4' isn't valid"), KeyError("STRIPE_KEY"), RuntimeError()])
def test_an_exception_in_a_langgraph_log_has_its_live_signature(cli, error):
    call = AIMessage("", tool_calls=[{"name": "book", "args": {"day": "3/4"}, "id": "c"}])
    result = ToolMessage(f"Error: {error!r}\n Please fix your mistakes.", tool_call_id="c", status="error")
    Path("run.json").write_text(json.dumps(messages_to_dict([call, result])))

    @self_heal
    def book(day):
        raise error

    with pytest.raises(type(error)):
        book("3/4")
    assert cli.json("audit", "run.json")["patterns"]["top"][0]["signature"] == Escalation.of(error).failure.signature


def test_patterns_and_hints_keep_their_recorded_times_and_count_once_a_turn(cli):
    cli.json("audit", posting().user().fail(times=3).user().fail().save(), "--learn")
    patterns = {pattern.tool: pattern for pattern in Guard().patterns()}
    invoices, post = patterns["list_invoices"], patterns["post_message"]
    assert (invoices.count, invoices.escalated, post.last_seen) == (2, 0, START + timedelta(seconds=3))
    assert post.fixes[0].updated == START + timedelta(seconds=5)


def test_learning_again_adds_nothing_even_from_a_copy(cli):
    log = posting().user("No, that's wrong. I meant the other channel.")
    assert cli.json("audit", log.save(), "--learn")["learned"]["corrections"] == 1
    before = stored(cli)
    assert "nothing new to learn" in cli("audit", log.save(), log.save("copy.jsonl"), "--learn").out
    assert stored(cli) == before


def test_a_grown_file_adds_only_its_new_part(cli):
    log = Log().user().fail().call("post_message", {"channel": "#sales", "text": "a"}, BAD_CHANNEL)
    cli.json("audit", log.save(), "--learn")
    log.call("post_message", {"channel": "sales", "text": "a"}).fail().user().fail()
    cli.json("audit", log.save(), "--learn")
    counts = {each.tool: (each.count, [fix.wins for fix in each.fixes]) for each in Guard().patterns()}
    assert counts == {"list_invoices": (2, []), "post_message": (1, [1])}


def test_a_hint_that_works_in_two_runs_wins_twice(cli):
    files = posting("late", START + timedelta(hours=1)).save(), posting("early").save()
    assert cli.json("audit", *files, "--learn")["fixes"] == {"total": 1, "offered": 1}
    assert [fix.wins for fix in Guard().patterns()[0].fixes] == [2]


def test_the_past_does_not_undo_a_revocation(cli):
    cli.json("audit", posting().save(), "--learn")
    cli.json("fixes", "revoke", cli.id("fix", "post_message"))
    before = cli.record("fix", "post_message")
    cli.json("audit", posting("two").save(), "--learn")
    assert cli.record("fix", "post_message") == before


def test_mining_the_same_transcript_counts_no_correction_twice(cli):
    path = Log().user().say("It is on Monday.").user("No, that's wrong.").save()
    cli.json("audit", path, "--learn")
    cli.json("mine", path)
    assert [pattern.count for pattern in Guard().patterns()] == [1]


def test_what_this_stores_guard_saw_live_is_not_counted_again(cli):
    guard = Guard()

    @self_heal(guard=guard, on_failure="return")
    def list_invoices(status):
        raise PermissionError(NO_KEY)

    cli.json("audit", Log().user().fail(result=list_invoices("unpaid")).save(), "--learn")
    assert [pattern.count for pattern in guard.patterns()] == [1]


def test_a_doubtful_claim_raises_no_pattern(cli):
    found = cli.json("audit", Log().user().say("I wrote out.csv.").save(), "--learn")
    assert (found["claims"]["total"], Guard().patterns()) == (1, [])


def test_a_list_of_messages_without_ids_may_be_copied_and_may_grow(cli):
    def learn(name, runs):
        Path(name).write_text((json.dumps({"messages": chat(["Error: order not found"])}) + "\n") * runs)
        cli.json("audit", name, "--learn")
        return [pattern.count for pattern in Guard().patterns()]

    assert [learn("a.jsonl", 2), learn("copy.jsonl", 2), learn("a.jsonl", 3), learn("a.jsonl", 3)] == [
        [2],
        [2],
        [3],
        [3],
    ]


@pytest.mark.parametrize(
    "recorded",
    [
        "channel must be a name without #",
        "Error: channel must be a name without #",
        "Error: ValueError: channel must be a name without #",
        "Error: ValueError('channel must be a name without #')\n Please fix your mistakes.",
        "Error executing tool post_message: channel must be a name without #",
        "<tool_use_error>Error: channel must be a name without #</tool_use_error>",
    ],
)
def test_a_live_exception_meets_the_pattern_however_the_host_wrapped_it(cli, recorded):
    log = Log().user().fail("post_message", {"channel": "#sales"}, recorded).call("post_message", {"channel": "sales"})
    cli.json("audit", log.save(), "--learn")
    guard = Guard()

    @self_heal(guard=guard, on_failure="return")
    def post_message(channel):
        raise ValueError("channel must be a name without #")

    assert "this error went away" in post_message("#sales")
    assert [pattern.count for pattern in guard.patterns()] == [2]


def long_ago(result):
    """Three failures, each after more quiet days than resolve a pattern."""
    log = Log(start=START - timedelta(days=400))
    for _ in range(3):
        log.user().fail(result=result).wait(90 * 86_400)
    return log.save()


def test_an_old_pattern_is_active_and_its_quiet_days_count_from_now(cli):
    before = datetime.now(UTC).replace(microsecond=0)
    cli.json("audit", long_ago("Error: status must be one of open, paid"), "--learn")
    [pattern] = Guard().patterns()
    assert (pattern.count, pattern.regressions, pattern.resolved_at) == (3, 0, None)
    assert pattern.last_seen < START < before <= pattern.watched_since


def test_old_files_do_not_reopen_a_resolved_pattern(cli):
    cli.json("audit", Log("new").user().fail().save(), "--learn")
    cli.json("patterns", "resolve", cli.id("pattern", "list_invoices"))
    cli.json("audit", long_ago(NO_KEY), "--learn")
    assert (Guard().patterns(), [each.count for each in Guard().patterns(resolved=True)]) == ([], [4])


@pytest.mark.parametrize("error", ["Error: 503 Service Unavailable", NO_KEY])
def test_an_old_outage_or_key_is_nothing_to_do(cli, error):
    cli.json("audit", long_ago(error), "--learn")
    assert [pattern.count for pattern in Guard().patterns()] == [3]
    assert cli.json("status")["to_do"] == []


def test_it_ends_with_the_lessons_that_a_guard_would_brief(cli):
    for number in range(2):
        log = Log(f"run{number}").user()
        wrong = {"command": f"gh pr diff {number} --stat", "description": "Show stats"}
        log.fail("Bash", wrong, "Exit code 1\nunknown flag: --stat")
        log.call("Bash", {"command": f"gh pr diff {number} --name-only", "description": "List files"}, "a.go")
        log.fail("Bash", {"command": "go test ./..."}, "Exit code 1\n--- FAIL: TestSum (0.00s)\nFAIL").save()
    found = cli.json("audit", "run*.jsonl", "--learn")
    [lesson] = found["lessons"]
    assert ("--name-only" in lesson, found["failures"]["total"], found["calls"]["feedback"]) == (True, 2, 2)
    assert cli("audit", "run*.jsonl").out.endswith(f"\n- {lesson}\n")
    assert lesson in cli("brief").out
    [thing] = cli.json("status")["to_do"]
    assert "--name-only" in cli.json(*thing["commands"][0].split()[1:])["rule"]["text"]


def test_as_in_the_hook_a_label_teaches_nothing_and_claude_codes_own_success_stands(cli):
    log = Log().user().fail("Bash", {"command": "deploy", "description": "Ship it"}, "Exit code 1\nError: bad target")
    log.call("Bash", {"command": "deploy", "description": "Ship it again"})
    log.call("WebFetch", {"url": "https://example.com/errors"}, "Error: 401 Unauthorized")
    found = cli.json("audit", log.save())
    assert (found["fixes"]["total"], found["failures"]["by_tool"]) == (0, {"Bash": 1})


@pytest.mark.parametrize("call_id", ["call_abcdefghijklmnopqrstuvwx", "c0"])
def test_a_log_of_requests_holds_each_failure_once(cli, call_id):
    history = json.loads(json.dumps(chat([f"Error: {NO_KEY}"])).replace('"c0"', f'"{call_id}"'))
    more = [{"role": "assistant", "content": "The key is missing."}, {"role": "user", "content": "Go on."}]
    for requests in (2, 4, 4):
        lines = (json.dumps({"messages": history + more * turns}) + "\n" for turns in range(requests))
        Path("requests.jsonl").write_text("".join(lines))
        found = cli.json("audit", "requests.jsonl", "--learn")
        assert (found["runs"], found["calls"]["total"], found["failures"]["total"]) == (1, 1, 1)
        assert found["repeats"] == {"within_runs": 0, "across_runs": 0}
        assert [pattern.count for pattern in Guard().patterns()] == [1]
