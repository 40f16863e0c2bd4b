"""Records as ``--json`` shows them.

This is public API, so each field is named here: a change in the stored format must not leak into it.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from acc_guard._failures.redact import redact
from acc_guard._records.checklist import Checklist
from acc_guard._records.codec import Json, to_json
from acc_guard._records.episode import Episode
from acc_guard._records.fix import Fix, obstacle_to_approval, revoked_twin
from acc_guard._records.pattern import Pattern, pattern_id
from acc_guard._records.rule import Rule
from acc_guard._records.verdict import Verdict

if TYPE_CHECKING:
    from acc_guard._workspace.evidence import Hit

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
        and {**_fields(condition, "tool action argument contains schema"), "description": str(condition)},
        **_fields(rule, "created_at passes verified_at flagged_at blocked matched_at"),
    }


def of_episode(episode: Episode) -> Json:
    return {
        **_fields(episode, "id kind at agent scope task objective tool signature category outcome"),
        "attempts": [_fields(attempt, "action detail ok error") for attempt in episode.attempts],
        **_fields(episode, "evidence rule text data source"),
    }


def of_fixes(fixes: Iterable[Fix]) -> list[Json]:
    """Tool by tool, best first. Pass all of a tool's fixes: the status of one can depend on another."""
    ranked = sorted(fixes, key=lambda fix: (fix.tool, fix.losses - fix.wins, fix.id))
    revoked = [fix for fix in ranked if fix.revoked]
    return [of_fix(fix, revoked) for fix in ranked]


def of_fix(fix: Fix, others: Iterable[Fix]) -> Json:
    return {
        **_fields(fix, "id tool signature category scope"),
        "pattern": pattern_id(fix.tool, fix.signature),
        "status": "revoked" if revoked_twin(fix, others) else fix.status,
        "description": str(fix),
        "changes": [_fields(change, "op name value old exact") for change in fix.changes],
        **_fields(fix, "when declared approved"),
        "approvable": obstacle_to_approval(fix) is None,
        **_fields(fix, "wins losses updated"),
    }


def of_verdict(verdict: Verdict) -> Json:
    findings = [_fields(finding, "level code message remedy fixed") for finding in verdict.findings]
    return {"check": verdict.check, "ok": verdict.ok, "outcome": verdict.outcome, "findings": findings}


def of_checklist(checklist: Checklist) -> Json:
    """The block's JSON form, without the fields that were not filled in."""
    keys = {"objective_met": "objective_met", "artifact": "artifact", "validation": "validation"}
    values = {
        key: getattr(checklist, name)
        for name, key in {**keys, "blocker": "remaining_blocker"}.items()
        if name not in checklist.unfilled
    }
    return {key: redact(value) if isinstance(value, str) else value for key, value in values.items()}


def _fields(record: object, names: str) -> Json:
    return {name: to_json(getattr(record, name)) for name in names.split()}


def of_recalled(hits: "Sequence[Hit]") -> list[Json]:
    return [
        {
            "file": hit.quotation.file,
            "line": hit.quotation.line,
            "text": hit.quotation.text,
            "has_fix": hit.is_fix,
            "best": hit.is_fix and hit is hits[0],
        }
        for hit in hits
    ]
