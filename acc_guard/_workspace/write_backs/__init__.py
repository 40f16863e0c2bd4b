"""Self-heal write-backs: entries in the template's shape, and the reports that agents write instead."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from acc_guard._errors import InputError
from acc_guard._failures.redact import redact
from acc_guard._patterns.haul import Haul, Skip
from acc_guard._records.episode import Episode
from acc_guard._records.failure import Category
from acc_guard._records.pattern import signature_of_name
from acc_guard._workspace.cycle_mark import MARK_LINE
from acc_guard._workspace.labelled import Field, by_label, plain, unfenced
from acc_guard._workspace.outline import Section, left_open, sections
from acc_guard._workspace.times import time_in
from acc_guard._workspace.write_backs.cycle import attempts_of, fields_of, outcome_of
from acc_guard._workspace.write_backs.patterns import MARKED, SOURCE, patterns_of

__all__ = ["MARKED", "SOURCE", "patterns_of", "read", "recognises"]

_ENTRY = re.compile(r"\W*self[- _]?heal(?:ing)?\s*[:：]", re.IGNORECASE)
_REPORT = re.compile(r"self[- _]?heal", re.IGNORECASE)
_BEFORE_OBJECTIVE = re.compile(
    r"[\s\[]*(?:\d{4}[-/]\d\d?[-/]\d\d?(?:[T ]\d\d?:[\d:.]+(?: ?(?:Z|UTC)\b|[-+][\d:]{4,5})?)?)?[\s\]]*"
)
_SIGNATURE = re.compile(r"[0-9a-f]{16}")
_TOOL = re.compile(r"[\w.:/@-]*\w")
_NOTHING = re.compile(r"\W*(?:|none|n/a|unknown)\W*|<[^<>]*>", re.IGNORECASE)
_CUT_OFF = "so the file seems to be cut off"
_HEAD = 200_000
_MAX_CYCLE = 100_000


def recognises(text: str) -> bool:
    head = plain(text[:_HEAD])
    return bool(_REPORT.search(head)) and any(
        _ENTRY.match(cycle[0].title) or {field.role for field in fields_of(cycle)} & {"attempt", "signature", "class"}
        for cycle in _cycles(sections(head), [])
    )


def read(text: str, name: str, haul: Haul) -> None:
    text = plain(text)
    found, seen = sections(text), Counter[str]()
    if (line := left_open(text)) is not None:
        raise InputError(f"{name}: line {line + 1}: a code fence or comment is never closed, {_CUT_OFF}")
    episodes: dict[str, Episode] = {}
    for cycle in _cycles(found, haul.skipped):
        head, values = cycle[0], fields_of(cycle)
        if "YYYY" in head.title or sum(len(section.body) for section in cycle) > _MAX_CYCLE:
            reason = "a template" if "YYYY" in head.title else f"longer than {_MAX_CYCLE:,} characters"
            haul.skipped.append(Skip(f"line {head.line}", reason))
            continue
        if cycle[-1] is found[-1] and not _has_end(cycle, values):
            raise InputError(f"{name}: line {head.line}: the last cycle has no outcome, {_CUT_OFF}")
        episode = _episode(cycle, values, haul, seen)
        if episodes.setdefault(episode.id, episode) is not episode:
            haul.skipped.append(Skip(f"line {head.line}", "a second entry for one episode"))
    haul.episodes += episodes.values()
    haul.patterns += patterns_of(haul.episodes)


def _cycles(found: list[Section], skipped: list[Skip]) -> Iterator[list[Section]]:
    """A report takes in all the headings under its title; one that has entries under it is only the file's title."""
    groups: list[list[Section]] = []
    for section in found:
        head = groups[-1][0] if groups else None
        is_inside = head is not None and _REPORT.search(head.title) and section.level > head.level
        if (
            is_inside
            and not _ENTRY.match(section.title)
            and not (_REPORT.search(section.title) and time_in(section.title))
        ):
            groups[-1].append(section)
        else:
            groups.append([section])
    for group in groups:
        head = group[0]
        if _ENTRY.match(head.title) or (_REPORT.search(head.title) and any(f.role for f in fields_of(group))):
            yield group
        elif head.level > 1 or len(group) > 1:
            skipped.append(Skip(f"line {head.line}", "not a self-heal entry"))


def _episode(cycle: list[Section], values: list[Field], haul: Haul, seen: Counter[str]) -> Episode:
    def first(role: str) -> str:
        texts = (unfenced(field.text) for field in values if field.role == role)
        return next((text for text in texts if len(text) > 100 or not _NOTHING.fullmatch(text)), "")

    title, signature, outcome = cycle[0].title, first("signature"), outcome_of(values)
    at: datetime = time_in(title) or time_in(first("date")) or haul.now
    label = first("class") or first("pattern")
    classes = [word for word in re.findall(r"\w+", label.lower()) if word in tuple(Category)]
    count = re.match(r"\W*(\d{1,9})", first("occurrences"))
    mark = MARK_LINE.search(cycle[-1].body)
    said = {
        "signature": signature,
        "class": label,
        "occurrences": count and int(count[1]),
        "unblock": first("unblock"),
        "fields": by_label(field for field in values if field.role in ("", "pattern", "final")),
        MARKED: mark and "acc-guard",
    }
    # Not of the whole entry, so that one which is corrected later stays the same episode.
    seen[identity := redact(f"{title}\n{signature}")] += 1
    episode = Episode(
        id=haul.episode_id(at, SOURCE, identity, seen[identity]),
        at=at,
        agent=haul.agent,
        objective=_objective(title) or (first("pattern") if label != first("pattern") else ""),
        signature=signature_of_name(redact(signature))[:200],
        category=Category(classes[0]) if classes else Category.UNKNOWN,
        attempts=attempts_of(values, outcome),
        outcome=outcome,
        evidence=first("evidence"),
        rule=first("rule"),
        data={name: value for name, value in said.items() if value},
        source=SOURCE,
    )
    return _as_ours(episode, mark[1]) if mark else episode


def _as_ours(episode: Episode, id_: str) -> Episode:
    """``sync`` ends the title with the tool, and the id has the time to the microsecond."""
    objective, _, tool = episode.objective.rpartition(": ")
    if _SIGNATURE.fullmatch(episode.signature) and _TOOL.fullmatch(tool):
        episode = replace(episode, objective=objective, tool=tool)
    with suppress(ValueError):
        episode = replace(episode, at=datetime.strptime(id_[:21] + "Z", "%Y%m%dT%H%M%S%f%z"))
    return replace(episode, id=id_)


def _objective(title: str) -> str:
    entry = _ENTRY.match(title)
    return _BEFORE_OBJECTIVE.sub("", title[entry.end() :], count=1).lstrip("-–— ") if entry else ""


def _has_end(cycle: list[Section], values: list[Field]) -> bool:
    """An outcome in words that we do not know is one, unless they are the first letters of those that we do."""
    if outcome_of(values) or MARK_LINE.search(cycle[-1].body):
        return True
    stated = [field.text.lower() for field in values if field.role == "final" and field.text]
    return bool(stated) and not any(word.startswith(stated[-1]) for word in ("success", "blocked", "resolved"))
