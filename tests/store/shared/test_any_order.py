"""Seeded runs of three machines, whose every exchange with the server may be cut off before or after it took effect."""

import random
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from acc_guard import StoreError
from acc_guard._config.places import locate
from acc_guard._config.settings import Settings
from acc_guard._memory.opening import open_for_commands, replica_at
from acc_guard._memory.patterns import failure_named
from acc_guard._store.shared import outbox, remote

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(6))
def test_the_copies_agree_and_the_counts_are_exact(server, tmp_path, monkeypatch, box, seed):
    dice, talking, odds = random.Random(seed), remote.Remote._talking, [0.05]

    @contextmanager
    def unreliable(self):
        if dice.random() < odds[0]:
            raise StoreError("the request was lost")
        with talking(self):
            yield
        if dice.random() < odds[0]:
            raise StoreError("the answer was lost")

    monkeypatch.setattr(remote.Remote, "_talking", unreliable)
    monkeypatch.setattr(outbox, "BATCH", dice.choice([2, 500]))
    places = [locate(server.url, tmp_path / name, None) for name in "abc"]
    machines = [(open_for_commands(p, Settings(), print, follows=False), replica_at(p, Settings())) for p in places]

    def settle():
        odds[0] = 0
        for _, replica in machines * 3:
            replica.sync()
        odds[0] = 0.05

    made = Counter()
    for _ in range(120):
        (repository, replica), draw, name = dice.choice(machines), dice.random(), dice.choice(["late", "rude", "wrong"])
        box.clock.advance(1)
        if draw < 0.5:
            repository.log(failure_named(name), agent="a", context=None, mitigation=None)
            made[name] += 1
        elif draw < 0.97:
            with suppress(StoreError):
                replica.sync(history=dice.random() < 0.3)
        else:
            settle()
            server.client.flushall()
            odds[0] = 0
            replica.restore(keeps_server=False)
            odds[0] = 0.05
    settle()
    for repository, replica in machines:
        assert {pattern.signature: pattern.count for pattern in repository.patterns()} == made
        assert (len(list(repository.episodes)), replica.waiting) == (made.total(), 0)
