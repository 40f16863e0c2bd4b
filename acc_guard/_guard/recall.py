"""Answers every search that a person or a model asks for, over fixes, notes, facts and the workspace's files.

What has mended an error comes first: a fix that the guard has learned, and then one that somebody wrote down.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from acc_guard._failures.classify import classify_failure
from acc_guard._failures.signature import signature_of
from acc_guard._guard.views import lessons_and_fixes
from acc_guard._healing.fixes import as_shown
from acc_guard._memory import notes, search
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.earning import count_activity
from acc_guard._memory.search_index import MAX_QUERY, query_words
from acc_guard._memory.written_fixes import ERROR
from acc_guard._records.call import Quotation
from acc_guard._records.codec import OWNER, Json, is_of_conversation
from acc_guard._records.episode import Episode, Fact, Hit
from acc_guard._records.fix import with_shared_revocations
from acc_guard._records.pattern import pattern_id
from acc_guard._store.index import WRITE_SECONDS
from acc_guard._words import stem, terms
from acc_guard._workspace import passages, quotations

FIX = "fix"
_MOST = 0.6
"""A learned fix is a hit if it holds this share of the query's words."""


class Found(NamedTuple):
    hit: Hit
    quotation: Quotation | None = None
    """The part of it that is an earlier fix of the error that was asked about."""


def find(
    memory: AgentRecords, query: str, limit: int, *, archived: bool = False, is_error: bool = False
) -> list[Found]:
    """Return the best hits first, and refresh each item among them. It reads no file of the workspace.

    The query is taken for an error if it reads like one, or with ``is_error``.
    """
    memory.repository.catch_up(history=True)
    readers = {each.scope: each for each in (memory.within(memory.scope), *memory.each())}.values()
    hits = {hit.id: hit for each in readers for hit in search.search(each, query, limit, archived=archived, files=True)}
    top = max((hit.score for hit in hits.values()), default=1.0)
    found = [Found(replace(hit, score=top * hit.score)) for hit in _learned(memory, query[:MAX_QUERY])]
    if is_error or ERROR.search(query[:MAX_QUERY]):
        for place, (quotation, hit) in enumerate(
            quotations.earlier_fixes(memory, classify_failure(query), WRITE_SECONDS)
        ):
            # An imported note stands in for its lines, since it can be refreshed and forgotten.
            same = next((each for each in hits.values() if _holds(each, quotation)), hit)
            hits.pop(same.id, None)
            found.append(Found(replace(same, score=top * (1 + 1 / (place + 2))), quotation))
    found = sorted([*found, *map(Found, hits.values())], key=lambda each: -each.hit.score)[:limit]
    if stored := [hit.id for hit, _ in found if hit.kind not in (search.PASSAGE, FIX)]:
        # A scope leaves no mark on the owner's items that it may read.
        notes.refresh(memory, [id_ for id_ in stored if not is_of_conversation(memory.scope) or memory.item(id_)])
        count_activity(memory.repository, memory.agent, "search")
    return found


def _holds(hit: Hit, fix: Quotation) -> bool:
    return fix.file in (hit.source, f"note {hit.id}") and set(terms(fix.text)) <= set(terms(hit.text))


def _learned(memory: AgentRecords, query: str) -> Iterator[Hit]:
    """Yield the fixes that this scope may use for the query, each with a score of which the best other hit has 1."""
    repository = memory.repository
    if not (tools := sorted({fix.tool for fix in repository.fix_table.of_scope()})):
        return
    asked, signature = set(query_words(query)), signature_of(query)
    for fix in with_shared_revocations(fix for tool in tools for fix in repository.fix_table.of_tool(tool)):
        # The pattern is as this scope sees it, so its example holds no other scope's words.
        pattern = repository.pattern(pattern_id(fix.tool, fix.signature), with_fixes=False)
        if pattern and fix.status in ("applied", "hint"):
            change = " and ".join(str(as_shown(each)) for each in fix.changes)
            text = f"Fix for `{fix.tool}`: {change}" + f"\nError: {pattern.example}" * bool(pattern.example)
            share = len(asked.intersection(map(stem, terms(text)))) / (len(asked) or 1)
            if (is_its_error := fix.signature == signature) or share >= _MOST:
                score = 2.0 if is_its_error else 0.99 * share
                yield Hit(id=fix.id, kind=FIX, text=text, source=f"{FIX} {fix.id}", at=pattern.last_seen, score=score)


def recall(memory: AgentRecords, text: str, limit: int) -> Json:
    """Read the workspace's changed files, and return what is known of an error or a question. Raises StoreError."""
    refreshed = passages.refresh(memory.places.workspace, memory.store, memory.settings)
    memory.repository.catch_up()
    known = lessons_and_fixes(classify_failure(text), memory.repository, limit)
    listed = {fix["id"] for fix in known["fixes"]}
    hits: list[Json] = []
    for hit, quotation in find(memory, text, limit + len(listed), is_error=True):
        item = None if hit.kind in (search.PASSAGE, FIX) else memory.readable(hit.id)
        if hit.id not in listed and not (item and _only_says_the_error(item.record)):
            line = int(hit.id.rpartition(":")[2]) if hit.kind == search.PASSAGE else None
            place = (quotation.file, quotation.line, quotation.text) if quotation else (hit.source, line, hit.text)
            is_best = bool(quotation) and not any(each["best"] for each in hits)
            hits.append(
                dict(zip(("file", "line", "text"), place, strict=True))
                | {"has_fix": bool(quotation), "best": is_best, "superseded": hit.superseded}
                | ({"scope": item.record.scope} if item and item.record.scope != OWNER else {})
            )
    skipped = [skip._asdict() for skip in refreshed.skipped]
    return {**known, "files_indexed": refreshed.files, "hits": hits[:limit], "passed_over": skipped}


def _only_says_the_error(record: Episode | Fact) -> bool:
    return isinstance(record, Episode) and record.kind == "healing" and record.outcome != "success"
