"""Holding calls to the rules."""

from functools import partial

from acc_guard import _clock
from acc_guard._faults import log
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.commands import Flow
from acc_guard._healing.healer import Watch
from acc_guard._healing.matching import Subject
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._records.effect import Effect
from acc_guard._records.rule import Rule, is_blocking
from acc_guard._store.rule_copy import UNREAD


def enforce(call: GuardedCall) -> Flow[tuple[Watch, Rule] | None]:
    """The rule that blocks the call as it was made, and whose it is. One that only warns leaves a note."""
    broken: list[tuple[Watch, Rule]] = []
    for ruler in call.rulers:
        watch = ruler.watch
        if _clock.current.monotonic() >= watch.stale_at:
            yield from _refresh(call, watch)
        if watch.tools:
            broken += [(watch, rule) for rule in broken_by(call, watch, call.history.step, call.target.arguments)]
    for watch, rule in broken:
        if is_blocking(rule):
            return watch, rule
    # The tool's decorator will warn, and sees the arguments as the tool does.
    for watch, rule in () if call.target.expects_heir else broken:
        if call.task.meets_first(call.healer.store, "warning", rule.id):
            call.history.warned.append(rule)
            call.history.notes.append(advice.warned(rule))
            if watch.is_news(rule):
                log.warning("`%s`: %s", call.tool.name, advice.warned(rule))
                yield from call.io("noting a warning", partial(watch.matched, rule, blocked=False))
    return None


def forbids(call: GuardedCall, step: Step) -> bool:
    """What a rule blocks, the guard may not do either."""
    return any(
        is_blocking(rule) for ruler in call.rulers for rule in broken_by(call, ruler.watch, step, step.arguments)
    )


def would_block(call: GuardedCall, arguments: Arguments) -> Flow[bool]:
    """For a call that is only thought of. A layer that only watches has not read the rules yet."""
    for ruler in call.rulers:
        if _clock.current.monotonic() >= ruler.watch.stale_at:
            yield from _refresh(call, ruler.watch)
    return forbids(call, Step("call", "", arguments))


def _refresh(call: GuardedCall, watch: Watch) -> Flow[None]:
    yield from call.io("reading the rules", watch.refresh)


def broken_by(call: GuardedCall, watch: Watch, step: Step, arguments: Arguments) -> list[Rule]:
    tool = step.fallback.tool if step.fallback else call.tool
    names = (step.fallback.name,) if step.fallback else (tool.name, call.target.host_name)
    rules = {rule.id: rule for name in names if name for rule in watch.enforced_on(name)}
    if UNREAD in rules and not step.fallback and call.stakes.effect is Effect.READ:
        del rules[UNREAD]
    if not rules:
        return []
    received = None if step.fallback else call.target.as_received(arguments)
    subject = Subject(received or arguments, tool.parameters)
    return [rule for rule in rules.values() if _is_broken(rule, subject)]


def _is_broken(rule: Rule, subject: Subject) -> bool:
    """Fails closed: a call that cannot be compared with a rule is taken to break it."""
    assert rule.condition is not None
    try:
        return subject.meets(rule.condition)
    except Exception as fault:  # noqa: BLE001  # Arguments may be nested without end, or raise when read.
        log.warning("The rule %s could not be checked (%s), so it applies.", rule.id, type(fault).__name__)
        return True
