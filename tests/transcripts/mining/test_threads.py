"""Logs in which each message names its conversation."""

import os
from pathlib import Path

import pytest

from acc_guard._transcripts import marks, pairing
from tests.transcripts.mining.talk import ANSWER, SURE, total
from tests.transcripts.readers.logs import append, assistant, claude, jsonl, pairs, user, write

LOG = Path("log.jsonl")


def each(message, count=30):
    return [message | {"conversation_id": f"c{number}"} for number in range(count)]


@pytest.fixture(params=[4, pairing.MAX_THREADS])
def _in_memory(request, monkeypatch):
    for module in (pairing, marks):
        monkeypatch.setattr(module, "MAX_THREADS", request.param)


@pytest.mark.usefixtures("_in_memory")
@pytest.mark.parametrize("mined_between", [True, False])
@pytest.mark.parametrize("rotated", [True, False])
def test_every_reply_is_paired_across_marks_and_files(cli, repository, rotated, mined_between):
    write(LOG, *each(user("Write the report.")), *each(assistant(ANSWER)))
    if mined_between:
        cli("mine", "log.jsonl*")
    if rotated:
        LOG.rename("log.jsonl.1")
    append(LOG, jsonl(*each(user(SURE))))
    for path in Path().glob("log.jsonl*"):
        os.utime(path, (1_780_000_000, 1_780_000_000))
    assert cli.json("mine", "log.jsonl*")["corrections"] == 30
    append(LOG, jsonl(*each(assistant(ANSWER)), *each(user(SURE))))
    assert cli.json("mine", "log.jsonl*")["corrections"] == 30
    for again in ("log.jsonl", "log.jsonl*"):
        cli("mine", again, "--full")
    assert total(repository) == 60


@pytest.mark.usefixtures("_in_memory")
def test_a_limit_loses_and_repeats_none(cli, repository):
    write(LOG, *(each(assistant(ANSWER), 6) + each(user(SURE), 6)) * 2)
    assert [cli.json("mine", LOG, "--limit", 5)["exchanges"] for _ in range(4)] == [5, 5, 2, 0]
    assert total(repository) == 12


def test_a_first_message_is_never_paired_with_what_came_later_or_elsewhere(cli, repository):
    def log(path, opening, **when):
        Path(path).parent.mkdir(exist_ok=True)
        write(Path(path), *each(user(opening, **when), 1), *each(assistant(f"{ANSWER} {path}", **when), 1))
        assert cli.json("mine", path)["exchanges"] == 0

    log("a/log", SURE, timestamp="2026-03-14T09:00:00Z")
    log("a/rewritten", SURE, timestamp="2026-03-14T09:00:00Z")
    log("a/older", SURE, timestamp="2026-03-13T09:00:00Z")
    log("b/log", f"{SURE} Again.")
    assert total(repository) == 0


def test_a_threads_mark_holds_no_secret(cli, repository):
    write(LOG, assistant("Use password=hunter2hunter2 now.", thread_id="sk-proj-" + "a1B2c3D4" * 5))
    cli("mine", LOG)
    stored = str(list(repository.records.scan("local/")))
    assert ("Use password" in stored, "hunter2" in stored, "a1B2" in stored) == (True, False, False)


def test_joined_sessions_are_all_kept_in_the_files_mark(cli):
    write(LOG, *(claude(f"a{n}", assistant(ANSWER), sessionId=f"s{n}") for n in range(30)))
    cli("mine", LOG)
    append(LOG, jsonl(*(claude(f"u{n}", user(SURE), sessionId=f"s{n}", parentUuid=f"a{n}") for n in range(30))))
    assert cli.json("mine", LOG)["corrections"] == len(pairs(LOG)) > 16
