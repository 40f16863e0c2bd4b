"""The findings as the JSON that the command prints. Every text in it is redacted already, and is made inert here."""

from collections import Counter
from itertools import zip_longest

from acc_guard._audit import priorities
from acc_guard._audit.findings import Cause, Findings, Kinds, Place
from acc_guard._failures import inert
from acc_guard._records.codec import Json, to_json
from acc_guard._records.failure import Category
from acc_guard._records.pattern import pattern_id


def summary(findings: Findings, limit: int) -> Json:
    """``limit`` is the length of each list."""
    totals = findings.totals
    causes = sorted(findings.causes.values(), key=lambda cause: (-cause.count, -cause.runs))
    loops = sorted(findings.loops.values(), key=lambda loop: (-loop.spared - loop.good, -loop.spared))
    return {
        "files": totals["files"],
        "runs": totals["runs"],
        "first_seen": to_json(findings.first),
        "last_seen": to_json(findings.last),
        "calls": {
            "total": totals["calls"],
            "by_tool": _by_name(findings.calls_by_tool),
            "unanswered": max(totals["calls"] - findings.calls_by_tool.total() - totals["refused"], 0),
            "refused": totals["refused"],
        },
        "failures": {
            "total": findings.by_tool.total(),
            "by_tool": _by_name(findings.by_tool),
            "by_category": {str(name): findings.by_category[name] for name in Category},
        },
        "patterns": {"total": totals["first"], "top": [_of_cause(cause) for cause in causes[:limit]]},
        "repeats": {"within_runs": totals["within"], "across_runs": totals["across"]},
        "fixes": {"total": totals["fixes"], "offered": totals["hinted"]},
        "loops": {
            "total": totals["loops"],
            **{name: totals[name] for name in ("spared", "good_refused", "good_after_end", "stalls")},
            "top": [
                {"tool": inert.advice(loop.tool), "spared": loop.spared, "good_refused": loop.good, **_at(loop.place)}
                for loop in loops[:limit]
            ],
        },
        "claims": {"checked": totals["claims"], **_of_kinds(findings.claims, limit)},
        "corrections": {
            **_of_kinds(findings.corrections, limit),
            "doubtful": _of_kinds(findings.doubtful, limit),
        },
        "priorities": [
            {
                "kind": each.kind,
                **{name: inert.advice(getattr(each, name)) for name in ("name", "problem", "example", "next_step")},
                **_at(each.place),
            }
            for each in priorities.worst(findings)
        ],
    }


def place_of(found: Json) -> str:
    if found["session"]:
        return f"{found['path']}, session {found['session']}, event {found['line']}"
    return f"{found['path']}:{found['line']}" if found["line"] else str(found["path"])


def _of_cause(cause: Cause) -> Json:
    failure, fix = cause.failure, priorities.best_fix(cause)
    return {
        "id": pattern_id(failure.tool, failure.signature),
        "tool": inert.advice(failure.tool or ""),
        "signature": failure.signature,
        "category": str(failure.category),
        "count": cause.count,
        "runs": cause.runs,
        "example": inert.advice(failure.message),
        "fix": inert.advice(priorities.shown(fix)) if fix else None,
        **_at(cause.place),
    }


def _of_kinds(kinds: Kinds, limit: int) -> Json:
    """The examples take turns, so that a short list shows each kind."""
    groups = ([each for each in kinds.examples if each.kind == name] for name, _ in kinds.counts.most_common())
    examples = [each for row in zip_longest(*groups) for each in row if each][:limit]
    return {
        "total": kinds.counts.total(),
        "by_name": _by_name(kinds.counts),
        "top": [{"name": each.kind, "text": inert.advice(each.text), **_at(each.place)} for each in examples],
    }


def _by_name(counts: Counter[str]) -> dict[str, int]:
    safe = Counter[str]()
    for name, count in counts.items():
        safe[inert.advice(name)] += count
    return dict(safe.most_common())


def _at(place: Place) -> Json:
    return {
        "path": inert.advice(place.path),
        "line": place.line,
        "session": place.session and inert.advice(place.session),
    }
