"""Adding notes. A marker, found by the text's digest, names the one episode into which all its repeats merge."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, UTC, datetime

from acc_guard import _clock
from acc_guard._errors import ConfigError, RecordError
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import tombstones
from acc_guard._memory.bank import Bank
from acc_guard._memory.grading import grade_text
from acc_guard._patterns.episodes import is_note_of
from acc_guard._records.codec import to_json
from acc_guard._records.episode import Episode, episode_id
from acc_guard._records.fact import fact_id

MAX_TAGS, MAX_TAG_CHARS, MAX_SOURCE_CHARS = 50, 100, 2000
_REPEATED_AT = "repeated_at"
_TRIES = 5
_latest = threading.local()


def add(
    bank: Bank, text: str, *, at: datetime | None = None, source: str | None = None, tags: Iterable[str] = ()
) -> Episode:
    """The stored note, which is an earlier one if this repeats it. Raises ConfigError."""
    text, at = _checked_text(text, bank.settings.memory.max_chars), _checked_time(at)
    note = Episode(
        id=episode_id(at, _serial()),
        kind="note",
        at=at,
        agent=bank.agent,
        text=text,
        source="" if source is None else _label("source", source, MAX_SOURCE_CHARS),
        tags=_checked_tags(tags),
        grade=grade_text(text, bank.settings),
        data={"added": True},
    )
    stored, is_new = _store(bank, note, lambda old: _repeated(old, note))
    if not is_new and bank.trace(stored.id):
        # To say it again is to recall it: it leaves the archive, and may outrank what contradicted it since.
        now = _clock.current.now()
        bank.change_trace(stored.id, lambda old: replace(old, archived_at=None, accessed_at=now, distilled=False))
    return stored


def keep(bank: Bank, episode: Episode) -> tuple[Episode, bool]:
    """Store a ready note, unless its exact repeat is there. Returns the stored one, and whether it is new."""
    tags = tuple(dict.fromkeys(map(_safe, episode.tags)))
    note = replace(episode, kind="note", text=_safe(episode.text), source=_safe(episode.source), tags=tags)
    if known := bank.repository.episodes.note(note.agent, note.text):
        return known, False
    return _store(bank, note, lambda old: old)


def same_note(bank: Bank, text: str) -> str | None:
    """The id of the note that this text would repeat."""
    note = bank.repository.episodes.note(bank.agent, _safe(text))
    return note.id if note else None


def stated_at(episode: Episode) -> datetime:
    """When it was last said, repeats included."""
    with suppress(KeyError, TypeError, ValueError):
        return max(episode.at, datetime.fromisoformat(episode.data[_REPEATED_AT]))
    return episode.at


def _store(bank: Bank, note: Episode, merge: Callable[[Episode], Episode]) -> tuple[Episode, bool]:
    """The marker comes first. Whoever then finds no episode under its id writes one, so a crash loses no repeat."""
    log, id_, is_new = bank.repository.episodes, None, False

    def change(old: Episode | None) -> Episode:
        nonlocal is_new
        is_new = old is None
        if old is None:
            return replace(note, id=id_ or note.id)
        return merge(old) if is_note_of(old, note.agent, note.text) else old

    is_revived = tombstones.lift(bank, note.text)
    for _ in range(_TRIES):
        id_ = log.claim(note, instead_of=id_)
        with suppress(RecordError):  # A damaged note is left as it is, and this one takes its place.
            if (stored := log.amend(id_, change)) and is_note_of(stored, note.agent, note.text):
                if is_revived:
                    tombstones.lift_id(bank, fact_id(note.agent, stored.id))
                return stored, is_new
        if id_ == note.id:
            note = replace(note, id=episode_id(note.at, _serial()))
    raise RecordError("the note could not be stored; run `acc-guard doctor`")


def _repeated(old: Episode, new: Episode) -> Episode:
    return replace(
        old,
        repeats=old.repeats + 1,
        tags=tuple(dict.fromkeys((*old.tags, *new.tags)))[: max(MAX_TAGS, len(old.tags))],
        source=old.source or new.source,
        data={**old.data, _REPEATED_AT: to_json(max(stated_at(old), new.at))},
    )


def _serial() -> str:
    """It rises even when the clock does not, so that notes with one time keep their order."""
    _latest.tick = max(int(_clock.current.now().timestamp() * 1e6), getattr(_latest, "tick", 0) + 1)
    return f"{_latest.tick:013x}{os.urandom(2).hex()}"


def _safe(text: str) -> str:
    return redact(text, limit=sys.maxsize).strip()


def _checked_text(text: object, limit: int) -> str:
    if not isinstance(text, str):
        raise ConfigError(f"a note must be text, not {type(text).__name__}")
    if len(text) > limit:
        raise ConfigError(f"the note has {len(text):,} characters, and memory.max_chars is {limit:,}; split it")
    if not (safe := _safe(text)):
        raise ConfigError("the note is empty")
    return safe


def _checked_time(at: object) -> datetime:
    if at is None:
        return _clock.current.now()
    if not isinstance(at, datetime):
        raise ConfigError(f"at must be a datetime, not {type(at).__name__}")
    if not MINYEAR < at.year < MAXYEAR:
        raise ConfigError("at is out of range")
    return at.replace(tzinfo=UTC) if at.utcoffset() is None else at.astimezone(UTC)


def _checked_tags(tags: object) -> tuple[str, ...]:
    if isinstance(tags, str | bytes | Mapping) or not isinstance(tags, Iterable):
        raise ConfigError(f'tags must be a list of texts, such as ["deploy"], not {type(tags).__name__}')
    names = tuple(filter(None, dict.fromkeys(_label("a tag", tag, MAX_TAG_CHARS) for tag in tags)))
    if len(names) > MAX_TAGS:
        raise ConfigError(f"a note can have at most {MAX_TAGS} tags")
    return names


def _label(what: str, text: object, limit: int) -> str:
    if not isinstance(text, str):
        raise ConfigError(f"{what} must be text, not {type(text).__name__}")
    if len(text) > limit:
        raise ConfigError(f"{what} can have at most {limit:,} characters")
    return printable(_safe(text))
