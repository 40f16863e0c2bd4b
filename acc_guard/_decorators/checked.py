"""A step that runs only after a check has passed: what ``@guard_delivery`` and ``@guard_cron`` share."""

import inspect
from collections.abc import AsyncIterator, Callable, Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from acc_guard._checking.common import failure_of
from acc_guard._core import Core
from acc_guard._decorators import in_langchain
from acc_guard._decorators.binding import Binding
from acc_guard._decorators.options import kind_of, name_of
from acc_guard._decorators.proxy import Proxy, decorate
from acc_guard._errors import CheckFailed, ConfigError
from acc_guard._failures.classify import classify
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open, log
from acc_guard._guard import Guard, healer_for
from acc_guard._healing import frames
from acc_guard._healing.commands import Flow, Io, Run
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._langchain import runs
from acc_guard._records.escalation import MARK, Escalation
from acc_guard._records.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Checked:
    verdict: Verdict
    after_success: Callable[[], None] | None = None
    """Run once the step has returned without failing. It may do I/O."""


@dataclass(frozen=True, kw_only=True)
class Precondition:
    """Its callables must pickle, so that the guarded step does."""

    decorator: str
    """The decorator's name, for messages."""
    option: str
    """The option that names the parameter to check."""
    parameter: str | None
    check: Callable[[Core, Any, Mapping[str, Any]], Checked]
    """Takes the checked argument and all the arguments, defaults included. It runs off the event loop."""
    notify: Callable[[Verdict], Any] | None = None
    guard: Guard | None = None


def guard_step(function: Any, precondition: Precondition) -> Any:
    """Wrap a function of any kind, or a LangChain tool."""
    return decorate(function, precondition.decorator, lambda body, _: _wrap(body, precondition))


def _wrap(function: Any, precondition: Precondition) -> Any:
    step = _Step(function, precondition)
    wrapper = {
        "function": step.call,
        "coroutine": step.acall,
        "generator": step.generate,
        "async generator": step.agenerate,
    }[kind_of(function)]
    return Proxy(function, wrapper, (_wrap, precondition))


class _Step:
    def __init__(self, function: Any, precondition: Precondition) -> None:
        self._function = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self._precondition = precondition
        self._name = name_of(self._function)
        binding = Binding(self._function)
        # `*files` may be the one, and then arrives as a tuple.
        names = [
            name for name in binding.signature.parameters if {name, f"*{name}"} & binding.parameters.properties.keys()
        ]
        wanted, decorator = precondition.parameter, precondition.decorator
        if (wanted is None and not names) or (wanted is not None and wanted not in names):
            choices = ", ".join(names) or "none"
            raise ConfigError(f"{decorator}: {precondition.option} must name a parameter of `{self._name}` ({choices})")
        self._names = [wanted] if wanted else names
        is_async = kind_of(function) in ("coroutine", "async generator")
        if precondition.notify is not None and kind_of(precondition.notify) != "function" and not is_async:
            raise ConfigError(f"{decorator}: notify is async, but `{self._name}` is not")

    def call(self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        checked = drive(self._check(function, args, kwargs))
        if not checked.verdict.ok:
            return self._refuse(checked.verdict, instance)
        result = function(*args, **kwargs)
        drive(_afterwards(checked, result))
        return self._with_warnings(result, checked.verdict, instance)

    async def acall(self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        checked = await adrive(self._check(function, args, kwargs))
        if not checked.verdict.ok:
            return self._refuse(checked.verdict, instance)
        result = await function(*args, **kwargs)
        await adrive(_afterwards(checked, result))
        return self._with_warnings(result, checked.verdict, instance)

    def generate(
        self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Generator[Any, Any, Any]:
        checked = drive(self._check(function, args, kwargs))
        checked.verdict.raise_if_failed()
        result = yield from function(*args, **kwargs)
        drive(_afterwards(checked, None))
        return result

    async def agenerate(
        self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AsyncIterator[Any]:
        checked = await adrive(self._check(function, args, kwargs))
        checked.verdict.raise_if_failed()
        async for item in function(*args, **kwargs):
            yield item
        await adrive(_afterwards(checked, None))

    def _check(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[Checked]:
        precondition = self._precondition
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {**kwargs, **bound.arguments}
        # A method's first parameter is bound already, whatever it is called.
        parameter = next(name for name in self._names if name in bound.arguments)
        around, config = frames.around(), runs.current_config()
        around = runs.innermost_frame(config, around) if config else around
        core = healer_for(precondition.guard, around)
        ran: Outcome = yield Run(
            lambda: precondition.check(core, arguments[parameter], arguments), around, may_block=True
        )
        if ran.error is not None:
            raise ran.error
        checked: Checked = ran.value
        if checked.verdict.findings:
            log.warning("`%s`: %s", self._name, checked.verdict)
        if not checked.verdict.ok and (notify := precondition.notify) is not None:
            told: Outcome = yield Run(lambda: notify(checked.verdict), around, may_block=True)
            if inspect.iscoroutine(told.value):
                told.value.close()
                told = Outcome(error=TypeError("it returned a coroutine, which a step that is not async cannot await"))
            if told.error is not None:
                log.warning("The `notify` function of `%s` raised: %s", self._name, classify(told.error).message)
        return checked

    def _with_warnings(self, result: Any, verdict: Verdict, instance: object) -> Any:
        """Only a model's result gets them: code expects its value, and has the log."""
        config = runs.current_config()
        if not verdict.findings or config is None:
            return result
        notes = [f"{MARK} {finding}" for finding in verdict.findings[:3]]
        with fail_open("adding a note"):
            return in_langchain.warned(self._function, instance, result, notes, config)
        return result

    def _refuse(self, verdict: Verdict, instance: object) -> Any:
        """A model reads the findings. Any other caller gets CheckFailed, which no enclosing layer retries."""
        escalation = Escalation(
            tool=self._name,
            reason="It did not run, since its check failed.",
            next_action="Mend what the findings name, then call again.",
            failure=replace(failure_of(verdict, verdict.findings[0]), tool=self._name),
        )
        error = CheckFailed(verdict)
        ending = Ending(outcome=Outcome(error=error), escalation=escalation, output=str(verdict))
        around, config = frames.around(), runs.current_config()
        if around := (runs.innermost_frame(config, around) if config else around):
            around.inner = ending
        if config is not None:
            with fail_open("answering the model"):
                if (answer := in_langchain.refusal(self._function, instance, ending, around, config)) is not None:
                    return answer
        raise ending.as_exception()


def _afterwards(checked: Checked, result: object) -> Flow[None]:
    def note() -> None:
        with fail_open("noting a checked step"):
            if checked.after_success is not None:
                checked.after_success()

    if checked.after_success is not None and not is_failure(result):
        yield Io(note)
