"""Decides what to try after a failure, in ``next_step``. It does no I/O and reads no clock.

Tier 1 is fixes, repairs and retries of the tool itself. Tier 2 is its fallbacks and narrower arguments.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

from acc_guard._config.settings import Recovery
from acc_guard._healing.parameters import Arguments, apply, is_wrapped, repair
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import LOSSLESS, TIERS, Fix

INVALID_ARGUMENTS = "invalid_call"
"""The cause of a call that the tool's own schema turned away."""
CHECK_FAILED = "check_failed"
"""The cause of a failed check. A fallback or a changed argument would be a way around it."""
_INCOMPLETE = ("cut_off_call", "unparsable_call")
"""The causes of a call whose arguments did not arrive whole. Nothing may run with what is left of them."""


class Stop(Enum):
    """Says why nothing more is tried."""

    NO_REMEDY = auto()
    UNKNOWN_OUTCOME = auto()
    PARTLY_DONE = auto()
    NO_EVIDENCE = auto()
    NOT_APPROVED = auto()
    BUDGET = auto()
    LONG_WAIT = auto()
    DEADLINE = auto()
    THROTTLED = auto()
    CANNOT_RERUN = auto()


@dataclass(frozen=True, slots=True)
class Step:
    """Represents one run of the tool, or of something in its place."""

    action: Literal["call", "retry", "repair", "fix", "fallback", "narrow", "verify"]
    detail: str
    arguments: Arguments
    key: str = ""
    """The name under which the step is marked as tried."""
    wait: float = 0.0
    fixes: tuple[Fix, ...] = ()
    fallback: Fallback | None = None
    reserve: int = 0
    """How many retries must stay in the budget for tier 2."""

    @property
    def lossless(self) -> bool:
        return self.action == "repair" or (self.action == "fix" and all(fix.ops <= LOSSLESS for fix in self.fixes))


@dataclass(frozen=True, kw_only=True, slots=True)
class Situation:
    """Holds all that the policy knows when it picks a step."""

    tool: Tool
    may_rerun: bool
    """There is evidence that another run doubles nothing."""
    may_resend: bool = True
    """The very same request may be sent again. If it could have landed, only another way may be tried."""
    failure: Failure
    arguments: Arguments
    fixes: Sequence[Fix] = ()
    """The fixes that may be applied, best first."""
    tried: Set[str] = frozenset()
    waits: int = 0
    budget: int
    """How many retries are left, both for this signature in this task and for this call."""
    seconds_left: float
    since_failure: float = 0.0
    may_retry: bool = True
    """No inner layer has done the retrying already."""
    throttled: bool = False
    jitter: float = 0.0
    """A random number from 0 to 1."""


def next_step(situation: Situation, settings: Recovery) -> Step | Stop:
    """Return the best step that the evidence and the budget allow, or the reason to stop."""
    if situation.failure.cause in _INCOMPLETE:
        return Stop.NO_REMEDY
    tier_two = list(_fallbacks(situation))
    wait = _wait(situation, settings)
    steps = [replace(step, reserve=len(tier_two)) for step in _direct_fixes(situation)]
    steps += [step for step in tier_two if step.fixes]
    steps += [replace(wait, reserve=len(tier_two))] if isinstance(wait, Step) else []
    steps += tier_two
    if not steps:
        return wait if isinstance(wait, Stop) else Stop.NO_REMEDY
    if not situation.may_rerun:
        return Stop.NO_EVIDENCE
    if situation.seconds_left <= 0:
        return Stop.DEADLINE
    return next((step for step in steps if step.reserve < situation.budget), Stop.BUDGET)


def _direct_fixes(situation: Situation) -> Iterator[Step]:
    """Yield the declared and approved fixes first, then the learned ones, then the schema's own repair."""
    usable = [fix for fix in situation.fixes if not fix.ops & TIERS and fix.id not in situation.tried]
    parameters = situation.tool.parameters
    for fix in usable:
        if (fix.declared or fix.approved) and (changed := apply(fix.changes, situation.arguments)) is not None:
            if parameters and situation.failure.cause == INVALID_ARGUMENTS:
                changed = repair(changed, parameters)
            if changed is not None and not (parameters and parameters.unknown(changed)):
                yield Step("fix", str(fix), changed, fix.id, fixes=(fix,))
    if parameters and situation.may_resend and _blames_arguments(situation.failure):
        yield from _lossless_fixes(situation, [fix for fix in usable if fix.ops <= LOSSLESS])


def _blames_arguments(failure: Failure) -> bool:
    return not failure.transient and failure.category in (Category.SYNTAX_OR_ARGS, Category.UNKNOWN)


def _lossless_fixes(situation: Situation, fixes: Sequence[Fix]) -> Iterator[Step]:
    parameters, arguments = situation.tool.parameters, situation.arguments
    assert parameters is not None
    invalid = not parameters.accepts(arguments)
    if is_wrapped(arguments, parameters):
        fixes = ()  # A learned rename would pass the whole envelope as one value.
    # Where the schema has no objection, only the same failure again shows that the call is invalid.
    fixes = [fix for fix in fixes if invalid or fix.signature == situation.failure.signature]
    fixes = [
        fix
        for fix in fixes
        if apply(fix.changes, arguments) is not None
        # Moving a value from one real parameter to another changes what the call means.
        and not any(change.op == "rename" and change.name in parameters.properties for change in fix.changes)
    ]
    for group in [(fix,) for fix in fixes] + ([tuple(fixes)] if len(fixes) > 1 else []):
        changed = apply([change for fix in group for change in fix.changes], arguments)
        if changed is not None and (valid := repair(changed, parameters)) is not None:
            yield Step("fix", " and ".join(map(str, group)), valid, group[0].id, fixes=group)
    if invalid and "repair" not in situation.tried and (valid := repair(arguments, parameters)) is not None:
        yield Step("repair", "repair the arguments from the tool's schema", valid, "repair")


def _wait(situation: Situation, settings: Recovery) -> Step | Stop:
    failure = situation.failure
    if not failure.transient or not situation.may_retry or "retry" in situation.tried:
        return Stop.NO_REMEDY
    if not (situation.may_rerun and situation.may_resend):
        return Stop.NO_EVIDENCE
    if situation.throttled:
        return Stop.THROTTLED
    seconds = failure.retry_after
    if seconds is None:
        backoff = settings.backoff_seconds * 2 ** min(situation.waits, 30) * (1 + situation.jitter / 2)
        seconds = min(backoff, settings.max_wait_seconds)
    if seconds > settings.max_wait_seconds:
        return Stop.LONG_WAIT
    remaining = max(seconds - situation.since_failure, 0.0)
    if remaining > situation.seconds_left:
        return Stop.DEADLINE
    return Step("retry", f"wait {seconds:.1f} s and retry", situation.arguments, "retry", wait=remaining)


def _fallbacks(situation: Situation) -> Iterator[Step]:
    """Yield the steps of tier 2. One that has worked for this signature before carries a fix, and so goes first."""
    tool = situation.tool
    if situation.failure.cause == INVALID_ARGUMENTS:
        return
    proven = {(fix.changes[0].op, fix.changes[0].name): (fix,) for fix in situation.fixes if fix.ops <= TIERS}
    for fallback in tool.fallbacks:
        if (step := fallback_step(fallback, situation.arguments)).key not in situation.tried:
            yield replace(step, fixes=proven.get(("fallback", fallback.name), ()))
    if tool.narrow and "narrow" not in situation.tried:
        yield Step(
            "narrow", "narrow the arguments", situation.arguments, "narrow", fixes=proven.get(("narrow", ""), ())
        )


def fallback_step(fallback: Fallback, arguments: Arguments) -> Step:
    detail = f"use the fallback `{fallback.name}`"
    return Step("fallback", detail, arguments, detail, fallback=fallback)


# The throttle spares a service that is down, across all the tasks of a process.

ThrottleKey = tuple[str, str, str]
"""A store, a tool and a signature."""

_MAX_KEYS = 10_000
# No lock: a lost count only delays the throttle by one retry.
_failed_retries: dict[ThrottleKey, tuple[int, float]] = {}


def is_throttled(key: ThrottleKey, now: float, settings: Recovery) -> bool:
    """Return whether so many recent retries have failed that no more are made for now."""
    count, last = _failed_retries.get(key, (0, now))
    return count >= settings.throttle_retries and 0 <= now - last < settings.throttle_seconds


def note_retry(key: ThrottleKey, now: float, settings: Recovery, *, worked: bool) -> None:
    count, last = _failed_retries.pop(key, (0, now))
    if worked:
        return
    if len(_failed_retries) >= _MAX_KEYS:
        _failed_retries.clear()
    # After a pause one retry probes the service, and its failure renews the throttle. Older failures are forgotten.
    recent = now - last < 4 * settings.throttle_seconds
    _failed_retries[key] = (count + 1 if recent else 1, now)
