"""The words of forgotten cycles and corrections in what stays: their patterns, hints, lessons and notebook entries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from acc_guard import _clock
from acc_guard._forgetting.choice import Choice, Record, identity
from acc_guard._patterns import keys, tombstones
from acc_guard._patterns.repository import Repository
from acc_guard._records.episode import Episode
from acc_guard._records.fact import LESSON, Fact
from acc_guard._records.fix import VALUE_CHANGES, Fix
from acc_guard._records.pattern import Pattern, pattern_id, signature_of_name
from acc_guard._records.problem import Problem
from acc_guard._records.scope import OWNER
from acc_guard._records.turn import Turn
from acc_guard._records.words import words_in
from acc_guard._store.base import Store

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
    """Making one changes nothing. With ``is_whole`` the owner's patterns lose all their words, whatever the source."""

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
        """The hints and lessons that go too."""
        self.names = [keys.within(scope, "") + id_ for scope, id_ in self._places]
        """Those of the patterns that may change."""

    def remove(self) -> None:
        for scope, id_ in self._places:
            self._remove_from(scope, id_)

    def _remove_from(self, scope: str, id_: str) -> None:
        view, store = self._repository.within(scope), self._repository.records
        if (before := view.pattern(id_, with_fixes=False)) is None:
            return
        lost = set(texts_of(before)) - set(texts_of(self._without(scope, before)))
        if lost:
            store.update(tombstones.of_record(scope, "pattern", id_), tombstones.burial(texts=lost, is_whole=False))
            if scope == OWNER and (entry := view.notebook.of_pattern(id_)):
                _mend_entry(view, store, entry, lost, self._only_theirs[scope, id_])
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


def _mend_entry(view: Repository, store: Store, entry: Problem, lost: set[str], only_theirs: set[str]) -> None:
    """An entry that a person has edited keeps what its draft quoted, so it is not enough to draft it again."""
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
        store.update(tombstones.of_record(OWNER, "problem", entry.id), tombstones.burial())
        view.notebook.reword(entry.id, lambda old: replace(change(old), updated=_clock.current.now()))
