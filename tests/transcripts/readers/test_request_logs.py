"""Logs in which each record holds the whole history so far."""

import json

import pytest

from tests.transcripts.readers.logs import Miner, append, assistant, entries, ids, jsonl, pairs, user, write

CHAT = [user("Export it."), assistant("As text."), user("No, CSV."), assistant("Done."), user("Send it.")]
OTHER = [user("Export it."), assistant("As text."), user("Thanks."), assistant("Welcome."), user("Bye.")]
PAIRS = [("As text.", "No, CSV."), ("Done.", "Send it.")]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "requests.jsonl"


def requests(chat, **fields):
    return [{"messages": chat[:end], **fields} for end in range(1, len(chat) + 1, 2)]


def answered(chat):
    """With a system prompt, an id and a time that change, and the reply beside each request."""
    return [
        {
            "id": f"request-{end}",
            "timestamp": 1_780_000_000 + end,
            "messages": [{"role": "system", "content": f"It is 9:0{end}."}] * (end > 1) + chat[:end],
            "choices": [{"message": reply | {"refusal": None}} for reply in chat[end : end + 1]],
        }
        for end in (1, 3, 5)
    ]


@pytest.mark.parametrize(
    "data",
    [
        jsonl(*requests(CHAT)),
        jsonl(*requests(CHAT, thread_id="t"), {"messages": CHAT, "thread_id": "t"}),
        jsonl(*answered(CHAT)),
        jsonl(requests(CHAT)),
        json.dumps(requests(CHAT), indent=1).encode(),
    ],
    ids=["bare", "named", "answered", "one line", "document"],
)
def test_a_record_that_extends_another_continues_its_conversation(data, log):
    log.write_bytes(data)
    assert [entry.text for entry in entries(log)] == [message["content"] for message in CHAT]
    assert len({entry.conversation for entry in entries(log)}) == 1
    assert pairs(log) == PAIRS


@pytest.mark.parametrize("other", [OTHER, CHAT])
def test_conversations_may_interleave_and_span_runs(other, log):
    miner, found = Miner(), []
    for record in (each for both in zip(requests(CHAT), requests(other), strict=True) for each in both):
        append(log, jsonl(record))
        found += [exchange.id for exchange in miner.run(log)]
    told = {}
    for entry in entries(log):
        told.setdefault(entry.conversation, []).append(entry.text)
    assert list(told.values()) == [[message["content"] for message in chat] for chat in (CHAT, other)]
    assert (found, len(set(found))) == (ids(log), 4)


def test_a_result_is_matched_with_a_call_of_an_earlier_record(log):
    call = assistant(None, tool_calls=[{"id": "c", "function": {"name": "read", "arguments": "{}"}}])
    chat = [user("Read it."), call, {"role": "tool", "tool_call_id": "c", "content": "No such file"}]
    steps = [(entry.kind, entry.tool) for entry in entries(write(log, chat[:2], chat))]
    assert steps == [("human", ""), ("call", "read"), ("result", "read")]


@pytest.mark.parametrize(
    "records",
    [
        [CHAT, CHAT],
        [CHAT, OTHER],
        [CHAT, CHAT[:3]],
        [{"messages": CHAT[:3], "thread_id": "a"}, {"messages": CHAT, "thread_id": "b"}],
        [[each | {"timestamp": 1_780_000_000} for each in CHAT[:3]], [each | {"timestamp": 1} for each in CHAT]],
    ],
    ids=["identical", "same opening", "shorter", "other thread", "other times"],
)
def test_other_records_stay_apart(records, log):
    found = ids(write(log, *records))
    assert len({entry.conversation for entry in entries(log)}) == 2
    assert len(set(found)) == len(found) >= 3


def test_a_retried_or_edited_request_repeats_no_message(log):
    write(log, *requests(CHAT), CHAT, [*CHAT[:4], user("Print it.")])
    assert len(set(ids(log))) == 3
    assert len({entry.key for entry in entries(log)}) == len(CHAT) + 1


@pytest.mark.parametrize(
    "dated",
    [
        lambda at: [[each | {"timestamp": at} for each in CHAT]],
        lambda at: [each | {"created_at": at} for each in CHAT],
        lambda at: [each | {"timestamp": at, "id": str(n)} for n, each in enumerate(CHAT)],
        lambda at: [each | {"timestamp": at, "thread_id": "1"} for each in CHAT],
        lambda at: [{"messages": CHAT, "timestamp": at}],
    ],
)
def test_times_tell_the_same_words_apart(dated, log):
    days = [ids(write(log, *dated(f"2026-03-{day}T09:00:00Z"))) for day in (11, 12, 13, 13)]
    assert len({id_ for day in days for id_ in day}) == 6
