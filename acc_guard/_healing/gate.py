"""Defines the gate before every run, both the caller's own and each step that the guard takes.

It refuses the repeat of a failed call, enforces the rules, and asks for approval. All of that fails closed.
"""

from enum import Enum, auto
from functools import partial

from acc_guard import _clock
from acc_guard._faults import log
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall, save_failures
from acc_guard._healing.conditions import RuleInput
from acc_guard._healing.drivers import Flow, Invoke, Sleep, use_store
from acc_guard._healing.observing import note_refusal, would
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._healing.task import RuleCache
from acc_guard._healing.tool import fingerprint
from acc_guard._records.call import Call, Escalation
from acc_guard._records.effect import Effect
from acc_guard._records.pattern import Rule, is_blocking
from acc_guard._store.last_good import UNREAD


def admit(call: GuardedCall) -> Flow[CallResult | None]:
    """Return the refusal of a call that repeats a failure or breaks a rule, or None."""
    task, name, now = call.task, call.tool.name, _clock.current.monotonic()
    call.remember_arguments()
    if task.has_failed and (refusal := task.loops.refusal_of(name, call.key, now)):
        wait = refusal.until - now if refusal.waits and refusal.until and not call.target.observes else None
        if wait is None or wait > call.settings.recovery.max_wait_seconds:
            if not would(call, "refusal", f"refuse a call of `{name}` that repeats a failure", refusal.failure):
                return (yield from refuse(call, advice.repeat_refused(name, refusal, now)))
        elif not call.settings.only_observes:
            yield Sleep(wait)
            task.loops.stopped.pop(call.key, None)
    if broken := (yield from _enforce(call)):
        cache, rule = broken
        if would(call, "refusal", f"refuse a call of `{name}` that breaks the rule {rule.id}"):
            return None
        escalation = advice.forbidden(name, rule)
        log.warning("%s", escalation)
        result = yield from refuse(call, escalation)
        yield from use_store("counting a blocked call", partial(cache.matched, rule, blocked=True))
        return result
    return None


def refuse(
    call: GuardedCall, escalation: Escalation, holds: frozenset[str] = frozenset(), *, is_done: bool = False
) -> Flow[CallResult]:
    """End a call without running it, and count the refusal toward ending the agent's run."""
    call.task.has_failed = True
    refusals, limits = call.task.loops.refused(call.tool.name, call.target.batch), call.settings.loops
    log.debug("`%s`: refused. %s", call.tool.name, escalation.reason)
    can_end_run = call.target.can_end_run and not call.settings.only_observes
    if call.target.for_model and can_end_run and refusals == limits.end_after - 1:
        escalation = advice.last_warning(escalation)
    # Set before the store is used, so that a fault there cannot let the call through.
    call.result = result = CallResult(
        outcome=None,
        escalation=escalation,
        holds=holds,
        is_done=is_done,
        is_enforced=True,
        ends_run=refusals >= limits.end_after,
        aborts_run=refusals >= limits.abort_after,
    )
    if escalation.failure and escalation.failure.tool == call.tool.name:
        yield from save_failures(call.healer, call.task, call.scope, [escalation.failure], outcome="refused")
    else:
        note_refusal(call)
    return result


# Rules.


def _enforce(call: GuardedCall) -> Flow[tuple[RuleCache, Rule] | None]:
    """Return the rule that blocks the call as it was made, with its cache. A rule that only warns leaves a note."""
    broken: list[tuple[RuleCache, Rule]] = []
    for source in call.rule_sources:
        cache = source.rule_cache
        yield from _refresh(cache)
        if cache.tools:
            broken += [(cache, rule) for rule in broken_by(call, cache, call.history.step, call.target.arguments)]
    for cache, rule in broken:
        if is_blocking(rule):
            return cache, rule
    # The tool's decorator will warn, and sees the arguments as the tool does.
    for cache, rule in () if call.target.expects_inner_call else broken:
        if call.task.meets_first(call.healer.store, "warning", rule.id):
            call.history.warned.append(rule)
            call.history.notes.append(advice.warned(rule))
            if cache.should_store_warning(rule):
                log.warning("`%s`: %s", call.tool.name, advice.warned(rule))
                yield from use_store("noting a warning", partial(cache.matched, rule, blocked=False))
    return None


def _forbids(call: GuardedCall, step: Step) -> bool:
    """Return whether a rule blocks a step. What the model may not do, the guard may not do either."""
    return any(
        is_blocking(rule)
        for source in call.rule_sources
        for rule in broken_by(call, source.rule_cache, step, step.arguments)
    )


def would_block(call: GuardedCall, arguments: Arguments) -> Flow[bool]:
    """Return whether a rule would block the call with other arguments. The rules may have to be read first."""
    for source in call.rule_sources:
        yield from _refresh(source.rule_cache)
    return _forbids(call, Step("call", "", arguments))


def _refresh(cache: RuleCache) -> Flow[None]:
    if _clock.current.monotonic() >= cache.stale_at:
        yield from use_store("reading the rules", cache.refresh)


def broken_by(call: GuardedCall, cache: RuleCache, step: Step, arguments: Arguments) -> list[Rule]:
    tool = step.fallback.tool if step.fallback else call.tool
    names = (step.fallback.name,) if step.fallback else (tool.name, call.target.host_name)
    rules = {rule.id: rule for name in names if name for rule in cache.enforced_on(name)}
    if UNREAD in rules and not step.fallback and call.call_effect.effect is Effect.READ:
        del rules[UNREAD]
    if not rules:
        return []
    received = None if step.fallback else call.target.as_received(arguments)
    given = RuleInput(received or arguments, tool.parameters)
    return [rule for rule in rules.values() if _is_broken(rule, given)]


def _is_broken(rule: Rule, given: RuleInput) -> bool:
    """Return whether a call breaks a rule. One that cannot be compared with the rule is taken to break it."""
    assert rule.condition is not None
    try:
        return given.meets(rule.condition)
    except Exception as fault:  # noqa: BLE001  # Arguments may be nested without end, or raise when read.
        log.warning("The rule %s could not be checked (%s), so it applies.", rule.id, type(fault).__name__)
        return True


# Approval.


class Objection(Enum):
    """Says why a run may not start without ``confirm``."""

    RULE = auto()
    """A rule forbids it, which nothing can approve."""
    DESTRUCTIVE = auto()
    REVIEWED = auto()
    """The host would have asked a person."""


def objection_to(call: GuardedCall, step: Step, effect: Effect) -> Objection | None:
    is_own = step.action != "call"
    if is_own and _forbids(call, step):
        return Objection.RULE
    if is_own and call.target.bypasses_approval(step):
        return Objection.REVIEWED
    # The tool's decorator will see these very arguments, and asking twice would nag.
    deferred = call.target.expects_inner_call
    if is_declared_destructive(call):
        return None if deferred else Objection.DESTRUCTIVE
    return Objection.DESTRUCTIVE if is_own and effect is Effect.DESTRUCTIVE else None


def remaining_objection(call: GuardedCall, step: Step, effect: Effect) -> Flow[Objection | None]:
    """Ask ``confirm`` if a step needs that, and return the objection that remains, if any."""
    objection = objection_to(call, step, effect)
    name = step.fallback.name if step.fallback else call.tool.name
    if objection in (None, Objection.RULE) or not (yield from approves(call, name, step.arguments)):
        return objection
    return None


def ask_for_approval(call: GuardedCall) -> Flow[CallResult | None]:
    """Return the refusal of a destructive call that nobody approves, or None."""
    if not call.is_protected:
        would(call, "refusal", f"run `{call.tool.name}` only with a person's approval")
        return None
    if (yield from remaining_objection(call, Step("call", "", call.target.arguments), call.call_effect.effect)) is None:
        return None
    escalation = advice.unapproved(call.tool.name, can_ask=call.tool.confirm is not None)
    log.warning("%s", escalation)
    return (yield from refuse(call, escalation))


def is_declared_destructive(call: GuardedCall) -> bool:
    return call.tool.declared_effect(call.settings) is Effect.DESTRUCTIVE


def approves(call: GuardedCall, name: str, arguments: Arguments, held: str | None = None) -> Flow[bool]:
    """Return whether the tool's ``confirm`` approves a call. No function, or one that raises, means no."""
    if call.tool.confirm is None or not call.is_protected:
        return False
    # One answer covers the first run, even of a destructive call that also repeats a held write.
    asked = fingerprint(name, arguments)
    if call.last is None and call.approved == asked:
        return True
    # A host resumes a pause by running the tool again from its start, with the answers given so far.
    may_pause = call.last is None or call.call_effect.effect.repeatable
    ask = partial(call.tool.confirm, Call(name, dict(arguments), held))
    answer: Outcome = yield Invoke(ask, call.parent, may_block=True, may_pause=may_pause)
    if answer.error:
        call.warn_of("confirm", answer.error)
    log.debug("`%s`: approval %s", name, "given" if answer.value is True else "not given")
    call.approved = asked if answer.value is True else None
    # Only True approves: "no" and {"type": "reject"} are truthy too.
    return answer.value is True
