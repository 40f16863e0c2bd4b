"""Holding calls to the rules, and noting what speaks for a rule."""

from collections.abc import Callable
from functools import partial

from acc_guard import _clock
from acc_guard._faults import fail_open, log
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.commands import Flow, Io
from acc_guard._healing.healer import Healer
from acc_guard._healing.matching import Subject
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.task import TaskState
from acc_guard._records.rule import Rule


def enforce(call: GuardedCall) -> Flow[Rule | None]:
    """The rule that blocks the call as it was made. One that only warns leaves a note."""
    rules = call.healer.rules
    if _clock.current.monotonic() >= rules.stale_at:
        yield from call.io("reading the rules", rules.refresh)
    broken = broken_by(call, call.history.step, call.target.arguments) if rules.watched else []
    if blocking := next(filter(_blocks, broken), None):
        return blocking
    # The tool's decorator will warn, and sees the arguments as the tool does.
    for rule in () if call.target.expects_heir else broken:
        if call.task.meets_first(call.healer.store, "warning", rule.id):
            call.history.warned.append(rule)
            call.history.notes.append(advice.warned(rule))
            if rules.is_news(rule):
                log.warning("`%s`: %s", call.tool.name, advice.warned(rule))
                yield from call.io("noting a warning", partial(rules.matched, rule, blocked=False))
    return None


def forbids(call: GuardedCall, step: Step) -> bool:
    """What a rule blocks, the guard may not do either."""
    return bool(call.healer.rules.watched) and any(map(_blocks, broken_by(call, step, step.arguments)))


def broken_by(call: GuardedCall, step: Step, arguments: Arguments) -> list[Rule]:
    tool = step.fallback.tool if step.fallback else call.tool
    names = (step.fallback.name,) if step.fallback else (tool.name, call.target.host_name)
    rules = {rule.id: rule for name in names if name for rule in call.healer.rules.enforced_on(name)}
    subject = Subject(arguments, tool.parameters)
    return [rule for rule in rules.values() if _is_broken(rule, subject)]


def credit_call(call: GuardedCall) -> Flow[None]:
    """After a success. One that needed the guard's help, or that broke the rule, says nothing for it."""
    healer, tool = call.healer, call.tool.name
    if not call.history.failures and may_credit(healer, tool):
        yield from credit(healer, call.task, tool, partial(broken_by, call, call.history.step, call.target.arguments))


def may_credit(healer: Healer, ground: str) -> bool:
    """False for nearly every call, which then does no I/O."""
    return bool(healer.rules.proven_by(ground)) or _clock.current.monotonic() >= healer.rules.stale_at


def credit(healer: Healer, task: TaskState, ground: str, broken: Callable[[], list[Rule]] = list) -> Flow[None]:
    """Count a pass, once in a task, for each rule whose pattern used to fail here."""

    rules, store = healer.rules, healer.store

    def waiting() -> list[Rule]:
        found = [rule for rule in rules.proven_by(ground) if not task.has_met(store, "pass", rule.id)]
        spoilt = broken() if found else []
        return [r for r in found if r not in spoilt and not task.has_met(store, r.tool or "", r.signature or "")]

    def write() -> None:
        with fail_open("verifying a rule"):
            if _clock.current.monotonic() >= rules.stale_at:
                rules.refresh()
            for rule in waiting():
                if task.meets_first(store, "pass", rule.id):
                    rules.passed(rule)

    if _clock.current.monotonic() >= rules.stale_at or waiting():
        yield Io(write)


def _blocks(rule: Rule) -> bool:
    return rule.condition is not None and rule.condition.action == "block"


def _is_broken(rule: Rule, subject: Subject) -> bool:
    """Fails closed: a call that cannot be compared with a rule is taken to break it."""
    assert rule.condition is not None
    try:
        return subject.meets(rule.condition)
    except Exception as fault:  # noqa: BLE001  # Arguments may be nested without end, or raise when read.
        log.warning("The rule %s could not be checked (%s), so it applies.", rule.id, type(fault).__name__)
        return True
