import gzip
import json

import pytest
import zstandard

from acc_guard._transcripts import entries, reading
from tests.transcripts.readers.logs import (
    SAMPLES,
    Miner,
    Recorder,
    append,
    assistant,
    claw,
    ids,
    jsonl,
    session,
    user,
    write,
)

CHAT = [user("A"), assistant("B " * 600), user("不对"), assistant("C", ok=True, n=-1.5), user("不对")]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "s1.jsonl"


@pytest.fixture
def miner():
    return Miner()


def long_session(turns=3000):
    return session(*(f"Text {n} " * 20 for n in range(2 * turns)))


@pytest.mark.parametrize(
    "data",
    [
        jsonl(*CHAT),
        jsonl({"messages": CHAT[2:]}, {"messages": CHAT[2:]}),
        (SAMPLES / "claude-code.jsonl").read_bytes(),
        (SAMPLES / "openclaw-2026.1-channel.jsonl").read_bytes().replace(b"\n", b"\r\n"),
    ],
    ids=["messages", "conversations", "claude", "openclaw"],
)
def test_a_file_that_grows_by_any_steps_gives_each_exchange_once(data, log, miner):
    found = []
    for at in range(0, len(data), 7):
        append(log, data[at : at + 7])
        found += miner.run(log)
        assert miner.recorder.passed == []
    assert [(e.id, e.line) for e in found] == [(e.id, e.line) for e in Miner().run(log)]
    assert len(found) >= 2


def test_a_list_that_is_still_being_written_is_not_called_broken(log, miner):
    data, found = jsonl(CHAT[2:], CHAT[2:]), set()
    for at in range(len(data)):
        append(log, data[at : at + 1])
        found |= {exchange.id for exchange in miner.run(log)}
        assert miner.recorder.passed == []
    assert found == set(ids(log))
    assert len(found) == 2


def test_a_second_run_parses_only_what_was_appended_and_pairs_across_the_mark(log, miner):
    append(write(log, *long_session(), claw("a", assistant("Here."))), b"oops\n")
    miner.run(log)
    assert (miner.recorder.size, len(miner.recorder.passed)) == (log.stat().st_size, 1)
    assert miner.run(log) == []
    assert miner.recorder.size <= 4096
    append(log, jsonl(claw("b", user("No."))))
    assert (miner.pairs(log), miner.recorder.passed) == ([("Here.", "No.")], [])
    assert len(miner.marks) == 1


def test_an_edit_far_before_the_mark_is_noticed(log, miner):
    miner.run(write(log, *long_session(300)))
    log.write_bytes(log.read_bytes().replace(b"Text 200 ", b"Edit 200 ") + jsonl(claw("b", user("No."))))
    assert any(said.startswith("Edit 200") for _, said in miner.pairs(log))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_a_rotated_file_gives_only_what_was_added_before_it_was_rotated(pack, log, miner):
    miner.run(write(log, *session("A", "B", "No.", "C")))
    rotated = log.with_name("s1.jsonl.reset.1")
    rotated.write_bytes(pack(log.read_bytes() + jsonl(claw("x", user("Still no.")))))
    write(log, *session("D", "E", "New.", name="s2"))
    assert miner.pairs(log) == [("E", "New.")]
    assert miner.pairs(rotated) == [("C", "Still no.")]
    assert miner.run(rotated) == miner.run(log) == []


@pytest.mark.parametrize("texts", [("A", "B", "N"), ("A", "B", "Na.", "C"), ("A", "B", "No, and more. " * 30, "C")])
def test_a_file_that_was_cut_or_rewritten_is_read_again(texts, log, miner):
    miner.run(write(log, *session("A", "B", "No.", "C")))
    miner.marks = {key: mark | {"stamp": [mark["stamp"][0], 0]} for key, mark in miner.marks.items()}
    assert miner.pairs(write(log, *session(*texts))) == [("B", texts[2].strip())]


def test_a_long_file_that_was_rewritten_longer_is_read_again(log, miner):
    old = long_session(300)
    miner.run(write(log, *old))
    assert len(miner.run(write(log, *old[:3], claw("x", user("No.")), *old[3:]))) == 300


def test_files_that_open_alike_keep_a_mark_each(tmp_path, miner):
    paths = [write(tmp_path / text, user("A"), assistant("B"), user(text)) for text in ("No.", "Na.")]
    assert [miner.pairs(path) for path in paths] == [[("B", "No.")], [("B", "Na.")]]
    assert [miner.run(path) for path in paths] == [[], []]


def test_a_document_is_read_again_only_when_it_has_changed(log, miner):
    log.write_text(json.dumps(CHAT[:3], indent=1))
    [first] = miner.run(log)
    packed = log.with_name("packed")
    packed.write_bytes(gzip.compress(log.read_bytes()))
    assert miner.run(log) == miner.run(packed) == []
    log.write_text(json.dumps(CHAT, indent=1))
    again, new = miner.run(log)
    assert first.id == again.id != new.id


def test_a_run_that_dies_goes_on_from_its_last_checkpoint(log, miner, monkeypatch):
    monkeypatch.setattr(reading, "_CHECKPOINT_EVERY", 1)
    stored = []
    for item in reading.messages(write(log, *long_session()), Recorder()):
        if isinstance(item, entries.Checkpoint):
            miner.marks[item.key] = item.mark
            break
        if item.assistant_text:
            stored.append(item.id)
    rest = [exchange.id for exchange in miner.run(log)]
    assert stored
    assert rest
    assert stored + rest == ids(log)


def test_a_mark_is_short_and_holds_no_secret(log, miner):
    miner.run(write(log, *session("A", "Use password=hunter2hunter2 now. " + "More. " * 5000)))
    stored = json.dumps(miner.marks)
    assert "Use password" in stored
    assert "hunter2" not in stored
    assert len(stored) < 1500


@pytest.mark.parametrize("damage", [{"reader": 2}, {"offset": "x"}, {"offset": -4}, {"threads": {"a": 1}}])
def test_a_damaged_mark_costs_only_a_second_reading(damage, log, miner):
    first = miner.run(write(log, *session("A", "B", "No.")))
    miner.marks = {key: mark | {"stamp": []} | damage for key, mark in miner.marks.items()}
    assert miner.run(log) == first
