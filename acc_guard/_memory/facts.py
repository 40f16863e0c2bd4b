"""Distils facts from episodes and patterns, merges near-duplicates, and flags facts that contradict each other.

Rules decide all of this. A model, if one is configured, only rewords a fact or judges a doubtful pair.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from acc_guard import _clock
from acc_guard._failures import escape
from acc_guard._failures.redact import redact
from acc_guard._memory import agent_records, tables
from acc_guard._memory.agent_records import AgentRecords, Questions, item_of
from acc_guard._memory.changes import is_later
from acc_guard._memory.likeness import Neighbours, Relation, relation
from acc_guard._memory.notes import GRADES, grade_of, grade_text
from acc_guard._memory.sentences import gist, is_lasting
from acc_guard._memory.statements import Statement, statement
from acc_guard._records.codec import digest
from acc_guard._records.episode import LESSON, ORIGIN, UNDATED, Episode, Fact, Trace, fact_id, is_archived, stated_at
from acc_guard._records.pattern import Pattern, best_fix, pattern_id

MAX_SOURCES = 50
_MAX_CONFLICTS = 4
_MAX_DOUBTS = 2
_QUESTION = (
    "How do the two statements relate? Reply with one JSON object whose key how_related holds one word: same, if "
    "either can be dropped with no loss; conflict, if they cannot both hold; different, in any other case."
)


def is_compared(fact: Fact) -> bool:
    """Return whether a fact may be merged or flagged. A pattern's lesson never is, however like another it reads."""
    return fact.level == "fact" and LESSON not in fact.data


def _bounded(ids: Iterable[str]) -> tuple[str, ...]:
    """Return the first id, whose words a fact usually has, and the latest ones, up to the limit."""
    each = tuple(dict.fromkeys(ids))
    return each[:1] + each[1:][1 - MAX_SOURCES :]


class Facts:
    """Holds an agent's facts during one run. Every write updates what is stored at that moment, never this copy."""

    def __init__(self, memory: AgentRecords, known: Iterable[Fact], *, may_wait: bool = True) -> None:
        self.memory, self.may_wait = memory, may_wait
        self.all = {fact.id: fact for fact in known}
        self.counts = Counter[str]()
        self.waiting: set[str] = set()
        """The ids of the facts that are yet to be compared, and are nobody's neighbours until then."""
        self._said: dict[str, Statement] = {}
        self._questions = Questions(memory, "duplicates", may_wait=may_wait)

    def settle(self, fact: Fact) -> Fact:
        """Store a fact or merge it with its near-duplicate, flag those that it contradicts, and return what is kept."""
        if not is_compared(fact):
            return self.put(fact)
        said = statement(fact.text)
        duplicate, conflicting = self._related(fact, said)
        self.waiting.discard(fact.id)
        kept = self._merge(fact, duplicate, said) if duplicate else self.all.get(fact.id) or self.put(fact)
        if kept.text == fact.text and (duplicate is None or kept.id != duplicate.id or duplicate.text != fact.text):
            self._said[kept.id] = said
            self._neighbours.add(kept.id, said)
        for opposite in conflicting:
            self._flag(kept.id, opposite.id)
        self.prefer_newer([kept.id, *self.all.get(kept.id, kept).conflicts])
        return self.all.get(kept.id, kept)

    @property
    def can_judge(self) -> bool:
        return self._questions.is_open

    def judge(self, first: str, second: str) -> Relation:
        """Return how a model relates two texts. With no answer, the relation is unsure."""
        answer = self._questions.ask(_QUESTION, {"First": first, "Second": second})
        return Relation(answer.get("how_related", Relation.UNSURE))

    def oppose(self, older: Episode | Fact, newer: Episode | Fact) -> None:
        """Flag two records as a conflict. A note that has no fact yet gets one."""
        pair = [each if isinstance(each, Fact) else _fact_of(self, each, is_wanted=True) for each in (older, newer)]
        if len(wanted := [fact for fact in pair if fact and (fact.id in self.all or not self.is_forgotten(fact))]) == 2:
            ids = [(self.all.get(fact.id) or self.put(fact)).id for fact in wanted]
            self._flag(*ids)
            self.prefer_newer(ids)

    def cite_repeats(self, notes: Sequence[Episode]) -> None:
        """Let each fact in a conflict cite all notes with its note's words, since the last of them may decide it."""
        cited = {id_: fact for fact in self.all.values() for id_ in fact.sources if fact.level == "fact"}
        disputed = {note.text: cited[note.id].id for note in notes if note.id in cited and cited[note.id].conflicts}
        for note in (note for note in notes if note.text in disputed and note.id not in cited):
            said, fact = _fact_of(self, note, is_wanted=True), self.all.get(disputed[note.text])
            if fact and said and (len(fact.sources) < MAX_SOURCES or said.at > fact.at):
                self.amend(fact.id, partial(_joined, other=said))
                self.prefer_newer([fact.id, *fact.conflicts])

    def put(self, fact: Fact) -> Fact:
        """Store a fact, unless another process has stored it first."""
        stored = self.all[fact.id] = self.memory.change_fact(fact.id, lambda old: old or fact) or fact
        self.counts[fact.level] += stored.updated == fact.updated
        return stored

    def amend(self, id_: str, change: Callable[[Fact], Fact]) -> Fact | None:
        """Change a fact. Only a real change is written, and a fact that was forgotten meanwhile is not brought back."""
        if (known := self.all.get(id_)) is None or change(known) == known:
            return known
        now = _clock.current.now()
        if stored := self.memory.change_fact(id_, lambda old: old and replace(change(old), updated=now)):
            self.all[id_] = stored
        else:
            del self.all[id_]
        return stored

    def follow(self, wanted: Fact) -> None:
        """Store a fact that is made of others, or bring it up to date. One that a person has forgotten stays away."""
        if wanted.id in self.all:
            self.amend(wanted.id, lambda old: replace(wanted, updated=old.updated, extra=old.extra))
        elif not self.is_forgotten(wanted):
            self.put(wanted)

    def is_forgotten(self, fact: Fact) -> bool:
        return agent_records.is_forgotten_id(self.memory, fact.id) or agent_records.was_forgotten(
            self.memory, fact.text
        )

    def drop(self, id_: str) -> None:
        self.memory.change_fact(id_, lambda _: None)
        self.memory.drop_trace(id_)
        self.all.pop(id_, None)

    def prefer_newer(self, ids: Iterable[str]) -> None:
        """Mark each fact as superseded by the newest that contradicts it. Of two in no known order, neither is."""
        for id_ in ids:
            if (fact := self.all.get(id_)) and (fact.conflicts or fact.superseded_by):
                found = {other: self.all.get(other) or self.memory.fact(other) for other in fact.conflicts}
                later = (opposite for opposite in found.values() if opposite and is_later(opposite, fact))
                newest = max(later, key=lambda opposite: (opposite.at, opposite.id), default=None)
                gone = {other for other, opposite in found.items() if opposite is None}
                self.amend(id_, partial(_ranked, newer=newest.id if newest else None, gone=gone))

    @cached_property
    def _neighbours(self) -> Neighbours:
        neighbours = Neighbours()
        for fact in sorted(self.all.values(), key=lambda fact: (fact.at, fact.id)):
            if is_compared(fact) and fact.id not in self.waiting:
                self._said[fact.id] = statement(fact.text)
                neighbours.add(fact.id, self._said[fact.id])
        return neighbours

    def _related(self, fact: Fact, said: Statement) -> tuple[Fact | None, list[Fact]]:
        """Return the fact's near-duplicate, if it has one, and the facts that contradict it."""
        threshold = self.memory.settings.memory.duplicate_overlap
        found: dict[Relation, list[Fact]] = {kind: [] for kind in Relation}
        for id_ in self._neighbours.of(said):
            if id_ != fact.id and (other := self.all.get(id_)):
                found[relation(said, self._said[id_], threshold)].append(other)
        for other in [] if found[Relation.SAME] else self._closest(found[Relation.UNSURE], said):
            found[self.judge(other.text, fact.text)].append(other)
        duplicates = (other for other in found[Relation.SAME] if other.id not in fact.conflicts)
        conflicting = sorted(
            found[Relation.CONFLICT], key=lambda opposite: (not opposite.superseded_by, opposite.at, opposite.id)
        )
        return next(duplicates, None), conflicting[-_MAX_CONFLICTS:]

    def _closest(self, facts: list[Fact], said: Statement) -> list[Fact]:
        return sorted(facts, key=lambda fact: len(said.words ^ self._said[fact.id].words))[:_MAX_DOUBTS]

    def _merge(self, fact: Fact, duplicate: Fact, said: Statement) -> Fact:
        """Merge two facts into the fuller wording. An imported fact keeps its own, which its file would bring back."""
        is_fuller = len(said.words) > len(self._said[duplicate.id].words)
        if fact.id not in self.all and not fact.source and not (is_fuller and duplicate.source):
            kept = self.amend(
                duplicate.id, lambda old: replace(_joined(old, fact), text=(fact if is_fuller else old).text)
            )
            self.counts["merged"] += kept is not None
            self._unarchive(duplicate.id)
            return kept or self.put(fact)
        if fact.id not in self.all:
            self.put(fact)
        # The same choice in every process, or each might delete the one that the other keeps.
        sizes = {fact.id: len(said.words), duplicate.id: len(self._said[duplicate.id].words)}
        loser, winner = sorted((fact, duplicate), key=lambda each: (sizes[each.id], bool(each.source), each.id))
        return self._replace(self.memory.fact(loser.id) or loser, winner) or loser

    def _replace(self, loser: Fact, winner: Fact) -> Fact | None:
        gone = (loser.id, *loser.merged)
        kept = self.amend(winner.id, lambda old: replace(_joined(old, loser), merged=_bounded((*old.merged, *gone))))
        if kept is None:
            return None
        repository, place = self.memory.repository, tables.of_agent(tables.FACTS, self.memory.agent)
        into = {"into": repository.key(place + winner.id)}
        for id_ in gone:  # An import looks here before it adds a fact.
            repository.records.update(repository.key(tables.MERGED + place + id_), lambda _: into)
        if (used := self.memory.trace(loser.id)) and used.accesses:
            self.memory.change_trace(winner.id, partial(_as_used, used))
        if not is_archived(used):
            self._unarchive(winner.id)
        for opposite in loser.conflicts:
            self._flag(winner.id, opposite)
        self.drop(loser.id)
        self.counts["merged"] += 1
        return kept

    def _unarchive(self, id_: str) -> None:
        """Take a fact that is said again out of the archive, or the merge would hide it."""
        if is_archived(self.memory.trace(id_)):
            self.memory.change_trace(id_, lambda old: replace(old, archived_at=None))

    def _flag(self, one: str, other: str) -> None:
        if one != other and one in self.all and other in self.all:
            self.counts["conflicts"] += other not in self.all[one].conflicts
            self.amend(one, lambda old: replace(old, conflicts=_bounded((*old.conflicts, other))))
            self.amend(other, lambda old: replace(old, conflicts=_bounded((*old.conflicts, one))))


def best_grade(facts: Iterable[Episode | Fact]) -> str:
    grades = {fact.grade for fact in facts}
    return next((grade for grade in GRADES if grade in grades), "")


def _said_again(kept: Fact, other: Fact) -> Fact:
    """Return the fact with the later of the two times. The time of an import gives way to any real one."""
    last = max((kept, other), key=lambda fact: (UNDATED not in fact.data, fact.at))
    data = {key: value for key, value in kept.data.items() if key != UNDATED or UNDATED in last.data}
    return replace(kept, at=last.at, data=data)


def _joined(kept: Fact, other: Fact) -> Fact:
    return replace(
        _said_again(kept, other),
        grade=best_grade((kept, other)),
        topic=kept.topic or other.topic,
        pattern=kept.pattern or other.pattern,
        tags=_bounded((*kept.tags, *other.tags)),
        sources=_bounded((*kept.sources, *other.sources)),
    )


def _ranked(fact: Fact, *, newer: str | None, gone: set[str]) -> Fact:
    return replace(fact, superseded_by=newer, conflicts=tuple(id_ for id_ in fact.conflicts if id_ not in gone))


def _as_used(used: Trace, trace: Trace) -> Trace:
    last = max(filter(None, (used.accessed_at, trace.accessed_at)), default=None)
    return replace(trace, accesses=max(trace.accesses, used.accesses), accessed_at=last)


# From episodes to facts.

_DISTILLING_QUESTION = (
    "The episode is from an agent's memory. Word what is worth remembering of it as one or two sentences that stand "
    "alone, in its own language. Keep its names, numbers and negations, and add nothing. "
    "Reply with one JSON object whose key fact_text holds them."
)


def distil(facts: Facts, pending: Iterable[Episode]) -> None:
    """Make facts of episodes. Each is marked last, so after a crash it is met again and found to be cited."""
    memory, questions = facts.memory, Questions(facts.memory, "distilling", may_wait=facts.may_wait)
    citing = defaultdict(list)
    for known in facts.all.values():
        for source in known.sources:
            citing[source].append(known.id)
    for episode in pending:
        fact = _fact_of(facts, episode, is_wanted=episode.id in citing)
        if fact and (cited := [id_ for id_ in citing.get(episode.id, ()) if id_ in facts.all]):
            # It has been said again, or graded anew.
            for id_ in cited:
                if restated := facts.amend(id_, partial(_restated, fact)):
                    facts.prefer_newer([id_, *restated.conflicts])
        elif fact and not facts.is_forgotten(fact):
            answer = questions.ask(_DISTILLING_QUESTION, {episode.kind.capitalize(): item_of(episode).text})
            if episode.kind == "healing":
                memory.repository.episodes.keep(episode.id)
            facts.settle(replace(fact, text=escape.advice(redact(answer.get("fact_text", ""))) or fact.text))
        mark_distilled(facts, episode)


def mark_distilled(facts: Facts, episode: Episode) -> None:
    facts.memory.change_trace(episode.id, lambda trace: replace(trace, distilled=True))


def _fact_of(facts: Facts, episode: Episode, *, is_wanted: bool = False) -> Fact | None:
    item, memory = item_of(episode), facts.memory
    grade, is_correction = grade_of(item, memory.settings), episode.kind == "correction"
    if episode.kind == "healing":
        text = episode.rule
    else:
        text = item.text if is_wanted or grade != "C" or is_correction or is_lasting(item.text) else ""
    if not text.strip():
        return None
    is_named = is_correction and bool(episode.signature)
    return Fact(
        id=fact_id(memory.agent, episode.id),
        agent=memory.agent,
        text=gist(text),
        topic=episode.signature if is_named else "",
        at=stated_at(episode),
        updated=_clock.current.now(),
        grade=grade,
        tags=episode.tags,
        sources=(episode.id,),
        pattern=pattern_id(None, episode.signature) if is_named else None,
        data={ORIGIN: digest(text)} | ({UNDATED: True} if UNDATED in episode.data else {}),
    )


def _restated(said: Fact, old: Fact) -> Fact:
    grade = said.grade if old.sources == said.sources and not old.source else best_grade((old, said))
    return replace(_said_again(old, said), grade=grade, tags=_bounded((*old.tags, *said.tags)))


# Each pattern that has taught something gets one fact, however many cycles it has had.

_CITED = 5
"""A cited cycle is never pruned, so a fact cites only a few."""
_ENTRY_ID = re.compile(r"[a-z]{2,4}_\d{8}_")
"""An entry of ``.learnings`` with no Pattern-Key is named by its id, which says nothing."""


def pattern_of(episode: Episode) -> str:
    return pattern_id(episode.tool, episode.signature) if episode.kind == "healing" else ""


def update_lessons(facts: Facts, patterns: Mapping[str, Pattern], episodes: Iterable[Episode]) -> None:
    """Bring each pattern's fact up to date, and drop those whose pattern or lesson is gone."""
    cycles = defaultdict(list)
    for episode in episodes:
        cycles[pattern_of(episode)].append(episode)
    for pattern in patterns.values():
        id_ = facts.memory.fact_id(LESSON, pattern.id)
        if fact := _lessons_fact_of(facts, id_, pattern, cycles[pattern.id]):
            known = facts.all.get(id_)
            for source in fact.sources if known or not facts.is_forgotten(fact) else ():
                if not (known and source in known.sources):
                    facts.memory.repository.episodes.keep(source)
            facts.follow(fact)
        elif id_ in facts.all and not facts.all[id_].sources:
            facts.drop(id_)  # Its written lesson has been taken back.
    for fact in list(facts.all.values()):
        is_lesson = fact.level == "fact" and LESSON in fact.data
        if is_lesson and fact.pattern not in patterns and not facts.memory.repository.pattern(fact.pattern or ""):
            facts.drop(fact.id)


def _lessons_fact_of(facts: Facts, id_: str, pattern: Pattern, cycles: list[Episode]) -> Fact | None:
    memory, known = facts.memory, facts.all.get(id_)
    best = max((cycle for cycle in cycles if cycle.rule), key=lambda cycle: (_worked(cycle), cycle.id), default=None)
    kind, text = _lesson(facts, pattern, cycles, best)
    if not text:
        return None
    cited = [cycle for cycle in cycles if known and cycle.id in known.sources]
    # The cycle that gave the wording must outlive the others, or the wording would go with it.
    needed = [best] if best and len(cited) < 2 * _CITED and all(c.rule != best.rule for c in cited) else []
    sources = {cycle.id: cycle for cycle in (*cited, *needed)}
    for cycle in cycles[:_CITED]:
        if len(sources) < _CITED:
            sources[cycle.id] = cycle
    grades = {grade_of(item_of(cycle), memory.settings) for cycle in sources.values()} | {
        grade_text(text, memory.settings)
    }
    return Fact(
        id=id_,
        agent=memory.agent,
        text=text,
        topic=pattern.tool or pattern.signature,
        at=pattern.last_seen,
        updated=_clock.current.now(),
        grade=min(grades | {"C" if kind == "outage" else "B"}, key=GRADES.index),
        sources=tuple(sorted(sources)),
        pattern=pattern.id,
        data={LESSON: kind},
    )


def _lesson(facts: Facts, pattern: Pattern, cycles: list[Episode], best: Episode | None) -> tuple[str, str]:
    """Return the kind of a pattern's lesson and its text. Both are empty if it has taught nothing."""
    if written := facts.memory.repository.written_lesson(pattern):
        about = f"When `{pattern.tool}` fails" if pattern.tool else f"To avoid {pattern.signature.replace('_', ' ')}"
        stands_alone = pattern.rules or _ENTRY_ID.match(pattern.signature)
        return "written", written if stands_alone else f"{about}: {gist(written, 800)}"
    if best is None:
        return "", ""
    if _worked(best):
        return "learned", best.rule
    if fix := best_fix(pattern):
        return "learned", f"When you call `{fix.tool}`, {fix}."
    waited = next((cycle for cycle in reversed(cycles) if cycle.outcome == "success"), None)
    return "outage" if waited or pattern.transient else "advised", (waited or best).rule


def _worked(cycle: Episode) -> bool:
    """Return whether something other than waiting has healed the cycle."""
    return cycle.outcome == "success" and bool(
        cycle.source or any(a.ok and a.action != "retry" for a in cycle.attempts)
    )
