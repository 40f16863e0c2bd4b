"""Answers ``recall``, on the command line and over MCP: an error's fixes first, and then what else a search finds."""

from acc_guard._failures.classify import classify_failure
from acc_guard._guard.memory import search_and_refresh
from acc_guard._guard.views import lessons_and_fixes
from acc_guard._memory import search
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._records.codec import Json
from acc_guard._records.episode import Episode, Hit
from acc_guard._store.index import WRITE_SECONDS
from acc_guard._words import terms
from acc_guard._workspace import evidence


def recall(memory: AgentRecords, text: str, limit: int) -> Json:
    """Read the workspace's changed files, and return what is known of an error or a question. Raises StoreError."""
    failure = classify_failure(text)
    refreshed = evidence.refresh(memory.places.workspace, memory.store, memory.settings)
    found = search_and_refresh(memory, text, limit)
    fixes = evidence.earlier_fixes(memory, failure, WRITE_SECONDS)
    hits = [
        {"file": fix.file, "line": fix.line, "text": fix.text, "has_fix": True, "best": fix is fixes[0]}
        | {"superseded": False}
        for fix in fixes
    ]
    for hit in found:
        is_shown = any(
            fix.file in (hit.source, f"note {hit.id}") and set(terms(fix.text)) <= set(terms(hit.text)) for fix in fixes
        )
        if not (is_shown or _only_says_the_error(memory, hit)):
            line = int(hit.id.rpartition(":")[2]) if hit.kind == search.PASSAGE else None
            hits.append(
                {"file": hit.source, "line": line, "text": hit.text, "has_fix": False, "best": False}
                | {"superseded": hit.superseded}
            )
    return {
        **lessons_and_fixes(failure, memory.repository, limit),
        "files_indexed": refreshed.files,
        "hits": hits[:limit],
        "passed_over": [skip._asdict() for skip in refreshed.skipped],
    }


def _only_says_the_error(memory: AgentRecords, hit: Hit) -> bool:
    item = memory.readable(hit.id) if hit.kind == "healing" else None
    return item is not None and isinstance(item.record, Episode) and item.record.outcome != "success"
