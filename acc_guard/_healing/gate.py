"""The gate before every run, both the caller's own and each step that the guard takes.

It refuses the repeat of a failed call, enforces the rules, and asks for approval. All of that fails closed.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from functools import cache, partial
from numbers import Number
from typing import Any

from acc_guard import _clock
from acc_guard._cached import cached_property
from acc_guard._failures.untrusted import fields_of, text_of
from acc_guard._faults import log
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.drivers import Flow, Invoke, Sleep
from acc_guard._healing.parameters import Arguments, Parameters, repair, same_value
from acc_guard._healing.policy import Step
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._healing.task import RuleCache
from acc_guard._healing.tool import fingerprint
from acc_guard._records.call import Call, Escalation
from acc_guard._records.effect import Effect
from acc_guard._records.episode import Report, Sighting
from acc_guard._records.rule import Condition, Rule, is_blocking
from acc_guard._schemas import dialect_of
from acc_guard._store.last_good import UNREAD


_Keyword = Callable[[Any, Any, Any, Any], Iterator[Exception]]

_OF_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_OF_TEXTS = ("pattern", "minLength", "maxLength")
_OF_LISTS = frozenset({"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems", "$ref"})
_COMBINATORS = ("not", "anyOf", "allOf", "oneOf", "if", "then", "else")


def matches(schema: Mapping[str, Any], value: object) -> bool:
    """Return whether a value matches a schema, with the keywords read as a rule means them.

    By the standard, a keyword holds for every value that it does not speak of. `{"minimum": 1000}` would then match the
    text "5", and `{"properties": {"force": {"const": true}}}` every call that lacks `force`. Here neither does.
    """
    from referencing import Registry

    dialect = _extended(dialect_of(schema))
    return _fits(dialect(schema, registry=Registry()), schema, value)


def _fits(validator: Any, schema: Any, value: object) -> bool:
    """Return whether a value, or any item of a list, fits. A test of one address applies to each address in a list."""
    values = value if isinstance(value, list) and not _speaks_of_lists(schema) else [value]
    return any(next(validator.descend(each, _without_dialect(schema)), None) is None for each in values)


def _without_dialect(schema: Any) -> Any:
    """Drop ``$schema``, which would make jsonschema go back to the standard's own keywords."""
    return {key: part for key, part in schema.items() if key != "$schema"} if isinstance(schema, Mapping) else schema


def _speaks_of_lists(schema: Any) -> bool:
    if isinstance(schema, list):
        return any(map(_speaks_of_lists, schema))
    if not isinstance(schema, Mapping):
        return False
    named = (schema.get("const"), *schema.get("enum", ()))
    if _OF_LISTS & schema.keys() or "array" in schema.get("type", "") or any(isinstance(each, list) for each in named):
        return True
    return any(_speaks_of_lists(schema.get(key)) for key in _COMBINATORS)


@cache
def _extended(base: Any) -> Any:
    from jsonschema import ValidationError
    from jsonschema.validators import extend

    def only_for(convert: Callable[[Any], Any], standard: _Keyword) -> _Keyword:
        def keyword(validator: Any, limit: Any, value: Any, schema: Any) -> Iterator[Exception]:
            if (converted := convert(value)) is None:
                yield ValidationError("of another type")
            else:
                yield from standard(validator, limit, converted, schema)

        return keyword

    def properties(validator: Any, parts: Any, value: Any, schema: Any) -> Iterator[Exception]:
        if not isinstance(value, dict) or ("required" not in schema and parts.keys() - value.keys()):
            yield ValidationError("not given")
        elif not all(_fits(validator, part, value[name]) for name, part in parts.items() if name in value):
            yield ValidationError("does not match")

    converters = dict.fromkeys(_OF_NUMBERS, _number) | dict.fromkeys(_OF_TEXTS, _text)
    own = {name: only_for(each, base.VALIDATORS[name]) for name, each in converters.items() if name in base.VALIDATORS}
    return extend(base, {**own, "properties": properties})  # type: ignore[no-untyped-call]


def _number(value: Any) -> Any:
    if isinstance(value, str):
        try:
            number = float(value)
        except ValueError:
            return None
        return None if math.isnan(number) else number
    return value if type(value) in (int, float) else None


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, str) or type(value) in (int, float) else None


class Subject:
    """A call's arguments as the tool would get them, so that neither a default nor "5" for 5 slips past a rule."""

    def __init__(self, arguments: Arguments, parameters: Parameters | None) -> None:
        self._arguments = arguments
        self._parameters = parameters

    def meets(self, condition: Condition) -> bool:
        tests_value = condition.contains is not None or condition.schema is not None
        if condition.argument is None and not tests_value:
            return True
        value = self._values if condition.argument is None else _at(self._values, condition.argument)
        if value is None:
            return False
        if not tests_value:
            default = _at(self._defaults, condition.argument or "")
            return not same_value(value, False if default is None else default)
        if condition.contains is not None:
            wanted = _folded(condition.contains)
            if not any(wanted in _folded(text) for text in _texts(value)):
                return False
        return condition.schema is None or matches(condition.schema, value)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        defaults: dict[str, Any] = _as_json(self._parameters.defaults if self._parameters else {})
        return defaults

    @cached_property
    def _values(self) -> dict[str, Any]:
        given, parameters = _as_json(self._arguments), self._parameters
        if parameters is not None:
            # A host may drop an unknown argument, and then run the call all the same.
            unknown = {name: given.get(name) for name in parameters.unknown(given)}
            known = {name: value for name, value in given.items() if name not in unknown}
            repaired = repair(given, parameters)
            given = repaired if repaired is not None else {**unknown, **(repair(known, parameters) or known)}
        # Some hosts pass None for what the model left out.
        return {name: value for name, value in {**self._defaults, **given}.items() if value is not None}


def _at(values: dict[str, Any], name: str) -> Any:
    """Return an argument by its name, or a field of one by a dotted name."""
    for key in (name, f"*{name}"):
        if key in values:
            return values[key]
    head, _, rest = name.partition(".")
    return _at(values[head], rest) if isinstance(values.get(head), dict) else None


def _as_json(value: Any, parents: frozenset[int] = frozenset()) -> Any:
    """Convert a value to JSON types. It has no size limit, since a limit would be a way past a rule."""
    if isinstance(value, Enum):
        return _as_json(value.value, parents)
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in parents:
        return None
    if (fields := fields_of(value)) is not None:
        inside = parents | {id(value)}
        return {text_of(name): _as_json(item, inside) for name, item in fields.items()}
    if isinstance(value, list | tuple | set | frozenset):
        inside = parents | {id(value)}
        return [_as_json(item, inside) for item in value]
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "replace")
    return float(value) if isinstance(value, Number) and hasattr(value, "__float__") else text_of(value)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        # ["rm", "-rf"] is the command "rm -rf".
        yield " ".join(str(item) for item in value if not isinstance(item, dict | list))
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)


def _folded(text: str) -> str:
    """Fold case and white space. A space at either end stays, so that " rm " does not match "format"."""
    return " ".join(f"|{text}|".casefold().split())[1:-1]


def enforce(call: GuardedCall) -> Flow[tuple[RuleCache, Rule] | None]:
    """Return the rule that blocks the call as it was made, with its cache. A rule that only warns leaves a note."""
    broken: list[tuple[RuleCache, Rule]] = []
    for ruler in call.rule_sources:
        watch = ruler.watch
        if _clock.current.monotonic() >= watch.stale_at:
            yield from _refresh(call, watch)
        if watch.tools:
            broken += [(watch, rule) for rule in broken_by(call, watch, call.history.step, call.target.arguments)]
    for watch, rule in broken:
        if is_blocking(rule):
            return watch, rule
    # The tool's decorator will warn, and sees the arguments as the tool does.
    for watch, rule in () if call.target.expects_inner_call else broken:
        if call.task.meets_first(call.healer.store, "warning", rule.id):
            call.history.warned.append(rule)
            call.history.notes.append(advice.warned(rule))
            if watch.is_news(rule):
                log.warning("`%s`: %s", call.tool.name, advice.warned(rule))
                yield from call.io("noting a warning", partial(watch.matched, rule, blocked=False))
    return None


def forbids(call: GuardedCall, step: Step) -> bool:
    """Return whether a rule blocks a step. What the model may not do, the guard may not do either."""
    return any(
        is_blocking(rule) for ruler in call.rule_sources for rule in broken_by(call, ruler.watch, step, step.arguments)
    )


def would_block(call: GuardedCall, arguments: Arguments) -> Flow[bool]:
    """Return whether a rule would block the call with other arguments. The rules may have to be read first."""
    for ruler in call.rule_sources:
        if _clock.current.monotonic() >= ruler.watch.stale_at:
            yield from _refresh(call, ruler.watch)
    return forbids(call, Step("call", "", arguments))


def _refresh(call: GuardedCall, watch: RuleCache) -> Flow[None]:
    yield from call.io("reading the rules", watch.refresh)


def broken_by(call: GuardedCall, watch: RuleCache, step: Step, arguments: Arguments) -> list[Rule]:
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
    """Return whether a call breaks a rule. One that cannot be compared with the rule is taken to break it."""
    assert rule.condition is not None
    try:
        return subject.meets(rule.condition)
    except Exception as fault:  # noqa: BLE001  # Arguments may be nested without end, or raise when read.
        log.warning("The rule %s could not be checked (%s), so it applies.", rule.id, type(fault).__name__)
        return True


class Objection(Enum):
    """Why a run may not start without ``confirm``."""

    RULE = auto()
    """A rule forbids it, which nothing can approve."""
    DESTRUCTIVE = auto()
    REVIEWED = auto()
    """The host would have asked a person."""


def objection_to(call: GuardedCall, step: Step, effect: Effect) -> Objection | None:
    is_own = step.action != "call"
    if is_own and forbids(call, step):
        return Objection.RULE
    if is_own and call.target.bypasses_approval(step):
        return Objection.REVIEWED
    # The tool's decorator will see these very arguments, and asking twice would nag.
    deferred = call.target.expects_inner_call
    if is_declared_destructive(call):
        return None if deferred else Objection.DESTRUCTIVE
    return Objection.DESTRUCTIVE if is_own and effect is Effect.DESTRUCTIVE else None


def clear(call: GuardedCall, step: Step, effect: Effect) -> Flow[Objection | None]:
    """Ask ``confirm`` if a step needs that, and return the objection that remains, if any."""
    objection = objection_to(call, step, effect)
    name = step.fallback.name if step.fallback else call.tool.name
    if objection in (None, Objection.RULE) or not (yield from approves(call, name, step.arguments)):
        return objection
    return None


def admit(call: GuardedCall) -> Flow[CallResult | None]:
    """Return the refusal of a call that repeats a failure or breaks a rule, or None."""
    task, name, now = call.task, call.tool.name, _clock.current.monotonic()
    call.remember_arguments()
    if task.troubled and (bar := task.loops.bar(name, call.key, now)):
        wait = bar.until - now if bar.waits and bar.until and not call.target.observes else None
        if wait is None or wait > call.settings.recovery.max_wait_seconds:
            return (yield from refuse(call, advice.barred(name, bar, now)))
        yield Sleep(wait)
        task.loops.stopped.pop(call.key, None)
    if broken := (yield from enforce(call)):
        watch, rule = broken
        escalation = advice.forbidden(name, rule)
        log.warning("%s", escalation)
        ending = yield from refuse(call, escalation)
        yield from call.io("counting a blocked call", partial(watch.matched, rule, blocked=True))
        return ending
    return None


def ask_for_approval(call: GuardedCall) -> Flow[CallResult | None]:
    """Return the refusal of a destructive call that nobody approves, or None."""
    if (yield from clear(call, Step("call", "", call.target.arguments), call.stakes.effect)) is None:
        return None
    escalation = advice.unapproved(call.tool.name, can_ask=call.tool.confirm is not None)
    log.warning("%s", escalation)
    return (yield from refuse(call, escalation))


def is_declared_destructive(call: GuardedCall) -> bool:
    return call.tool.declared_effect(call.settings) is Effect.DESTRUCTIVE


def approves(call: GuardedCall, name: str, arguments: Arguments, held: str | None = None) -> Flow[bool]:
    """Return whether the tool's ``confirm`` approves a call. No function, or one that raises, means no."""
    if call.tool.confirm is None:
        return False
    # One answer covers the first run, even of a destructive call that also repeats a held write.
    asked = fingerprint(name, arguments)
    if call.last is None and call.approved == asked:
        return True
    # A host resumes a pause by running the tool again from its start, with the answers given so far.
    may_pause = call.last is None or call.stakes.effect.repeatable
    ask = partial(call.tool.confirm, Call(name, dict(arguments), held))
    answer: Outcome = yield Invoke(ask, call.parent, may_block=True, may_pause=may_pause)
    if answer.error:
        call.warn_of("confirm", answer.error)
    log.debug("`%s`: approval %s", name, "given" if answer.value is True else "not given")
    call.approved = asked if answer.value is True else None
    # Only True approves: "no" and {"type": "reject"} are truthy too.
    return answer.value is True


def refuse(
    call: GuardedCall, escalation: Escalation, holds: frozenset[str] = frozenset(), *, is_done: bool = False
) -> Flow[CallResult]:
    """End a call without running it, and count the refusal toward ending the agent's run."""
    call.task.troubled = True
    refusals, limits = call.task.loops.refused(call.tool.name, call.target.batch), call.settings.loops
    log.debug("`%s`: refused. %s", call.tool.name, escalation.reason)
    if call.target.for_model and call.target.can_end_run and refusals == limits.end_after - 1:
        escalation = advice.last_warning(escalation)
    # Set before the store is used, so that a fault there cannot let the call through.
    call.ending = ending = CallResult(
        outcome=None,
        escalation=escalation,
        holds=holds,
        is_done=is_done,
        ends_run=refusals >= limits.end_after,
        aborts_run=refusals >= limits.abort_after,
    )
    if escalation.failure and escalation.failure.tool == call.tool.name:
        report = Report((Sighting(escalation.failure, counts=False, ending="refused"),))
        yield from call.io("recording a refusal", partial(call.memory.save, report))
    return ending
