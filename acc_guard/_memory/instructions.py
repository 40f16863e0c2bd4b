"""Stores what users and their notes ask for, groups it by what it asks, and tells which instructions are in force.

Each wording is one record. The groups are made on reading, so no order of arrival and no second machine can spoil them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import PurePath

from acc_guard import _clock
from acc_guard._memory import asks, tables
from acc_guard._memory.repository import Repository
from acc_guard._memory.written_instructions import written_in
from acc_guard._records.codec import OWNER, digest, words_in
from acc_guard._records.episode import Episode, Fact
from acc_guard._records.instruction import Instruction
from acc_guard._records.pattern import Rule

ENOUGH = 2
"""So many corrections make an instruction of a request."""
_MAX_SAID_ONCE = 300
_MAX_SOURCES = 50
_MAX_IN_A_FILE = 200
_LENT = "like/"
"""This opens a source that has asked for the same in other words."""


@dataclass
class Group:
    """Holds the tellings of one instruction, oldest first, and the instructions that it has replaced."""

    tellings: list[Instruction]
    replaced: list[Instruction] = field(default_factory=list)

    @property
    def corrections(self) -> int:
        return len({id_.removeprefix(_LENT) for each in self.tellings if not each.file for id_ in each.sources})

    @property
    def holds(self) -> bool:
        return self.corrections >= ENOUGH or any(each.standing for each in self.tellings)

    @property
    def said(self) -> Instruction:
        """The telling that stands for all: a standing one, with both what to do and what not, and then the latest."""
        return max(reversed(self.tellings), key=lambda each: (each.standing, all(asks.ask_of(each.text)[:2])))

    @property
    def at(self) -> datetime:
        return self.tellings[-1].at


def stored(repository: Repository) -> list[Instruction]:
    """Return all that this view may read, but not the forgotten ones."""
    return [each for each in repository.instructions.scan(tables.INSTRUCTIONS) if each.text]


def in_force(repository: Repository, agent: str | None = None) -> list[Group]:
    """Return a scope's instructions: what was said, newest first, and then what its files hold, orders first."""
    own = (each for each in stored(repository) if agent is None or each.agent in ("", agent))
    found = [group for group in grouped(own) if group.holds and not asks.is_permission(group.said.text)]
    found.sort(key=lambda group: group.at, reverse=True)
    return sorted(found, key=lambda group: (1 + (not asks.is_emphatic(group.said.text))) * bool(group.said.file))


def grouped(instructions: Iterable[Instruction]) -> list[Group]:
    """Group one scope's tellings. An instruction that holds replaces each older one that it reverses."""
    groups: dict[int, Group] = {}
    by_word = defaultdict[str, set[int]](set)
    for number, new in enumerate(sorted(instructions, key=lambda each: (each.at, each.id))):
        ask = asks.ask_of(new.text)
        near = sorted({key for word in ask.words for key in by_word[word]} & groups.keys())
        home = next((key for key in near if _repeats(new, groups[key])), number)
        group = groups.setdefault(home, Group([]))
        group.tellings.append(new)
        for word in ask.words:
            by_word[word].add(home)
        for key in near if group.holds else ():
            old = groups[key].said
            # The lines of one file were written to hold together.
            if key != home and not (new.file and new.file == old.file) and ask.reverses(asks.ask_of(old.text)):
                gone = groups.pop(key)
                group.replaced += [*gone.replaced, *gone.tellings]
    return list(groups.values())


def asked_for(instructions: Iterable[Instruction]) -> list[Group]:
    """Return what corrections have asked for, the most often asked first. Two scopes never share a group."""
    by_scope = defaultdict[str, list[Instruction]](list)
    for each in instructions:
        by_scope[each.scope].append(each)
    groups = (group for own in by_scope.values() for group in grouped(own) if group.corrections)
    return sorted(groups, key=lambda group: (group.corrections, group.at), reverse=True)


def _repeats(new: Instruction, group: Group) -> bool:
    ask, old = asks.ask_of(new.text), asks.ask_of(group.said.text)
    # "Never push" and "Never push on Fridays" must both stay, so two that hold by themselves have to be equal.
    return ask.repeats(old) and (ask.is_same(old) or not (new.standing and group.said.standing))


def group_of(instruction: Instruction, among: Iterable[Instruction]) -> list[Instruction]:
    """Return its other tellings and what it has replaced, any of which would take its place if it went alone."""
    groups = grouped(each for each in among if each.scope == instruction.scope)
    own = (group for group in groups if instruction in group.tellings)
    return next(([*group.tellings, *group.replaced] for group in own), [instruction])


def rules_of(repository: Repository, instructions: Iterable[Instruction]) -> list[Rule]:
    """Return the rules that were made from these instructions."""
    return list(filter(None, (repository.rule_table.of_pattern(each.id) for each in instructions)))


def erase(repository: Repository, instruction: Instruction) -> None:
    blank = Instruction(id=instruction.id, text="", at=_clock.current.now(), file=instruction.file)
    repository.within(instruction.scope).instructions.put({tables.INSTRUCTIONS + blank.id: blank})


# What users say.


def note_said(
    repository: Repository, message: str, said: Iterable[str], at: datetime | None, correction: str = ""
) -> list[str]:
    """Store a message's standing sentences among ``said``, and its requests if it is the ``correction`` with this id.

    Return their ids. A message with no time may be an old one that is read again, so it renews nothing.
    """
    ids, now = [], _clock.current.now()
    for place, sentence in enumerate(said):
        is_standing = asks.is_standing(sentence)
        if not (is_standing or (correction and asks.is_request(sentence))):
            continue
        is_word = re.match(r"[a-z']+(?!,? not \S+$),? ", sentence)
        text = sentence[0].upper() + sentence[1:] if is_word else sentence
        id_ = digest("instruction", repository.scope or OWNER, words_in(text))
        # Of two sentences of one message, the later stands.
        when = min(at or now, now) + place * datetime.resolution
        limited, sources = asks.makes_an_exception(message), (correction,) * bool(correction)
        new = Instruction(id=id_, text=text, at=when, standing=is_standing, limited=limited, sources=sources)
        repository.instructions.update(tables.INSTRUCTIONS + id_, partial(_said_again, new, is_dated=at is not None))
        ids.append(id_)
    # Grouping all requests is slow, so only about one correction in 16 does it. Its id decides, in any process.
    if ids and correction and digest(correction).startswith("0"):
        _drop_oldest_one_offs(repository)
    return ids


def _said_again(new: Instruction, old: Instruction | None, *, is_dated: bool) -> Instruction:
    is_later = old is None or (is_dated and new.at > old.at)
    if old is None or not old.text:
        return new if is_later or old is None else old
    sources = tuple(dict.fromkeys((*old.sources, *new.sources)))[-_MAX_SOURCES:]
    latest = new if is_later else old
    return replace(old, at=latest.at, limited=latest.limited, sources=sources)


def take_back(repository: Repository, correction: str) -> None:
    """Undo the requests of a message that has turned out to be no correction."""

    def change(old: Instruction | None) -> Instruction | None:
        rest = tuple(id_ for id_ in old.sources if id_.removeprefix(_LENT) != correction) if old else ()
        is_said = any(not id_.startswith(_LENT) for id_ in rest)
        return replace(old, sources=rest) if old and (is_said or old.standing) else None

    for each in stored(repository):
        if not {correction, _LENT + correction}.isdisjoint(each.sources):
            repository.instructions.update(tables.INSTRUCTIONS + each.id, change)


def said_once(repository: Repository) -> list[Instruction]:
    """Return the scope's requests that wait for a second telling, oldest first."""
    groups = grouped(each for each in stored(repository) if each.scope == repository.scope)
    lent = {id_ for group in groups for each in group.tellings for id_ in each.sources if id_.startswith(_LENT)}
    once = (group.said for group in groups if not group.holds)
    return sorted((each for each in once if lent.isdisjoint(_as_lent(each))), key=lambda each: each.at)


def second(repository: Repository, request: Instruction, earlier: Instruction) -> None:
    """Count an earlier request's correction for this one too."""
    seconded = replace(request, sources=_as_lent(earlier))
    repository.instructions.update(
        tables.INSTRUCTIONS + request.id, lambda old: old and _said_again(seconded, old, is_dated=False)
    )


def _as_lent(request: Instruction) -> tuple[str, ...]:
    return tuple(_LENT + id_ for id_ in request.sources)


def _drop_oldest_one_offs(repository: Repository) -> None:
    requests = [each for each in stored(repository) if not each.standing]
    if len(requests) > _MAX_SAID_ONCE:
        once = sorted((group for group in grouped(requests) if not group.holds), key=lambda group: group.at)
        for each in (each for group in once[:-_MAX_SAID_ONCE] for each in group.tellings):
            repository.instructions.delete(tables.INSTRUCTIONS + each.id)


# What files hold.


def holds_instructions(name: str, text: str) -> bool:
    """Return whether a file is MEMORY.md or a feedback file. A day's notes say what held on that day."""
    return PurePath(name).name.lower() == "memory.md" or _is_feedback(name, text)


def _is_feedback(name: str, text: str) -> bool:
    front_matter = text[3:].partition("\n---")[0] if text.startswith("---") else ""
    is_named = any(re.match(r"(?i)feedback(?:[-_.]|$)", part) for part in PurePath(name).parts)
    # A file that is named so may as well hold what customers have said, so its wording still decides.
    return is_named or re.search(r"(?m)^\s*type: *[\"']?feedback\b", front_matter) is not None


def note_file(repository: Repository, agent: str, path: str, notes: Sequence[tuple[str, str, Episode | Fact]]) -> None:
    """Make the stored instructions of a file those that it holds now. Each note comes with its id and heading."""
    name, table, now = PurePath(path).name, repository.within(OWNER).instructions, _clock.current.now()
    held: dict[str, Instruction] = {}
    for entry in written_in(name, [(heading, note.text.removeprefix(heading)) for _, heading, note in notes]):
        # The topic is no part of the id, so that a new heading does not bring back what was forgotten.
        id_, (source, _, note) = digest("instruction", agent, name, words_in(entry.text)), notes[entry.note]
        at = min(note.at, now)
        held[id_] = Instruction(
            id=id_, text=str(entry), at=at, standing=True, sources=(source,), file=path, agent=agent
        )
    held = dict(list(held.items())[:_MAX_IN_A_FILE])
    for old in list(table.scan(tables.INSTRUCTIONS)):
        if new := held.pop(old.id, None):
            if old.text and (current := replace(new, at=old.at)) != old:
                held[old.id] = current
        elif old.text and old.agent == agent and PurePath(old.file).name == name and _is_or_was(old.file, path):
            table.delete(tables.INSTRUCTIONS + old.id)
    if held:
        table.put({tables.INSTRUCTIONS + id_: each for id_, each in held.items()})


def files_of(repository: Repository, agent: str) -> set[str]:
    """Return the paths of the files that give an agent instructions."""
    return {each.file for each in stored(repository.within(OWNER)) if each.file and each.agent == agent}


def _is_or_was(earlier: str, path: str) -> bool:
    return earlier == path or not os.path.exists(earlier)  # noqa: PTH110  # Path's raises where we may not search.
