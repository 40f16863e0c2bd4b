"""Imports self-heal write-backs, in the template's shape or as the reports that agents write instead.

Each healing cycle becomes an episode, and the cycles with one signature add up to a pattern.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from acc_guard import _dates
from acc_guard._failures.redact import redact
from acc_guard._failures.signature import VERSION
from acc_guard._memory import tombstones
from acc_guard._memory.imports import ImportBatch, Skip
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import dump
from acc_guard._records.episode import Attempt, Episode
from acc_guard._records.errors import InputError
from acc_guard._records.failure import Category
from acc_guard._records.pattern import RECENT, Pattern, pattern_id, signature_of_name
from acc_guard._workspace.logs import NOTED
from acc_guard._workspace.markdown import (
    EPISODE_MARK_LINE,
    Field,
    Section,
    Vocabulary,
    by_label,
    fields,
    left_open,
    plain,
    sections,
    table_rows,
    tidy,
    unfenced,
)

# The fields, attempts and outcome of one cycle.

_WORDS = Vocabulary(
    {
        "date": "date, time",
        "signature": "signature, error signature, failure signature",
        "class": "class, classes, failure class, classification, category",
        "pattern": "pattern, failure pattern",
        "occurrences": "occurrences, recurrences",
        "action": "action, approach, fix",
        "result": "result",
        "final": "final, final status, final outcome, final result, outcome, status",
        "evidence": "artifact, artifacts, evidence",
        "rule": "reusable rule, rule",
        "unblock": "minimum unblock input, unblock input, unblock, next action",
    }
)
_ATTEMPT = re.compile(r"\W*(?:fix )?attempt ?#?\d", re.IGNORECASE)
_ARROW = re.compile(r"(?<!-)->|→|=>")
_SUCCESS = r"success(?:ful)?|succeeded|resolved|pass(?:ed)?|fixed|healed|recovered|worked|ok"
_WORKED = re.compile(rf"\W*(?:HTTP 2\d\d|2\d\d(?! (?!OK|Created|Accepted)\w)|{_SUCCESS})\b|\s*✅\W*$", re.IGNORECASE)
_BLOCKED = re.compile(r"\W*(?:blocked|failed|failure|fail|unresolved|escalated|not)\b|\s*❌", re.IGNORECASE)
_RESULT = "\0"
"""Stands between an attempt's action and its result, once they have been told apart."""


def _fields_of(cycle: Sequence[Section]) -> list[Field]:
    """Return a cycle's fields. Each attempt is one field, whether it was a line, a table's row or a section."""
    found = [_split(field) for field in fields(tidy(cycle[0].body), _role, one_line=("final",))]
    for section in cycle[1:]:
        label, _, value = section.title.replace("：", ":").partition(":")
        found += _of_section(label, value.strip(), tidy(section.body))
    rows = (cells for section in cycle for _, cells in table_rows(section.body))
    return found + [attempt for cells in rows if (attempt := _of_row(cells))]


def _outcome_of(found: Sequence[Field]) -> str:
    """Return the outcome that was stated last, or "" when there is none or it is one such as "partial"."""
    stated = next((field.text for field in reversed(found) if field.role == "final" and field.text), "")
    if re.fullmatch(r"\W*success\W+blocked\W*", stated):
        return ""
    return "blocked" if _BLOCKED.match(stated) else "success" if _WORKED.match(stated) else ""


def _attempts_of(found: Sequence[Field], outcome: str) -> tuple[Attempt, ...]:
    pairs = [field.text.partition(_RESULT)[::2] for field in found if field.role == "attempt" and field.text]
    worked = [bool(_WORKED.match(result)) for _, result in pairs]
    if pairs and outcome == "success" and not any(worked):
        # A result is free text, but a cycle stops at the attempt that works.
        worked[-1] = not _BLOCKED.match(pairs[-1][1])
    return tuple(
        Attempt("fix", action.strip(), ok, "" if ok else result.strip())
        for (action, result), ok in zip(pairs, worked, strict=True)
    )


def _role(label: str) -> str:
    return "attempt" if _ATTEMPT.match(label) else _WORDS.role(label)


def _split(field: Field) -> Field:
    """Split an attempt into its action and result at the last arrow, since an action may hold one of its own."""
    if field.role != "attempt" or not (arrows := list(_ARROW.finditer(field.text))):
        return field
    return field._replace(text=field.text[: arrows[-1].start()] + _RESULT + field.text[arrows[-1].end() :].strip())


def _of_section(label: str, value: str, body: str) -> Iterator[Field]:
    role, inner = _role(label), fields(body, _role, one_line=("final",))
    if role == "attempt":
        said = {field.role: field.text for field in reversed(inner)}
        action = said.get("action") or value or said.get("", "")
        yield Field(role, label, f"{action}{_RESULT}{said.get('result') or said.get('final', '')}")
        yield Field("", label, "\n".join(filter(None, (value, body))))
    elif role == "rule" and not any(field.role == role for field in inner):
        yield Field(role, label, f"{value}\n{body}".strip())
    else:
        if value:
            yield Field(role, label, value)
        # Under any other heading, a status is that of something else, such as a job.
        inner = [
            f._replace(role="") if f.role == "final" != role and "final" not in f.label.lower() else f for f in inner
        ]
        is_said = bool(value) or any(field.role == role for field in inner)
        yield from (_split(f) if f.label else Field("" if is_said else role, label, f.text) for f in inner)


def _of_row(cells: dict[str, str]) -> Field | None:
    said = {_WORDS.role(label): text for label, text in cells.items()}
    result = said.get("result", said.get("final"))
    return Field("attempt", "Attempt", f"{said['action']}{_RESULT}{result}") if "action" in said and result else None


# From cycles to patterns.

SOURCE = "self-heal"
_MARKED = "written_by"
"""This key is in the data of an episode whose entry ``sync`` wrote."""
_LAST_ENDINGS = {"success": "healed", "blocked": "escalated"}


def patterns_of(episodes: Sequence[Episode]) -> list[Pattern]:
    groups: dict[str, list[Episode]] = {}
    for episode in sorted(episodes, key=lambda episode: episode.at):
        if episode.signature:
            groups.setdefault(pattern_id(episode.tool, episode.signature), []).append(episode)
    return [_pattern(id_, group) for id_, group in groups.items()]


def known_here(episodes: Sequence[Episode], repository: Repository) -> set[str]:
    """Return the ids of the cycles that must not count: those that were forgotten, or that this store wrote itself."""
    cycles = [episode for episode in episodes if episode.source == SOURCE]
    known = {cycle.id for cycle in cycles if tombstones.was_forgotten(repository.records, dump(cycle))}
    if ours := {cycle.id for cycle in cycles if _MARKED in cycle.data}:
        known |= {id_ for id_ in ours if (stored := repository.episodes.get(id_)) and _MARKED not in stored.data}
        known |= ours.intersection(id_ for _, note in repository.records.scan(NOTED) for id_ in note.get("ids", ()))
    return known


def _pattern(id_: str, group: list[Episode]) -> Pattern:
    first, latest = group[0], group[-1]
    # The guard's own signature is a hash, which tells a reader nothing.
    errors = (attempt.error for attempt in first.attempts if attempt.error and _MARKED in first.data)
    return Pattern(
        id=id_,
        tool=first.tool,
        signature=first.signature,
        signature_version=VERSION if first.tool else 0,
        category=latest.category,
        example=next(errors, first.data["signature"]),
        count=max(len(group), *(episode.data.get("occurrences", 1) for episode in group)),
        healed=sum(episode.outcome == "success" for episode in group),
        escalated=sum(episode.outcome == "blocked" for episode in group),
        last_ending=_LAST_ENDINGS.get(latest.outcome, ""),
        next_action=latest.data.get("unblock", ""),
        first_seen=first.at,
        last_seen=latest.at,
        contexts=tuple(dict.fromkeys(episode.objective for episode in group if episode.objective))[-RECENT:],
        mitigation=next(filter(None, map(_fix_of, reversed(group))), None),
        episodes=tuple(episode.id for episode in group)[-RECENT:],
        source=SOURCE,
    )


def _fix_of(episode: Episode) -> str | None:
    """Return the fix that a successful cycle proves. What the guard does by itself, such as a retry, is no advice."""
    if episode.outcome != "success" or _MARKED in episode.data:
        return None
    worked = [attempt.detail for attempt in episode.attempts if attempt.ok]
    return (worked[-1] if worked else episode.rule) or None


# The whole file.

_ENTRY = re.compile(r"\W*self[- _]?heal(?:ing)?\s*[:：]", re.IGNORECASE)
_REPORT = re.compile(r"self[- _]?heal", re.IGNORECASE)
_SIGNATURE = re.compile(r"[0-9a-f]{16}")
_TOOL = re.compile(r"[\w.:/@-]*\w")
_NOTHING = re.compile(r"\W*(?:|none|n/a|unknown)\W*|<[^<>]*>", re.IGNORECASE)
_CUT_OFF = "so the file seems to be cut off"
_HEAD = 200_000
_MAX_CYCLE = 100_000


def recognises(text: str) -> bool:
    head = plain(text[:_HEAD])
    return bool(_REPORT.search(head)) and any(
        _ENTRY.match(cycle[0].title) or {field.role for field in _fields_of(cycle)} & {"attempt", "signature", "class"}
        for cycle in _cycles(sections(head), [])
    )


def read(text: str, name: str, batch: ImportBatch) -> None:
    text = plain(text)
    found, seen = sections(text), Counter[str]()
    if (line := left_open(text)) is not None:
        raise InputError(f"{name}: line {line + 1}: a code fence or comment is never closed, {_CUT_OFF}")
    episodes: dict[str, Episode] = {}
    for cycle in _cycles(found, batch.skipped):
        head, values = cycle[0], _fields_of(cycle)
        if "YYYY" in head.title or sum(len(section.body) for section in cycle) > _MAX_CYCLE:
            reason = "a template" if "YYYY" in head.title else f"longer than {_MAX_CYCLE:,} characters"
            batch.skipped.append(Skip(f"line {head.line}", reason))
            continue
        if cycle[-1] is found[-1] and not _has_end(cycle, values):
            raise InputError(f"{name}: line {head.line}: the last cycle has no outcome, {_CUT_OFF}")
        stated = [_dates.stated(field.text) for field in values if field.role == "date" and field.text]
        dates = [*filter(None, [_dates.find(_after_label(head.title) or head.title), *stated])]
        batch.skipped += [Skip(f"line {head.line}", date.doubt) for date in dates[:1] if date.doubt]
        if not (at := next((date.at for date in dates if date.at), None if dates else batch.now)):
            continue
        episode = _episode(cycle, values, at, batch, seen)
        if episodes.setdefault(episode.id, episode) is not episode:
            batch.skipped.append(Skip(f"line {head.line}", "a second entry for one episode"))
    batch.episodes += episodes.values()
    batch.patterns += patterns_of(batch.episodes)


def _cycles(found: list[Section], skipped: list[Skip]) -> Iterator[list[Section]]:
    """Yield each cycle's sections. A report takes all headings under its title, unless entries stand there."""
    groups: list[list[Section]] = []
    for section in found:
        head = groups[-1][0] if groups else None
        is_inside = head is not None and _REPORT.search(head.title) and section.level > head.level
        if (
            is_inside
            and not _ENTRY.match(section.title)
            and not (_REPORT.search(section.title) and _dates.time_in(section.title))
        ):
            groups[-1].append(section)
        else:
            groups.append([section])
    for group in groups:
        head = group[0]
        if _ENTRY.match(head.title) or (_REPORT.search(head.title) and any(f.role for f in _fields_of(group))):
            yield group
        elif head.level > 1 or len(group) > 1:
            skipped.append(Skip(f"line {head.line}", "not a self-heal entry"))


def _episode(
    cycle: list[Section], values: list[Field], at: datetime, batch: ImportBatch, seen: Counter[str]
) -> Episode:
    def first(role: str) -> str:
        texts = (unfenced(field.text) for field in values if field.role == role)
        return next((text for text in texts if len(text) > 100 or not _NOTHING.fullmatch(text)), "")

    title, signature, outcome = cycle[0].title, first("signature"), _outcome_of(values)
    label = first("class") or first("pattern")
    classes = [word for word in re.findall(r"\w+", label.lower()) if word in tuple(Category)]
    count = re.match(r"\W*(\d{1,9})", first("occurrences"))
    mark = EPISODE_MARK_LINE.search(cycle[-1].body)
    said = {
        "signature": signature,
        "class": label,
        "occurrences": count and int(count[1]),
        "unblock": first("unblock"),
        "fields": by_label(field for field in values if field.role in ("", "pattern", "final")),
        _MARKED: mark and "acc-guard",
    }
    # Not of the whole entry, so that one which is corrected later stays the same episode.
    seen[identity := redact(f"{title}\n{signature}")] += 1
    episode = Episode(
        id=batch.episode_id(at, SOURCE, identity, seen[identity]),
        at=at,
        agent=batch.agent,
        objective=_objective(title) or (first("pattern") if label != first("pattern") else ""),
        signature=signature_of_name(redact(signature))[:200],
        category=Category(classes[0]) if classes else Category.UNKNOWN,
        attempts=_attempts_of(values, outcome),
        outcome=outcome,
        evidence=first("evidence"),
        rule=first("rule"),
        data={name: value for name, value in said.items() if value},
        source=SOURCE,
    )
    return _as_ours(episode, mark[1]) if mark else episode


def _as_ours(episode: Episode, id_: str) -> Episode:
    """Restore what ``sync`` wrote: the tool at the end of the title, and the exact time in the id."""
    objective, _, tool = episode.objective.rpartition(": ")
    if _SIGNATURE.fullmatch(episode.signature) and _TOOL.fullmatch(tool):
        episode = replace(episode, objective=objective, tool=tool)
    with suppress(ValueError):
        episode = replace(episode, at=datetime.strptime(id_[:21] + "Z", "%Y%m%dT%H%M%S%f%z"))
    return replace(episode, id=id_)


def _after_label(title: str) -> str:
    return title[entry.end() :].lstrip(" [") if (entry := _ENTRY.match(title)) else ""


def _objective(title: str) -> str:
    when = _dates.find(rest := _after_label(title))
    return rest[when.end if when and not when.start else 0 :].lstrip("]-–— ")


def _has_end(cycle: list[Section], values: list[Field]) -> bool:
    """Return whether the cycle is whole. An unknown outcome counts, unless it is the first letters of a known one."""
    if _outcome_of(values) or EPISODE_MARK_LINE.search(cycle[-1].body):
        return True
    stated = [field.text.lower() for field in values if field.role == "final" and field.text]
    return bool(stated) and not any(word.startswith(stated[-1]) for word in ("success", "blocked", "resolved"))
