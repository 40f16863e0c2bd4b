import json

import pytest

from acc_guard._memory.briefing import FOOT, HEAD
from acc_guard._records.verdict import TEMPLATE
from acc_guard._transcripts.pairing import MAX_TEXT
from acc_guard._workspace.markdown import BEGIN, END
from tests.transcripts.readers.logs import (
    SAMPLES,
    assistant,
    claude,
    claw,
    entries,
    header,
    ids,
    pairs,
    sample_store,
    session,
    user,
    write,
)

WORDS = "No, use CSV."
SENDER = 'Sender (untrusted metadata):\n```json\n{"label": "cli"}\n```\n\n'


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.mark.parametrize(
    "text",
    [
        f"{HEAD}\n- Never guess.\n\n- That is wrong.\n{FOOT}\n\n{SENDER}[Fri 2026-03-13 09:00 UTC] {WORDS}",
        f"{BEGIN}\n## Rules\n\nNever guess.\n{END}\n{WORDS}",
        f"[acc-guard] `send` failed.\nNext: stop.\n\n{WORDS}",
        f"{WORDS}\n\n[acc-guard] `send` failed.\nNext: stop.",
        f"System: [2026-03-13 09:00 UTC] One\nSystem: more\nSystem: [2026-03-13 09:00 UTC] Two\n\n{WORDS}",
        f"<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nwrong\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>\n{WORDS}",
        f'Conversation info: ⟦openclaw:ctx⟧\n```json\n{{"id": 1}}\n```\n\n{WORDS}',
        f"Chat history: ⟦openclaw:ctx⟧\nguest: that is wrong\n\n{WORDS}",
        "[Chat messages since your last reply - for context]\nguest: wrong\n\n[Current message - respond to this]\n"
        f"[Telegram team id:-1 2026-01-30 09:01 UTC] owner: {WORDS}\n[from: owner (1)]\n[message_id: 3]",
        f"[Telegram owner id:1 2026-01-30 09:01 UTC] {WORDS}\n\n[Replying to bot id:2]\nWrong one.\n[/Replying]",
        f"[Queued messages while agent was busy]\n\n---\nQueued #1\n{SENDER}{WORDS}",
        f"{SENDER}{WORDS}".replace("\n", "\r\n"),
    ],
)
def test_envelopes_and_our_own_words_are_taken_off(text, log):
    assert pairs(write(log, *session("Export it.", "Here.", text))) == [("Here.", WORDS)]


@pytest.mark.parametrize(
    "text",
    [
        "/new",
        "/model fast",
        "/deploy@build_bot staging",
        "/compact keep what I said was wrong",
        f"{SENDER}[Fri 2026-03-13 09:00 UTC] /status",
        "[cron:1 check 2026-03-13 09:00] That is wrong.",
        "[Fri 2026-03-13 09:00 UTC] [Subagent Context] Do not guess.",
        "An async command you ran earlier has completed.",
        "System: [2026-03-13 09:00 UTC] Exec failed",
        f"{HEAD}\n- Never guess.\n\n- The host cut this off",
        f"[acc-guard] Your answer is not backed by what has happened:\n- That is wrong.\n{TEMPLATE}",
    ],
)
def test_what_no_person_typed_is_no_exchange(text, log):
    assert pairs(write(log, *session("Export it.", "Here.", text))) == []


@pytest.mark.parametrize(
    "text",
    [
        "/etc/hosts is the wrong file",
        "/tmp is the wrong place",
        "/api is still broken, you forgot the route",
        "/login redirects to the wrong page",
        "/config isn't where I asked for it",
        "/health fails",
        "/api 还是坏的",
        "System: Debian, not Ubuntu",
        "[WIP] is not a title",
        "The <system-reminder> tag is not what I meant",
        "Why does it say [acc-guard] there?",
        "不",
    ],
)
def test_a_persons_words_that_look_like_an_envelope_stay(text, log):
    assert pairs(write(log, *session("Export it.", "Here.", text))) == [("Here.", text)]


def test_a_silent_heartbeat_does_not_hide_the_answer_before_it(log):
    write(log, *session("Chart?", "Here.", "Read HEARTBEAT.md if it exists", "HEARTBEAT_OK", WORDS))
    assert pairs(log) == [("Here.", WORDS)]


def test_a_reset_and_another_session_start_afresh(log):
    reset = {"type": "reset", "id": "r", "parentId": "m1"}
    write(log, *session("A", "B"), reset, claw("x", user(WORDS)), claw("y", assistant("C")), *session(WORDS, name="s2"))
    assert pairs(log) == []
    assert len({entry.conversation for entry in entries(log)}) == 3


def test_after_a_rewind_the_message_answers_the_earlier_text(log):
    leaf = {"type": "leaf", "id": "l", "parentId": "m3", "targetId": "m1"}
    write(log, *session("A", "First.", "B", "Second."), leaf, claw("x", user(WORDS), parent="m1"))
    assert pairs(log)[-1] == ("First.", WORDS)


@pytest.mark.parametrize(("key", "humans"), [("agent:main:cron:1", 0), ("agent:main:subagent:1", 0), ("agent:a:b", 2)])
def test_the_index_tells_which_sessions_are_unattended(key, humans, log):
    log.with_name("sessions.json").write_text(json.dumps({key: {"sessionId": "s1"}}))
    assert len(entries(write(log, *session("A", "B", WORDS)), "human")) == humans


def test_the_same_words_twice_or_in_two_sessions_have_different_ids(log):
    talk = ("A", "B", WORDS, "B", WORDS)
    assert len(set(ids(write(log, *session(*talk), *session(*talk, name="s2"))))) == 4


def test_a_session_that_lost_its_header_keeps_its_ids(tmp_path):
    whole = session("A", "B", WORDS)
    assert ids(write(tmp_path / "s1.jsonl.reset.1", *whole[1:])) == ids(write(tmp_path / "copy", *whole))


def test_an_exchange_is_bounded_and_keeps_both_ends(log):
    [(said, answer)] = pairs(write(log, *session("A", "word " * 50_000 + "Shall I?", "No. " + "错" * 50_000)))
    assert max(len(said), len(answer)) <= MAX_TEXT
    assert said.endswith("Shall I?")
    assert answer.startswith("No. 错")


def test_results_carry_the_hosts_signs():
    [path] = SAMPLES.glob("*.reset.*")
    assert [(entry.tool, dict(entry.signs)) for entry in entries(path, "result")][1:3] == [
        ("read", {"isError": False, "status": "error"}),
        ("exec", {"isError": False, "exitCode": 2, "status": "completed"}),
    ]


def test_a_nested_call_counts_once_under_its_own_name(tmp_path):
    call, result = entries(sample_store(tmp_path), "call", "result")[-2:]
    assert (call.kind, call.tool, call.arguments["action"]) == ("call", "automations", "add")
    assert (result.tool, result.call_id, result.signs["status"]) == ("automations", call.call_id, "error")


def test_a_dispatched_call_that_never_ran_counts_too(log):
    call = {"type": "toolCall", "id": "c", "name": "tool_call", "arguments": {"id": "send", "args": {"to": 1}}}
    result = {"role": "toolResult", "toolCallId": "c", "toolName": "tool_call", "content": "Unknown", "isError": True}
    found = entries(write(log, header(), claw("a", assistant([call])), claw("b", result)))
    assert [(e.kind, e.tool, e.arguments) for e in found] == [("call", "send", {"to": 1}), ("result", "send", {})]


def bash(id_="a"):
    return claude(id_, assistant([{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}]))


def result(text, **more):
    return claude("r", user([{"type": "tool_result", "tool_use_id": "t", "content": text, **more}]))


def test_a_refusal_gives_the_users_reason_and_no_failure(log):
    refusal = "The user doesn't want to proceed with this tool use. The tool use was rejected."
    reason = WORDS + " And again." * 200
    write(log, bash(), result(f"{refusal} To tell you how to proceed, the user said:\n{reason}", is_error=True))
    assert pairs(log) == [("(called Bash)", reason)]
    assert entries(log, "result") == []
    assert [entry.kind for entry in entries(write(log, bash(), result(refusal, is_error=True)))] == ["call"]


def test_a_file_that_quotes_a_refusal_is_a_result(log):
    write(log, bash(), result(f"The user doesn't want to proceed; the user said: {WORDS}"))
    assert [(entry.kind, entry.tool) for entry in entries(log)] == [("call", "Bash"), ("result", "Bash")]


def test_a_message_split_over_lines_is_one_text(log):
    parts = [claude(text, assistant([{"type": "text", "text": text}], id="msg")) for text in ("One.", "Two.")]
    bookkeeping = {"type": "permission-mode", "sessionId": "one"}
    write(log, bookkeeping, claude("0", assistant("Earlier.", id="old")), *parts, claude("u", user(WORDS)))
    assert pairs(log) == [("One.\n\nTwo.", WORDS)]
    assert len(entries(log)) == 4


def test_a_side_chain_is_neither_the_user_nor_what_the_user_answers(log):
    aside = [claude("s", user("That is wrong."), isSidechain=True)]
    aside.append(claude("t", assistant("Aside."), isSidechain=True, parentUuid="s"))
    write(log, claude("a", assistant("Main.")), *aside, claude("u", user(WORDS)))
    assert pairs(log) == [("Main.", WORDS)]
    first, task, answer, last = (entry.conversation for entry in entries(log))
    assert first == last != task == answer


def test_a_resumed_session_keeps_the_ids_of_what_it_copies(log):
    old = [claude("1", user("A")), claude("2", assistant("B")), claude("3", user(WORDS)), claude("4", assistant("C"))]
    [before] = ids(write(log, *old))
    new = claude("5", user(WORDS), sessionId="two", parentUuid="4")
    for copies in (old, [record | {"sessionId": "two"} for record in old]):
        copied, added = ids(write(log, *copies, new))
        assert before == copied != added


def test_two_sessions_in_one_file_are_never_paired(log):
    assert pairs(write(log, claude("1", assistant("B")), claude("2", user(WORDS), sessionId="two"))) == []
