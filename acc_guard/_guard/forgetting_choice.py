"""Decides what must go with the records that a person wants forgotten.

``Choice`` picks the records, and ``Quotes`` takes their words out of those that stay.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from acc_guard import _clock
from acc_guard._memory import instructions, tables, tombstones
from acc_guard._memory.agent_records import item_of
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, digest, words_in
from acc_guard._records.episode import LESSON, Episode, Fact
from acc_guard._records.fix import VALUE_CHANGES, Fix
from acc_guard._records.instruction import Instruction
from acc_guard._records.pattern import Pattern, Problem, Rule, pattern_id, problem_id, signature_of_name
from acc_guard._records.turn import Cue, Turn
from acc_guard._transcripts import tally, turns

Record = Pattern | Fix | Rule | Problem | Episode | Turn | Instruction | Cue | Fact


def all_records(repository: Repository) -> list[Record]:
    """Return what can be forgotten, in every scope."""
    operator = repository.operator
    return [
        *operator.patterns(),
        *operator.fix_table.all(),
        *operator.rule_table.all(),
        *operator.notebook.all(),
        *operator.episodes,
        *turns.stored(operator),
        *instructions.stored(operator),
        *operator.cues.scan(tables.CUES),
        *operator.facts.scan(tables.FACTS),
    ]


def own_records(view: Repository) -> list[Record]:
    """Return a scope's episodes, turns and facts, and its hints unless it is the owner. It reads no other's."""
    visible = (*view.episodes, *turns.stored(view), *instructions.stored(view), *view.facts.scan(tables.FACTS))
    hints = view.fix_table.all() if view.scope != OWNER else ()
    return [record for record in (*visible, *hints) if scope_of(record) == view.scope]


def scope_of(record: Record) -> str:
    return getattr(record, "scope", OWNER)


def identity(record: Record) -> tuple[type, str, str]:
    """Return what tells a record from all others. A pattern or a fix is the same in all scopes that have met it."""
    return type(record), OWNER if isinstance(record, Pattern | Fix) else scope_of(record), record.id


def _reading(record: Record) -> tuple[str, ...] | None:
    if isinstance(record, Episode) and record.kind in ("healing", "correction", "note"):
        return record.scope, record.agent, record.kind, item_of(record).text
    return None


def _is_made_of(record: Record, imported: Sequence[Episode]) -> bool:
    """Return whether an import made this pattern of these entries alone, so that even its name is their words."""
    if not (isinstance(record, Pattern) and record.source):
        return False
    if record.episodes:
        return record.count == len(record.episodes) and set(record.episodes) <= {each.id for each in imported}
    return any(record.example in each.text.split("\n") for each in imported if record.example)


class Choice:
    """Holds the named records with all that belongs to a named pattern, or all of one tool's."""

    def __init__(self, records: Sequence[Record], named: Iterable[Record], tool: str | None = None) -> None:
        of_tool = (each for each in records if isinstance(each, Pattern) and tool is not None and each.tool == tool)
        self.named = {identity(record): record for record in (*named, *of_tool)}
        self.asked = set(self.named)
        """A second run can find these again by the same request."""
        # The words would stay in the other episodes that read alike.
        if readings := set(filter(None, map(_reading, self.named.values()))):
            self.named |= {identity(record): record for record in records if _reading(record) in readings}
        episodes = (each for each in self.named.values() if isinstance(each, Episode))
        if imported := [each for each in episodes if each.source and each.scope == OWNER]:
            self.named |= {identity(each): each for each in records if _is_made_of(each, imported)}
        self._tool = tool
        self._patterns = {each.id: each for each in self.named.values() if isinstance(each, Pattern)}
        self._causes = {(pattern.tool, pattern.signature) for pattern in self._patterns.values()}
        # A cycle that met several failures is filed under its first, and quotes the others too.
        self._quoting = {id_ for pattern in self._patterns.values() for id_ in pattern.episodes}
        self._implied: set[tuple[type, str, str]] = {(Problem, OWNER, problem_id(id_)) for id_ in self._patterns}
        # A correction's words are in its turn too, and a turn's in its episode.
        for record in self.named.values():
            if isinstance(record, Episode) and record.kind == "correction":
                self._implied.add((Turn, record.scope, str(record.data.get("turn"))))
            elif isinstance(record, Turn):
                self._implied.add((Episode, record.scope, tally.episode_of(record)))
        told = [each for each in records if isinstance(each, Instruction)]
        for record in self.named.values():
            if isinstance(record, Instruction):
                self._implied.update(map(identity, instructions.group_of(record, told)))
        sources = {identity(each)[1:] for each in records if not isinstance(each, Instruction) and self._covers(each)}
        self._implied.update(
            identity(each) for each in told if any((each.scope, id_) in sources for id_ in each.sources)
        )
        self.going: list[Record] = []
        self.staying: list[Record] = []
        for record in records:
            (self.going if self._covers(record) else self.staying).append(record)

    def _covers(self, record: Record) -> bool:
        if (name := identity(record)) in self.named or name in self._implied:
            return True
        # A rule is permanent: clearing a tool's history must lift no block.
        if isinstance(record, Rule | Problem | Instruction | Cue):
            return False
        if isinstance(record, Fact):
            # Any other follows its episodes, and may have some that stay.
            return record.pattern in self._patterns and (record.level != "fact" or LESSON in record.data)
        if isinstance(record, Turn):
            return (None, record.name) in self._causes
        if isinstance(record, Episode) and record.id in self._quoting:
            return True
        return (record.tool, record.signature) in self._causes or (self._tool is not None and record.tool == self._tool)


_TITLE_WORDS = 4


def texts_of(record: Record) -> list[str]:
    """Return what the record quotes of a user, a tool or an operator."""
    texts: list[str | None]
    match record:
        case Episode() if record.kind == "event":
            texts = [value for name, value in record.data.items() if isinstance(value, str) and name != "pattern"]
        case Episode():
            attempts = (text for attempt in record.attempts for text in (attempt.error, attempt.detail))
            texts = [record.text, record.objective, record.evidence, record.rule, *attempts]
        case Turn():
            texts = [record.user_text, record.assistant_text, record.mitigation]
        case Pattern():
            example = None if _is_named(record) else record.example
            texts = [example, record.next_action, record.mitigation, record.failed_lesson, *record.contexts]
        case Problem():
            texts = [record.title, *record.symptoms, *record.whys, record.fix, record.prevention]
        case Fix():
            texts = [str(record)]
        case _:
            texts = [getattr(record, "text", None)]
    return list(filter(None, texts))


class Quotes:
    """Holds the words of forgotten records in the patterns, hints, lessons and notebook entries that stay.

    Nothing changes until ``remove`` is called. With ``is_whole`` the owner's patterns lose all their words.
    """

    def __init__(self, repository: Repository, choice: Choice, *, is_whole: bool = False) -> None:
        self._repository, self._is_whole = repository, is_whole
        patterns = {each.id: each for each in choice.staying if isinstance(each, Pattern)}
        self._lost, self._left = _by_pattern(choice.going, patterns), _by_pattern(choice.staying, patterns)
        self._places = {*self._lost, *((OWNER, id_) for id_ in patterns if is_whole)}
        self._only_theirs = {
            place: _vocabulary(self._lost[place]) - _vocabulary(self._left[place]) for place in self._places
        }
        hints = [each for each in choice.staying if isinstance(each, Fix) and self._holds_lost_value(each)]
        fixes = [each for each in (*choice.going, *hints) if isinstance(each, Fix)]
        lessons = (each for each in choice.staying if isinstance(each, Fact) and LESSON in each.data)
        self.records: list[Record] = [*hints, *(fact for fact in lessons if any(_states(fact, fix) for fix in fixes))]
        """These hints and lessons go too."""
        self.names = [tables.within(scope, "") + id_ for scope, id_ in self._places]
        """These are the names of the patterns that may change."""

    def remove(self) -> None:
        for scope, id_ in self._places:
            self._remove_from(scope, id_)

    def _remove_from(self, scope: str, id_: str) -> None:
        view, store = self._repository.within(scope), self._repository.records
        if (before := view.pattern(id_, with_fixes=False)) is None:
            return
        lost = set(texts_of(before)) - set(texts_of(self._without(scope, before)))
        if lost:
            store.update(
                tombstones.record_key(scope, "pattern", id_), tombstones.tombstone_change(texts=lost, is_whole=False)
            )
            if scope == OWNER and (entry := view.notebook.of_pattern(id_)):
                _remove_quotes(view, entry, lost, self._only_theirs[scope, id_])
        view.amend(id_, lambda stored: stored and self._without(scope, stored))

    def _without(self, scope: str, pattern: Pattern) -> Pattern:
        place = scope, pattern.id
        lost, left, only_theirs = self._lost[place], self._left[place], self._only_theirs[place]
        said = {text for each in lost for text in texts_of(each)} - {text for each in left for text in texts_of(each)}
        gone = {record.id for record in lost}

        def quotes(text: str | None) -> bool:
            return bool(text) and (self._is_whole or not only_theirs.isdisjoint(words_in(text or "")))

        errors = (a.error for e in left if isinstance(e, Episode) and _cause(e) == pattern.id for a in e.attempts)
        example = next(filter(None, errors), "") if quotes(pattern.example) and not _is_named(pattern) else None
        # A person's own lesson stays. A model's proposal, or an import's advice, was made of what goes.
        proposal = pattern.proposal if pattern.proposal in said or self._is_whole else None
        is_quoted = pattern.mitigation == proposal or bool(pattern.source and pattern.mitigation in said)
        # One that no other scope may read is the owner's data, like the rest.
        is_quoted |= self._is_whole and digest(pattern.mitigation) in pattern.private
        is_persons = pattern.failed_lesson == pattern.mitigation and not is_quoted
        return replace(
            pattern,
            example=pattern.example if example is None else example,
            next_action="" if quotes(pattern.next_action) else pattern.next_action,
            contexts=() if self._is_whole else tuple(text for text in pattern.contexts if text not in said),
            episodes=tuple(id_ for id_ in pattern.episodes if id_ not in gone),
            mitigation=None if is_quoted else pattern.mitigation,
            proposal=None if proposal else pattern.proposal,
            failed_lesson=None if quotes(pattern.failed_lesson) and not is_persons else pattern.failed_lesson,
        )

    def _holds_lost_value(self, fix: Fix) -> bool:
        place = fix.scope, pattern_id(fix.tool, fix.signature)
        if fix.declared or place not in self._places:
            return False
        values = [each for change in fix.changes if change.op in VALUE_CHANGES for each in (change.value, change.old)]
        words = {word for value in values if value is not None for word in words_in(str(value))}
        # A hint does not say which cycle taught it, so it goes with the last one at the latest.
        return bool(words) if not self._left[place] else not words.isdisjoint(self._only_theirs[place])


def _by_pattern(records: Iterable[Record], patterns: dict[str, Pattern]) -> dict[tuple[str, str], list[Record]]:
    """Group the cycles and corrections by their scope and by each pattern that may quote them."""
    citing = defaultdict[str, set[str]](set)
    for pattern in patterns.values():
        for id_ in pattern.episodes:
            citing[id_].add(pattern.id)
    grouped = defaultdict[tuple[str, str], list[Record]](list)
    for record in records:
        if isinstance(record, Turn) or (isinstance(record, Episode) and record.kind != "event"):
            for id_ in {*_causes(record), *citing.get(record.id, ())} & patterns.keys():
                grouped[identity(record)[1], id_].append(record)
    return grouped


def _causes(record: Episode | Turn) -> Iterator[str]:
    if isinstance(record, Turn):
        yield from (pattern_id(None, name) for name in (record.name, *record.counted))
    else:
        yield _cause(record)


def _cause(episode: Episode) -> str:
    return pattern_id(episode.tool, episode.signature)


def _vocabulary(records: Iterable[Record]) -> set[str]:
    return {word for text in {text for each in records for text in texts_of(each)} for word in words_in(text)}


def _is_named(pattern: Pattern) -> bool:
    return signature_of_name(pattern.example) == pattern.signature


def _states(lesson: Fact, fix: Fix) -> bool:
    return lesson.pattern == pattern_id(fix.tool, fix.signature) and str(fix) in lesson.text


def _remove_quotes(view: Repository, entry: Problem, lost: set[str], only_theirs: set[str]) -> None:
    """Take the quotations out of a notebook entry. One that a person has edited is never drafted again."""
    quoted = [" ".join(words_in(text)) for text in lost]

    def quotes(text: str, length: int | None = None) -> bool:
        line = " ".join(words_in(text))
        return any(each and " ".join(each.split()[:length]) in line for each in quoted)

    def change(old: Problem) -> Problem:
        symptoms = tuple(text for text in old.symptoms if not quotes(text))
        # A title is cut short, and a person's own may begin with the same few words.
        is_quote = quotes(old.title) or (quotes(old.title, _TITLE_WORDS) and only_theirs & set(words_in(old.title)))
        title = f"Pattern {old.pattern}" if is_quote else old.title
        return replace(old, title=title, symptoms=symptoms)

    if change(entry) != entry:
        view.records.update(tombstones.record_key(OWNER, "problem", entry.id), tombstones.tombstone_change())
        view.notebook.reword(entry.id, lambda old: replace(change(old), updated=_clock.current.now()))
