"""Crashes and rivals, at every write."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from acc_guard._cli import main
from acc_guard._config.places import locate
from acc_guard._config.settings import Settings
from acc_guard._memory.opening import open_for_commands
from acc_guard._records.turn import NO_CORRECTION, WAITING
from acc_guard._store.disk import DiskStore
from acc_guard._transcripts import tally, turns
from tests.transcripts.mining.talk import DOUBTFUL, PLAIN, SURE, Session, counts, said, total

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")


def opened(store):
    return closing(open_for_commands(locate(store, None, None), Settings(), pytest.fail))


@contextmanager
def before_write(number, act):
    """Yields a list that is not empty once that write has been reached."""
    update, writes, reached = DiskStore.update, itertools.count(), []

    def hooked(self, key, change):
        if next(writes) == number:
            reached.append(key)
            act()
        return update(self, key, change)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DiskStore, "update", hooked)
        yield reached


def is_killed(number, *argv):
    if not (child := os.fork()):
        try:
            with before_write(number, lambda: os.kill(os.getpid(), signal.SIGKILL)):
                os._exit(main([str(word) for word in argv]))
        finally:
            os._exit(70)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def assert_whole(repository, corrections):
    assert total(repository) == sum(episode.kind == "correction" for episode in repository.episodes) == corrections
    assert not any(turn.unsettled for turn in turns.stored(repository))
    assert not any(map(tally.receipts, repository.patterns()))


@pytest.mark.slow
@needs_fork
def test_a_miner_that_is_killed_before_any_write_loses_and_doubles_nothing(cli, tmp_path):
    Session("logs/a.jsonl", SURE, DOUBTFUL, PLAIN)
    Session("logs/b.jsonl", SURE, SURE)
    cli("mine", "logs")
    for number in itertools.count():
        store = tmp_path / f"store{number}"
        if not is_killed(number, "mine", "logs", "--store", store):
            break
        assert cli.json("mine", "logs", "--store", store)["waiting"] == 1
        with opened(store) as repository:
            assert_whole(repository, 3)
            assert len(repository.notebook.all()) == 1
    assert number > 15


@needs_fork
def test_a_killed_review_is_finished_by_the_next_mine(cli, tmp_path):
    Session("a.jsonl", PLAIN)
    for number in itertools.count():
        store = tmp_path / f"store{number}"
        with opened(store) as repository:
            for id_ in "ab":
                turns.settle(repository, said(id_))
            was_killed = is_killed(number, "mine", "review", "--accept", "a", "--pattern", "other", "--store", store)
            cli.json("mine", "a.jsonl", "--store", store)
            assert counts(repository) == ({"wrong_format": 1, "other": 1} if number else {"wrong_format": 2})
            assert_whole(repository, 2)
        if not was_killed:
            break
    assert number > 6


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        ({}, {"wrong_format": 2}),
        ({"id": "another"}, {"wrong_format": 3}),
        ({"judge": "person", "status": NO_CORRECTION}, {"wrong_format": 1}),
        ({"judge": "model", "name": "other"}, {"wrong_format": 1, "other": 1}),
        ({"status": WAITING}, {"wrong_format": 2}),
    ],
)
def test_a_rival_may_come_between_any_two_writes(tmp_path, verdict, expected):
    turn = said("a")
    for number in itertools.count():
        with opened(tmp_path / str(number)) as ours, opened(tmp_path / str(number)) as theirs:
            turns.settle(ours, said("earlier", 0.1))
            with before_write(number, lambda: turns.settle(theirs, replace(turn, **verdict))) as reached:
                turns.settle(ours, turn)
            if not reached:
                break
            assert counts(ours) == expected, reached
            assert_whole(ours, sum(expected.values()))
    assert number > 3


@pytest.mark.slow
def test_three_miners_at_once(cli, repository):
    for name in "abc":
        Session(f"logs/{name}.jsonl", *[SURE, PLAIN] * 20)
    miners = [subprocess.Popen([sys.executable, "-m", "acc_guard", "mine", "logs", "--json"]) for _ in range(3)]
    assert [miner.wait() for miner in miners] == [0, 0, 0]
    assert_whole(repository, 60)
