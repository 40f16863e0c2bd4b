"""Adds notes to an agent's memory, grades items by their worth, and computes how they fade."""

import math
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import NamedTuple, TypeVar

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._dates import zoned
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import agent_records
from acc_guard._memory.agent_records import AgentRecords, Item
from acc_guard._memory.episodes import is_note_of
from acc_guard._memory.sentences import is_guidance
from acc_guard._records.codec import Json, to_json
from acc_guard._records.episode import (
    REPEATED_AT,
    UNDATED,
    Episode,
    Fact,
    Trace,
    episode_id,
    fact_id,
    is_archived,
    stated_at,
)
from acc_guard._records.errors import ConfigError, RecordError, StoreError

# Grading.

GRADES = ("S", "A", "B", "C")

# Anima's keywords and points. Each counts once, and an English one only as a whole word.
_STRONG = ("decisions?", "architectures?", "design(?:s|ed|ing)?", "lessons?", "principles?")
_WEAK = (
    "fix(?:e[sd]|ing)?",
    "implement(?:s|ed|ing|ations?)?",
    "learn(?:s|ed|t|ings?)?",
    "optimi[sz](?:e[sd]?|ing|ations?)",
)
_POINTS = (
    *((rf"\b{word}\b", 3) for word in _STRONG),
    *((rf"\b{word}\b", 1) for word in _WEAK),
    *((word, 3) for word in ("决策|決策", "架构|架構", "设计|設計", "教训|教訓", "原则|原則")),
    *((word, 1) for word in ("修复|修復", "实现|實現", "学习|學習", "优化|優化")),
)
# ASCII, so that a word ends where a Chinese character begins.
_KEYWORDS = [(re.compile(word, re.ASCII), points) for word, points in _POINTS]
_LONG, _VERY_LONG = 100, 200

_GRADED_BY = "graded_by"
_QUESTION = (
    "The note is from an agent's memory. How much is it worth keeping? S: a decision, principle or lesson that will "
    "shape much later work. A: knowledge or a preference that will be needed again. B: a useful detail. "
    'C: chatter, or of passing interest. Reply with one JSON object, whose key "note_grade" holds that one letter.'
)


def grade_text(text: str, settings: Settings) -> str:
    lower, limits = text.lower(), settings.memory
    score = sum(points for word, points in _KEYWORDS if word.search(lower))
    score += (len(text) > _LONG) + (len(text) > _VERY_LONG)
    floors = zip(GRADES, (limits.grade_s, limits.grade_a, limits.grade_b), strict=False)
    return next((grade for grade, floor in floors if score >= floor), "C")


def grade_of(item: Item, settings: Settings) -> str:
    return item.record.grade if item.record.grade in GRADES else grade_text(item.text, settings)


def regrade(memory: AgentRecords, only: Iterable[str] | None = None) -> int:
    """Have a model grade the newest notes that only the rules have graded, and return how many it did."""
    if not (models := memory.models.of("grading")):
        return 0
    items = (item.record for id_ in only or () if (item := memory.item(id_)))
    episodes = memory.episodes() if only is None else (each for each in items if isinstance(each, Episode))
    graded = 0
    newest = deque(filter(_awaits_model, episodes), maxlen=memory.settings.memory.model_calls)
    for note in list(reversed(newest))[: memory.grant("grading", len(newest))]:
        if reply := models.ask(_QUESTION, "grade-reply", {"Note": note.text}):
            graded += _set_grade(memory, note, reply["note_grade"].upper())
    return graded


def _awaits_model(episode: Episode) -> bool:
    """Return whether a model should grade an episode. A grade that came with an import stands."""
    is_by_rules = bool(episode.data.get("added")) or not episode.grade
    return episode.kind == "note" and is_by_rules and _GRADED_BY not in episode.data


def _set_grade(memory: AgentRecords, note: Episode, grade: str) -> bool:
    if grade != note.grade and (trace := memory.trace(note.id)) and trace.distilled:
        # Distilling may have passed it over for its old grade.
        memory.change_trace(note.id, lambda old: replace(old, distilled=False))
    stored = memory.repository.episodes.amend(
        note.id, lambda old: old and replace(old, grade=grade, data={**old.data, _GRADED_BY: "model"})
    )
    return stored is not None


# Adding. A marker, found by the text's digest, names the one episode into which all repeats of a note merge.
# Only a file that gives the same words for another day makes a note beside it, since that may be another event.

MAX_TAGS, MAX_TAG_CHARS, MAX_SOURCE_CHARS = 50, 100, 2000
_TRIES = 5
Stated = TypeVar("Stated", bound=Episode | Fact)
_latest = threading.local()


def add(
    memory: AgentRecords, text: str, *, at: datetime | None = None, source: str | None = None, tags: Iterable[str] = ()
) -> Episode:
    """Store a note and return it, or the earlier note that it repeats. Raise ConfigError for a bad argument."""
    text, at = _checked_text(text, memory.settings.memory.max_chars), _checked_time(at)
    note = Episode(
        id=episode_id(at, _serial()),
        kind="note",
        at=at,
        agent=memory.agent,
        text=text,
        source="" if source is None else _label("source", source, MAX_SOURCE_CHARS),
        tags=_checked_tags(tags),
        grade=grade_text(text, memory.settings),
        data={"added": True},
    )
    stored, is_new = _store(memory, note, lambda old: _repeated(old, note))
    if not is_new and memory.trace(stored.id):
        # To say it again is to recall it: it leaves the archive, and may outrank what contradicted it since.
        now = _clock.current.now()
        memory.change_trace(stored.id, lambda old: replace(old, archived_at=None, accessed_at=now, distilled=False))
    return stored


def keep(memory: AgentRecords, episode: Episode, *, beside: bool = False) -> tuple[Episode, bool]:
    """Store a ready note unless its exact repeat is there, or ``beside`` that. Return it, and whether it is new."""
    tags = tuple(dict.fromkeys(map(without_secrets, episode.tags)))
    note = replace(
        episode, kind="note", text=without_secrets(episode.text), source=without_secrets(episode.source), tags=tags
    )
    if beside:
        return memory.repository.episodes.amend(note.id, lambda old: old or note) or note, True
    if known := memory.repository.episodes.note(note.agent, note.text):
        return known, False
    return _store(memory, note, lambda old: old)


def same_note(memory: AgentRecords, text: str) -> str | None:
    """Return the id of the note that this text would repeat."""
    note = memory.repository.episodes.note(memory.agent, without_secrets(text))
    return note.id if note else None


def said_again(record: Stated, at: datetime) -> Stated:
    """Return the record as it is once it has been said at this time too."""
    data = {key: value for key, value in record.data.items() if key != UNDATED}
    at = max(stated_at(record), at)
    if isinstance(record, Fact):
        return replace(record, at=at, data=data, updated=_clock.current.now())
    return replace(record, data=data | {REPEATED_AT: to_json(at)})


def _store(memory: AgentRecords, note: Episode, merge: Callable[[Episode], Episode]) -> tuple[Episode, bool]:
    """Store or merge a note. The marker comes first, and whoever finds no episode under its id writes one."""
    log, id_, is_new = memory.repository.episodes, None, False

    def change(old: Episode | None) -> Episode:
        nonlocal is_new
        is_new = old is None
        if old is None:
            return replace(note, id=id_ or note.id)
        return merge(old) if is_note_of(old, note.agent, note.text) else old

    was_forgotten = agent_records.unforget_text(memory, note.text)
    for _ in range(_TRIES):
        id_ = log.claim(note, instead_of=id_)
        with suppress(RecordError):  # A damaged note is left as it is, and this one takes its place.
            if (stored := log.amend(id_, change)) and is_note_of(stored, note.agent, note.text):
                if was_forgotten:
                    agent_records.unforget_id(memory, fact_id(note.agent, stored.id))
                return stored, is_new
        if id_ == note.id:
            note = replace(note, id=episode_id(note.at, _serial()))
    raise RecordError("the note could not be stored; run `acc-guard doctor`")


def _repeated(old: Episode, new: Episode) -> Episode:
    return replace(
        said_again(old, new.at),
        repeats=old.repeats + 1,
        tags=tuple(dict.fromkeys((*old.tags, *new.tags)))[: max(MAX_TAGS, len(old.tags))],
        source=old.source or new.source,
    )


def _serial() -> str:
    """Return the end of a note's id. It rises even when the clock stands, so that notes keep their order."""
    now, following = int(_clock.current.now().timestamp() * 1e6), getattr(_latest, "tick", 0) + 1
    # Forgetting dates a note by its id, so the id must follow a clock that has been set back.
    _latest.tick = following if 0 < following - now < 500_000 else now
    return f"{_latest.tick:013x}{os.urandom(2).hex()}"


def without_secrets(text: str) -> str:
    """Redact a text and keep all the rest of it, however long it is."""
    return redact(text, limit=sys.maxsize).strip()


def _checked_text(text: object, limit: int) -> str:
    if not isinstance(text, str):
        raise ConfigError(f"a note must be text, not {type(text).__name__}")
    if len(text) > limit:
        raise ConfigError(f"the note has {len(text):,} characters, and memory.max_chars is {limit:,}; split it")
    if not (safe := without_secrets(text)):
        raise ConfigError("the note is empty")
    return safe


def _checked_time(at: object) -> datetime:
    if at is None:
        return _clock.current.now()
    if not isinstance(at, datetime):
        raise ConfigError(f"at must be a datetime, not {type(at).__name__}")
    if not MINYEAR < at.year < MAXYEAR:
        raise ConfigError("at is out of range")
    return zoned(at).astimezone(UTC)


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
    return printable(without_secrets(text))


# Fading, by Anima's form of the Ebbinghaus curve. Strength is computed on reading, and only accesses are stored.

BANDS = {"healthy": 0.7, "weakening": 0.5, "needs_review": 0.3, "forgetting": 0.1, "archivable": 0.0}
"""The bands of strength, each with its lowest value."""
_AT_FIRST = {"S": 1.0, "A": 0.8, "B": 0.6, "C": 0.4}
_UNGRADED = 0.5
_DAY = 86_400


class ItemStrength(NamedTuple):
    """Holds an item with its grade and its present strength."""

    item: Item
    grade: str
    strength: float
    is_cited: bool = False
    """Whether a fact or a draft rule stands for it."""
    accesses: int = 0

    @property
    def band(self) -> str:
        return band_of(self.strength)


def strength(grade: str, days: float, accesses: int, decay_days: float = 7.0) -> float:
    """Return the strength ``days`` after the last access. Each access slows the decay, up to threefold."""
    stability = min(3.0, 1 + 0.3 * min(max(accesses, 0), 10))
    return _AT_FIRST.get(grade, _UNGRADED) * math.exp(-max(days, 0.0) / (decay_days * stability))


def band_of(value: float) -> str:
    return next(band for band, lowest in BANDS.items() if value >= lowest)


def strength_of(
    item: Item, trace_of: Callable[[str], Trace | None], settings: Settings, now: datetime | None = None
) -> ItemStrength:
    """Return an item's strength. A hit on an episode counts for the fact that cites it, which search shows as one."""
    traces = list(filter(None, map(trace_of, (item.id, *_episodes_behind(item)))))
    # What has been stated again since its last hit is as fresh as that statement.
    since = max([stated_at(item.record), *(trace.accessed_at for trace in traces if trace.accessed_at)])
    days, grade = ((now or _clock.current.now()) - since).total_seconds() / _DAY, grade_of(item, settings)
    accesses = max((trace.accesses for trace in traces), default=0)
    return ItemStrength(item, grade, strength(grade, days, accesses, settings.memory.decay_days), False, accesses)


def strengths(memory: AgentRecords) -> list[ItemStrength]:
    """Return the strength of every item that is not archived."""
    return strengths_of(memory.items(), memory.traces(), memory.settings)


def strengths_of(items: Iterable[Item], traces: Mapping[str, Trace], settings: Settings) -> list[ItemStrength]:
    now = _clock.current.now()
    found = [strength_of(item, traces.get, settings, now) for item in items if not is_archived(traces.get(item.id))]
    citing = (each.item.record for each in found if each.item.kind in ("fact", "draft_rule"))
    cited = {id_ for fact in citing if isinstance(fact, Fact) for id_ in fact.sources}
    return [each._replace(is_cited=True) if each.item.id in cited else each for each in found]


def to_review(among: Iterable[ItemStrength], size: int) -> list[ItemStrength]:
    """Return the useful items that have lost half their strength, the most useful first and then the weakest."""
    faded = (each for each in among if each.strength <= _AT_FIRST.get(each.grade, _UNGRADED) / 2)
    return _by_use(faded)[:size]


def alerts(among: Iterable[ItemStrength]) -> list[ItemStrength]:
    """Return the useful items that are about to be forgotten, in the order of ``to_review``."""
    return _by_use(each for each in among if each.band == "forgetting")


def curves(memory: AgentRecords) -> Json:
    """Return all that ``fading`` needs, now or later, for as long as the store does not change."""
    alive = _by_use(each for each in strengths(memory) if each.band != "archivable")
    return {
        "at": _clock.current.now().timestamp(),
        "items": [[each.item.id, each.strength, each.accesses] for each in alive],
    }


def fading(known: Json, settings: Settings) -> list[str]:
    """Return the ids of the useful items that are about to be forgotten, from their ``curves``."""
    days, pace = (_clock.current.now().timestamp() - known["at"]) / _DAY, settings.memory.decay_days
    return [id_ for id_, was, used in known["items"] if band_of(was * strength("S", days, used, pace)) == "forgetting"]


def touch(memory: AgentRecords, id_: str) -> Trace | None:
    """Count one access."""
    now = _clock.current.now()
    return memory.change_trace(id_, lambda old: replace(old, accesses=old.accesses + 1, accessed_at=now))


def refresh(memory: AgentRecords, ids: Iterable[str]) -> None:
    """Count an access to each hit of a search. It never raises, since a store that is read-only must still answer."""
    for id_ in dict.fromkeys(ids):
        try:
            touch(memory, id_)
        except RecordError:
            continue
        except StoreError:
            return


def set_archived(memory: AgentRecords, id_: str, archived: bool) -> None:
    """Archive or restore an item. Nothing else changes, so that each undoes the other."""
    now = _clock.current.now()
    memory.change_trace(id_, lambda old: replace(old, archived_at=(old.archived_at or now) if archived else None))


def with_copies(memory: AgentRecords, ids: Iterable[str]) -> list[str]:
    """Return the ids, and those of the facts that were distilled from one of them and from nothing else."""
    found = dict.fromkeys(ids)
    copies = (fact for id_ in found if (fact := memory.fact(fact_id(memory.agent, id_))) and fact.sources == (id_,))
    return list(found | dict.fromkeys(fact.id for fact in copies))


def _episodes_behind(item: Item) -> tuple[str, ...]:
    return item.record.sources if isinstance(item.record, Fact) and item.kind == "fact" else ()


def _by_use(readings: Iterable[ItemStrength]) -> list[ItemStrength]:
    useful = ((use, each) for each in readings if (use := _usefulness(each)))
    return [each for _, each in sorted(useful, key=lambda pair: (-pair[0], pair[1].strength))]


def _usefulness(reading: ItemStrength) -> int:
    """Count the signs that an item will be needed again. It has none if another item replaces it or stands for it."""
    item, fact = reading.item, reading.item.record if isinstance(reading.item.record, Fact) else None
    if reading.is_cited or item.kind in ("healing", "theme", "ontology") or (fact and fact.superseded_by):
        return 0
    signs = (reading.accesses > 0, item.kind == "draft_rule", bool(fact and fact.conflicts), is_guidance(item.text))
    return 2 * sum(signs) + {"S": 3, "A": 2, "B": 1}.get(reading.grade, 0)
