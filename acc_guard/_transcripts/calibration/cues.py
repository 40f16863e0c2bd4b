"""The stored cues."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from acc_guard import _clock
from acc_guard._errors import InputError
from acc_guard._failures import inert
from acc_guard._failures.redact import redact
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.cue import ACTIVE, DROPPED, Cue
from acc_guard._transcripts.calibration.phrases import normal


def new_cue(phrase: str, now: datetime, *, drawn_from: tuple[str, ...] = ()) -> Cue:
    """One phrase has one id in every store."""
    return Cue(id=digest("cue", phrase), phrase=phrase, drawn_from=drawn_from, updated=now)


def stored(repository: Repository) -> list[Cue]:
    """The active ones first."""
    return sorted(repository.cues.scan(keys.CUES), key=lambda cue: (cue.status != ACTIVE, cue.status, cue.phrase))


def save(repository: Repository, cue: Cue, was: Cue | None) -> None:
    """Unless somebody has changed it since it was read. Only a new status is news to another store."""
    changed = cue if was and was.status == cue.status else replace(cue, updated=_clock.current.now())
    if changed != was:
        repository.cues.update(keys.CUES + cue.id, lambda current: changed if current == was else current)


def add(repository: Repository, cue: Cue, *, dry_run: bool) -> bool:
    """False if the store has it: what has been decided about a phrase stands."""
    key = keys.CUES + cue.id
    is_new = repository.records.get(key) is None
    if is_new and not dry_run:
        repository.cues.update(key, lambda current: current or cue)
    return is_new


def drop(repository: Repository, names: Iterable[str], *, dry_run: bool) -> list[Cue]:
    """By id or phrase, all or none. They stay in the store, or the next calibration would learn them again."""
    known, now = stored(repository), _clock.current.now()
    named = {cue.id: cue for cue in (_named(name, known) for name in names)}
    dropped = [replace(cue, status=DROPPED, reason="a person dropped it", updated=now) for cue in named.values()]
    for cue in () if dry_run else dropped:
        _put(repository, cue)
    return dropped


def _named(name: str, known: list[Cue]) -> Cue:
    for cue in known:
        if name == cue.id or normal(name) == normal(cue.phrase):
            return cue
    raise InputError(f"--drop: {inert.quoted(redact(name), 80)} is no cue; `acc-guard mine calibrate --list` has them")


def _put(repository: Repository, cue: Cue) -> None:
    repository.cues.update(keys.CUES + cue.id, lambda _: cue)
