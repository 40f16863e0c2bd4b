"""The stored patterns, whose counts cross scopes and whose words do not.

The shared record holds the counts, what an operator wrote, and the owner's words. Any other scope keeps its words in
a record of its own, of which nothing else is read. A view joins the two on reading, and parts them on writing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from acc_guard._patterns import keys
from acc_guard._patterns.shelf import ScopedShelf, Shelf
from acc_guard._records.codec import digest
from acc_guard._records.fix import withheld
from acc_guard._records.pattern import (
    NO_TOOL,
    NO_TOOL_SIGNATURE,
    RECENT,
    WITHHELD,
    Pattern,
    signature_of_name,
    vouched_mitigation,
)
from acc_guard._records.scope import OWNER

Change = Callable[[Pattern | None], Pattern | None]

_NO_WORDS: dict[str, Any] = {
    **dict.fromkeys(("example", "next_action", "source"), ""),
    **dict.fromkeys(("contexts", "episodes", "public", "private"), ()),
    **dict.fromkeys(("mitigation", "proposal", "failed_lesson")),
    "carried": {},
}


class PatternBook:
    def __init__(self, shelf: Shelf[Pattern], scope: str | None) -> None:
        self._shared = shelf
        self._words = ScopedShelf(shelf, scope)
        self._scope = scope
        self._is_owners = scope in (None, OWNER)

    def get(self, id_: str) -> Pattern | None:
        """To the operator it has the owner's words alone, since it may be changed and stored again."""
        shared = self._shared.get(keys.PATTERNS + id_)
        if shared is None or self._is_owners:
            return shared
        words = self._words.get(keys.PATTERNS + id_)
        return _joined(shared, words) if words or not _has_made_up_tool(shared) else None

    def all(self) -> Iterator[Pattern]:
        """To the operator each has the latest words of all scopes."""
        words = defaultdict[str, list[Pattern]](list)
        for each in self._words.of_others(keys.PATTERNS) if self._scope is None else self.own_words():
            words[each.id].append(each)
        for shared in self._shared.scan(keys.PATTERNS):
            theirs = words.get(shared.id, [])
            if self._is_owners:
                yield _with_all(shared, theirs)
            elif theirs or not _has_made_up_tool(shared):
                yield _joined(shared, next(iter(theirs), None))

    def own_words(self) -> list[Pattern]:
        """Return the records of this scope's words, the latest first. The owner's are in the shared ones."""
        own = () if self._is_owners else self._words.scan(keys.PATTERNS)
        return sorted(own, key=lambda words: words.last_seen, reverse=True)

    def amend(self, id_: str, change: Change) -> Pattern | None:
        key = keys.PATTERNS + id_
        if self._is_owners:
            return self._shared.update(key, lambda old: (new := change(old)) and self._marked(old, new))
        # The counts change atomically. Of two writers in one scope, the later one's words stand.
        before = after = self._words.get(key)

        def change_shared(old: Pattern | None) -> Pattern | None:
            nonlocal after
            read = old and _joined(old, before)
            if (new := change(read)) == read and (new and new.extra) == (read and read.extra):
                after = before
                return old
            after = new and _words_of(new, old)
            return new and _shared_part(new, old)

        shared = self._shared.update(key, change_shared)
        if (words := after) is not before:
            self._words.update(key, lambda _: words)
        return shared and _joined(shared, words)

    def delete(self, id_: str) -> None:
        """With its words in every scope."""
        for words in list(self._shared.scan_scopes(key := keys.PATTERNS + id_)):
            self._words.within(words.scope).delete(key)
        self._shared.delete(key)

    def _marked(self, old: Pattern | None, new: Pattern) -> Pattern:
        """Note whose a new lesson is, and drop the marks of texts that are gone."""
        private = set(new.private)
        if new.mitigation != (old and old.mitigation) and self._scope == OWNER:
            private.add(digest(new.mitigation))
        private.update(digest(str(fix)) for fix in new.fixes if withheld(fix) != fix)
        lessons = {digest(text) for text in (new.mitigation, new.failed_lesson) if text}
        contexts = set(map(digest, new.contexts)) if new.public else set()
        return replace(new, private=tuple(sorted(private & lessons)), public=tuple(sorted(contexts & set(new.public))))


def published(pattern: Pattern, *, context: str | None = None, mitigation: str | None = None) -> Pattern:
    """Return the pattern with the mark that an operator wrote these texts."""
    private = tuple(each for each in pattern.private if each != digest(mitigation))
    return replace(pattern, private=private, public=(*pattern.public, digest(context)) if context else pattern.public)


def crossing(shared: Pattern) -> Pattern:
    """Return what every scope may read of a shared record."""

    def lesson(text: str | None) -> str | None:
        return None if text and digest(text) in shared.private else text

    name = shared.example if signature_of_name(shared.example) == shared.signature else shared.signature
    is_withheld = shared.tool is None and _has_unknown_name(shared)
    words: dict[str, Any] = {
        "signature": WITHHELD + shared.id if is_withheld else shared.signature,
        "example": name if shared.named_by == "operator" else "",
        "contexts": tuple(text for text in shared.contexts if digest(text) in shared.public),
        "mitigation": lesson(vouched_mitigation(shared)),
        "failed_lesson": lesson(shared.failed_lesson),
    }
    return replace(shared, **_NO_WORDS | words)


def _has_made_up_tool(pattern: Pattern) -> bool:
    return pattern.signature == NO_TOOL_SIGNATURE and pattern.tool != NO_TOOL


def _has_unknown_name(pattern: Pattern) -> bool:
    """Any other signature is a digest, or the code of a check's finding."""
    return not (pattern.signature_version or pattern.named_by or (pattern.tool or "").startswith("check:"))


def _joined(shared: Pattern, words: Pattern | None) -> Pattern:
    common = crossing(shared)
    if words is None:
        return common
    return replace(
        common,
        signature=words.signature,
        example=words.example or common.example,
        next_action=words.next_action,
        contexts=tuple(dict.fromkeys((*common.contexts, *words.contexts)))[-RECENT:],
        episodes=words.episodes,
        mitigation=vouched_mitigation(words) or common.mitigation or words.mitigation,
        proposal=words.proposal,
        failed_lesson=(words.failed_lesson or common.failed_lesson) if shared.regressions else None,
        scope=words.scope,
    )


def _words_of(new: Pattern, shared: Pattern | None) -> Pattern:
    common = crossing(shared) if shared else replace(new, **_NO_WORDS)
    return replace(
        new,
        contexts=tuple(text for text in new.contexts if text not in common.contexts),
        mitigation=None if new.mitigation == common.mitigation else new.mitigation,
        extra={},
    )


def _shared_part(new: Pattern, old: Pattern | None) -> Pattern:
    kept = {name: getattr(old, name) for name in _NO_WORDS} if old else _NO_WORDS
    if old and new.regressions != old.regressions:
        # The lesson that failed is shared only if every scope had it.
        kept["failed_lesson"] = new.failed_lesson if new.failed_lesson == crossing(old).mitigation else None
    signature = new.signature
    if _has_unknown_name(new):
        signature = old.signature if old else WITHHELD + new.id
    return replace(new, **kept, signature=signature, scope=OWNER)


def _with_all(shared: Pattern, others: list[Pattern]) -> Pattern:
    if not others:
        return shared
    *_, latest = others = sorted(others, key=lambda words: words.last_seen)
    contexts = dict.fromkeys(text for each in (shared, *others) for text in each.contexts)
    return replace(
        shared,
        signature=latest.signature if shared.signature.startswith(WITHHELD) else shared.signature,
        example=shared.example or latest.example,
        next_action=shared.next_action or latest.next_action,
        contexts=tuple(contexts)[-RECENT:],
        episodes=tuple(sorted({id_ for each in (shared, *others) for id_ in each.episodes})[-RECENT:]),
        mitigation=shared.mitigation or latest.mitigation,
        proposal=shared.proposal if shared.mitigation else latest.proposal,
        failed_lesson=shared.failed_lesson or latest.failed_lesson,
    )
