"""What the store knows about an error, for the `recall` command and tool."""

from acc_guard._failures import inert
from acc_guard._failures.signature import signature_of
from acc_guard._healing.known_fixes import as_shown
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json
from acc_guard._records.failure import Failure
from acc_guard._records.fix import with_shared_revocations
from acc_guard._records.pattern import Pattern
from acc_guard._records.scope import OWNER


def known_about(failure: Failure, repository: Repository, limit: int) -> Json:
    """An agent may read this, so it holds one scope's words, and values are masked as in a hint."""
    repository = repository.within(repository.scope or OWNER)
    patterns = [pattern for pattern in repository.patterns() if _is_of(pattern, failure)]
    lessons = [inert.advice(lesson) for lesson in map(repository.written_lesson, patterns) if lesson]
    usable = [
        fix
        for pattern in patterns
        if pattern.tool
        for fix in with_shared_revocations(repository.fixbook.of_tool(pattern.tool))
        if fix.signature == pattern.signature and fix.status in ("applied", "hint")
    ]
    fixes = [
        {
            "id": fix.id,
            "tool": fix.tool,
            "status": fix.status,
            "description": " and ".join(str(as_shown(change)) for change in fix.changes),
        }
        for fix in sorted(usable, key=lambda fix: (fix.losses - fix.wins, fix.id))
    ]
    return {"lessons": lessons[:limit], "fixes": fixes[:limit]}


def _is_of(pattern: Pattern, failure: Failure) -> bool:
    if pattern.signature == failure.signature or pattern.example == failure.message:
        return True
    # A pattern's signature leaves out the call's arguments, which the bare text still holds.
    return bool(pattern.fixes) and signature_of(pattern.example) == failure.signature
