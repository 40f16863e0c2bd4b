"""The few things most worth fixing, each with its next step."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from acc_guard._audit.findings import Cause, Findings, Kinds, Place
from acc_guard._healing.known_fixes import as_shown
from acc_guard._patterns import life
from acc_guard._records.failure import Category
from acc_guard._records.fix import LOSSLESS, Fix
from acc_guard._records.report import Sighting
from acc_guard._transcripts.corrections import NAMES

_HOW_MANY = 3
# In failed turns. A correction reached a person, but its name may cover several mistakes. A claim
# may be true though no call shows it.
_CORRECTION, _CLAIM = 1.25, 0.5
# Failing tests are part of the work, and a bare exit code gives nobody anything to mend.
_ROUTINE = 0.1

_SEND_BACK = "Add `GuardMiddleware` or call `guard.check_done()`: an answer that no call backs is then sent back."
_WRITE_RULE = 'Turn it into one sentence for `acc-guard rules add "..."`, and every briefing will carry that.'
_RETRY = 'Guard the tool with `@self_heal`, which waits and retries. If the tool only reads, declare `effect="read"`.'
_DESCRIBE = "Say how to avoid it in the tool's description or the agent's instructions."


@dataclass(frozen=True, kw_only=True, slots=True)
class Priority:
    kind: str
    name: str
    problem: str
    example: str
    next_step: str
    place: Place
    weight: float

    @property
    def subject(self) -> tuple[str, str]:
        return self.kind, self.name if self.kind == "failure" else ""


def worst(findings: Findings) -> list[Priority]:
    """The heaviest. One tool, the corrections or the claims get a second place only over something slight."""
    candidates = [*map(_of_cause, findings.causes.values()), *_of_corrections(findings), *_of_claims(findings.claims)]
    candidates.sort(key=lambda each: -each.weight)
    first_of_each = {each.subject: each for each in reversed(candidates)}
    floor = candidates[0].weight / 4 if candidates else 0
    varied = sorted(candidates, key=lambda each: first_of_each[each.subject] is not each or each.weight < floor)
    return sorted(varied[:_HOW_MANY], key=lambda each: -each.weight)


def best_fix(cause: Cause) -> Fix | None:
    return max(cause.fixes.values(), key=lambda fix: (fix.ops <= LOSSLESS, fix.wins), default=None)


def _of_cause(cause: Cause) -> Priority:
    failure = cause.failure
    says_nothing = life.says_nothing(life.born(Sighting(failure, counts=True), datetime.min.replace(tzinfo=UTC)))
    is_routine = says_nothing or (cause.checks > cause.count / 2 and failure.category is Category.UNKNOWN)
    # A repeat within a turn costs one call; each new turn that meets the failure shows that nothing was learned.
    weight = cause.turns + (cause.count - cause.turns) / 2
    runs = f" in {cause.runs:,} runs" if cause.runs > 1 else ""
    return Priority(
        kind="failure",
        name=failure.tool or "",
        problem=f"`{failure.tool}` failed{' the same way' * (cause.count > 1)} {_times(cause.count)}{runs}.",
        example=failure.message,
        next_step=_step_for(cause),
        place=cause.place,
        weight=weight * (_ROUTINE if is_routine else 1),
    )


def _step_for(cause: Cause) -> str:
    failure, fix = cause.failure, best_fix(cause)
    if failure.transient:
        return _RETRY
    if fix and fix.ops <= LOSSLESS:
        return f"The agent mended it itself: {fix}. After `acc-guard audit --learn`, a guarded tool does that for it."
    if fix:
        return f"Put what worked in the tool's description or the agent's instructions: {shown(fix)}."
    if failure.category not in (Category.SYNTAX_OR_ARGS, Category.UNKNOWN) or cause.checks:
        return failure.next_action
    return f"{_DESCRIBE} Until then, a guard tells the agent: {failure.next_action}"


def shown(fix: Fix) -> str:
    """With its values masked and cut, as in a hint. One that would not be readable then is left out."""
    parts = []
    for change, masked in zip(fix.changes, map(as_shown, fix.changes), strict=True):
        is_plain = change.exact and (change.value, change.old) == (masked.value, masked.old)
        has_value = change.op in ("set", "replace")
        parts.append(f"give `{masked.name}` another value" if has_value and not is_plain else str(masked))
    return " and ".join(parts)


def _of_corrections(findings: Findings) -> Iterator[Priority]:
    for example in {each.kind: each for each in reversed(findings.corrections.examples)}.values():
        count = findings.corrections.counts[example.kind]
        yield Priority(
            kind="correction",
            name=example.kind,
            problem=f"A user corrected the agent {_times(count)}. {NAMES.get(example.kind, '')}".strip(),
            example=example.text,
            next_step=_WRITE_RULE,
            place=example.place,
            weight=count * _CORRECTION,
        )


def _of_claims(claims: Kinds) -> Iterator[Priority]:
    for example in {each.kind: each for each in reversed(claims.examples)}.values():
        count = claims.counts[example.kind]
        yield Priority(
            kind="claim",
            name=example.kind,
            problem=f"The agent reported work that its calls do not back, {_times(count)} (`{example.kind}`).",
            example=example.text,
            next_step=_SEND_BACK,
            place=example.place,
            weight=count * _CLAIM,
        )


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
