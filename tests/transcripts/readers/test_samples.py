import gzip
import json
import random
import sqlite3
from contextlib import closing

import pytest
import zstandard

from acc_guard._records.errors import InputError
from acc_guard._transcripts import reading
from tests.transcripts.readers.logs import SAMPLES, Miner, Recorder, entries, ids, pairs, sample_store, write

EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))["files"]
TEXT_FILES = [name for name in EXPECTED if not name.endswith(".sql")]


def two_frames(data):
    return zstandard.compress(data[:777]) + zstandard.compress(data[777:])


SAVED_AS = {
    "gzip": gzip.compress,
    "zstd": two_frames,
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "utf-16 in gzip": lambda data: gzip.compress(data.decode().encode("utf-16-be")),
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "no last line end": lambda data: data.rstrip(),
    "blanks": lambda data: b"\n" + data.replace(b"\n", b" \t\n\n"),
    "pretty": lambda data: "\n".join(json.dumps(json.loads(line), indent=2) for line in data.splitlines()).encode(),
    "array": lambda data: json.dumps([json.loads(line) for line in data.splitlines()], indent=1).encode(),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_gives_what_a_human_typed_and_each_correction_is_an_exchange(name, tmp_path):
    path = sample_store(tmp_path) if name.endswith(".sql") else SAMPLES / name
    assert [(e.id, e.text) for e in entries(path, "human")] == [(row["id"], row["text"]) for row in EXPECTED[name]]
    answers = {answer for _, answer in pairs(path)}
    assert {row["text"] for row in EXPECTED[name] if row["correction"]} <= answers
    assert answers <= {row["text"] for row in EXPECTED[name][1:]}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", TEXT_FILES)
def test_a_sample_reads_alike_however_it_is_saved(name, form, tmp_path):
    path = tmp_path / "renamed"
    path.write_bytes(SAVED_AS[form]((SAMPLES / name).read_bytes()))
    assert [(e.kind, e.id, e.text) for e in entries(path)] == [(e.kind, e.id, e.text) for e in entries(SAMPLES / name)]
    miner = Miner()
    assert [exchange.id for exchange in miner.run(path)] == ids(SAMPLES / name)
    assert miner.run(path) == []


def mutated(value, chance):
    if chance.random() < 0.04:
        return chance.choice([None, True, -1, 1e300, "", "\ud800", [], {}, [[]], [None], {"type": []}, [{"type": {}}]])
    if isinstance(value, dict):
        return {key: mutated(item, chance) for key, item in value.items() if chance.random() > 0.02}
    return [mutated(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", [*TEXT_FILES, "lists"])
def test_any_field_may_hold_anything(name, tmp_path):
    call = {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    chat = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}], "timestamp": 1},
        {"role": "assistant", "content": "Yes", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "ok"}]},
        {"type": "constructor", "id": ["HumanMessage"], "kwargs": {"content": "No", "additional_kwargs": {}}},
    ]
    records = [{"id": "a", "tools": [call], "messages": chat}, chat, *chat]
    if name != "lists":
        records = [json.loads(line) for line in (SAMPLES / name).read_bytes().splitlines()]
    chance, path, texts = random.Random(1), tmp_path / "log", []
    for _ in range(60):
        path.write_text("\n".join(json.dumps(mutated(record, chance)) for record in records))
        try:
            texts += [entry.text for entry in reading.entries(path, Recorder())]
            texts += [exchange.user_text for exchange in Miner().run(path)]
        except InputError:
            continue
    assert {type(text) for text in texts} == {str}


def test_one_message_has_one_id_in_the_store_its_export_and_its_archive(tmp_path):
    store = sample_store(tmp_path)
    with closing(sqlite3.connect(store)) as connection:
        rows = connection.execute("SELECT event_json FROM transcript_events WHERE session_id LIKE 'ae%' AND seq < 22")
        archive = write(tmp_path / "archive", *(json.loads(text) for (text,) in rows))
    exported = ids(SAMPLES / "openclaw-2026.9-export-events.jsonl")
    assert len(exported) == 3
    assert exported == ids(archive) == ids(store)[:3]
