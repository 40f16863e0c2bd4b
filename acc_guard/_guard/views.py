"""Turns records into what ``--json`` and the MCP server's tools show.

This is public API, so each field is named here: a change in the stored format must not leak into it.
"""

from collections.abc import Iterable

from acc_guard._failures import escape
from acc_guard._failures.redact import redact
from acc_guard._failures.signature import signature_of
from acc_guard._healing.fixes import as_shown
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, Json, to_json
from acc_guard._records.episode import Episode
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix, obstacle_to_approval, revoked_duplicate, with_shared_revocations
from acc_guard._records.pattern import Pattern, Rule, pattern_id
from acc_guard._records.verdict import Checklist, Verdict


def lessons_and_fixes(failure: Failure, repository: Repository, limit: int) -> Json:
    """Return the lessons and fixes for an error.

    An agent may read them, so they are one scope's, with values masked.
    """
    repository = repository.within(repository.scope or OWNER)
    patterns = [pattern for pattern in repository.patterns() if _is_of(pattern, failure)]
    lessons = [escape.advice(lesson) for lesson in map(repository.written_lesson, patterns) if lesson]
    usable = [
        fix
        for pattern in patterns
        if pattern.tool
        for fix in with_shared_revocations(repository.fix_table.of_tool(pattern.tool))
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
    # A pattern's signature leaves out the call's arguments, and that of a command holds its name before its error line.
    line = pattern.example.partition(": ")[2]
    texts = (pattern.example, line) if pattern.fixes else ()
    return any(
        signature_of(text) == failure.signature or (len(text) > 15 and text in failure.message) for text in texts
    )


FIX_STATUSES = ("applied", "hint", "suspended", "lapsed", "revoked")
RULE_STATUSES = ("flagged", "active", "verified")


def of_pattern(pattern: Pattern) -> Json:
    return {
        **_fields(pattern, "id tool signature category severity count healed escalated refused"),
        **_fields(pattern, "first_seen last_seen example next_action contexts mitigation proposal lesson"),
        **_fields(pattern, "resolved_at regressions resolved_before failed_lesson"),
        "rules": [of_rule(rule) for rule in pattern.rules],
    }


def of_rule(rule: Rule) -> Json:
    condition = rule.condition
    return {
        **_fields(rule, "id text status tool"),
        "pattern": None if rule.signature is None else pattern_id(rule.tool, rule.signature),
        "condition": condition
        and {**_fields(condition, "tool action argument command contains schema"), "description": str(condition)},
        **_fields(rule, "created_at passes verified_at flagged_at blocked matched_at"),
    }


def of_episode(episode: Episode) -> Json:
    return {
        **_fields(episode, "id kind at agent scope task objective tool signature category outcome"),
        "attempts": [_fields(attempt, "action detail ok error") for attempt in episode.attempts],
        **_fields(episode, "evidence rule text data source"),
    }


def of_fixes(fixes: Iterable[Fix]) -> list[Json]:
    """Show fixes tool by tool, best first.

    Pass all of a tool's fixes, since the status of one can depend on another.
    """
    ranked = sorted(fixes, key=lambda fix: (fix.tool, fix.losses - fix.wins, fix.id))
    revoked = [fix for fix in ranked if fix.revoked]
    return [of_fix(fix, revoked) for fix in ranked]


def without_copies(fixes: Iterable[Json]) -> list[Json]:
    """Return the first of each set of equal fixes. Every scope learns its own copy of one that holds a value."""
    first: dict[object, Json] = {}
    for fix in fixes:
        first.setdefault((fix["pattern"], fix["description"], fix["status"]), fix)
    return list(first.values())


def of_fix(fix: Fix, others: Iterable[Fix]) -> Json:
    return {
        **_fields(fix, "id tool signature category scope"),
        "pattern": pattern_id(fix.tool, fix.signature),
        "status": "revoked" if revoked_duplicate(fix, others) else fix.status,
        "description": str(fix),
        "changes": [_fields(change, "op name value old exact") for change in fix.changes],
        **_fields(fix, "when declared approved"),
        "approvable": obstacle_to_approval(fix) is None,
        **_fields(fix, "wins losses updated"),
    }


def of_verdict(verdict: Verdict) -> Json:
    findings = [_fields(finding, "level code message remedy fixed claim evidence") for finding in verdict.findings]
    return {"check": verdict.check, "ok": verdict.ok, "outcome": verdict.outcome, "findings": findings}


def of_checklist(checklist: Checklist) -> Json:
    """Return the checklist's JSON form, without the fields that were not filled in."""
    keys = {"objective_met": "objective_met", "artifact": "artifact", "validation": "validation"}
    values = {
        key: getattr(checklist, name)
        for name, key in {**keys, "blocker": "remaining_blocker"}.items()
        if name not in checklist.unfilled
    }
    return {key: redact(value) if isinstance(value, str) else value for key, value in values.items()}


def _fields(record: object, names: str) -> Json:
    return {name: to_json(getattr(record, name)) for name in names.split()}
