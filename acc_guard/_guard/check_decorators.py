"""Defines ``@guard_delivery`` and ``@guard_cron``, which run a step only after its check has passed.

Each has a kind of ``_Precondition``, and they share the wrapper that enforces it.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypedDict, Unpack, overload

from acc_guard._checks.cron.job import Generation
from acc_guard._checks.delivery.inspection import findings_for_audit_error, findings_in_audit_answer
from acc_guard._checks.delivery.policy import Policy, load_policy, methods_of
from acc_guard._config.places import locate
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open, log
from acc_guard._functions import signature_of
from acc_guard._guard import function_calls, langchain_runs
from acc_guard._guard.check_cron import check_cron, checked_options, job_in_call, job_named_in
from acc_guard._guard.check_delivery import CheckedSend, ModelAudit
from acc_guard._guard.checks import failure_of, findings_of, record_verdict
from acc_guard._guard.core import Core
from acc_guard._guard.decorator import Guardable
from acc_guard._guard.decorator_options import Binding, binds, kind_of, name_of
from acc_guard._guard.default import check_guard, core_for
from acc_guard._guard.guard import Guard
from acc_guard._guard.proxies import Proxy, decorate
from acc_guard._healing import task
from acc_guard._healing.drivers import Flow, Invoke, adrive, drive, use_store
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._llm import is_chat_model
from acc_guard._records.call import MARK, Escalation
from acc_guard._records.errors import CheckFailed, ConfigError
from acc_guard._records.verdict import Finding, Verdict

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable


class _Checked(NamedTuple):
    verdict: Verdict
    after_success: Callable[[], None] | None = None
    """It runs once the step has returned without failing, and may do I/O."""


@dataclass(frozen=True, kw_only=True)
class _Precondition(ABC):
    """Defines the check that a step must pass. It must pickle, so that the guarded step does."""

    decorator: ClassVar[str]
    option: ClassVar[str]
    """This option of the decorator names the parameter to check."""
    parameter: str | None
    guard: Guard | None
    notify: Callable[[Verdict], Any] | None = None

    def __call__(self, step: Any) -> Any:
        """Wrap a function of any kind, or a LangChain tool."""
        return decorate(step, self.decorator, lambda body, _: _wrap(body, self))

    @abstractmethod
    def check(self, core: Core, value: Any, arguments: Mapping[str, Any], *, can_await: bool) -> Any:
        """Return a ``_Checked``, or an awaitable of one, for the checked argument. This runs off the event loop."""

    def misfit(self, function: Any, *, can_await: bool) -> str | None:
        """Return why the options do not suit the function, if they do not."""
        return None


def _wrap(function: Any, precondition: _Precondition) -> Any:
    step = _Step(function, precondition)
    wrapper = {
        "function": step.call,
        "coroutine": step.acall,
        "generator": step.generate,
        "async generator": step.agenerate,
    }[kind_of(function)]
    return Proxy(function, wrapper, (_wrap, precondition))


class _Step:
    def __init__(self, function: Any, precondition: _Precondition) -> None:
        self._function = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self._precondition, self._name = precondition, name_of(self._function)
        self._can_await = kind_of(function) in ("coroutine", "async generator")
        binding = Binding(self._function)
        # `*files` may be the one, and then arrives as a tuple.
        names = [
            name for name in binding.signature.parameters if {name, f"*{name}"} & binding.parameters.properties.keys()
        ]
        self._names = [name for name in names if precondition.parameter in (None, name)]
        misfit = precondition.misfit(self._function, can_await=self._can_await)
        if not (misfit or self._names):
            misfit = f"{precondition.option} must name a parameter of `{self._name}` ({', '.join(names) or 'none'})"
        if misfit:
            raise ConfigError(f"{precondition.decorator}: {misfit}")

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

    def _check(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[_Checked]:
        precondition = self._precondition
        bound = signature_of(function).bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {**kwargs, **bound.arguments}
        # A method's first parameter is bound already, whatever it is called.
        parameter = next(name for name in self._names if name in bound.arguments)
        around = _frame()
        core = core_for(precondition.guard, around)
        check = partial(precondition.check, core, arguments[parameter], arguments, can_await=self._can_await)
        ran: Outcome = yield Invoke(check, around, may_block=True)
        if ran.error is not None:
            raise ran.error
        checked: _Checked = ran.value
        if checked.verdict.findings:
            log.warning("`%s`: %s", self._name, checked.verdict)
        if not checked.verdict.ok and (notify := precondition.notify) is not None:
            told: Outcome = yield Invoke(lambda: notify(checked.verdict), around, may_block=True)
            if inspect.iscoroutine(told.value):
                told.value.close()
                told = Outcome(error=TypeError("it returned a coroutine, which a step that is not async cannot await"))
            if told.error is not None:
                cause = classify_failure(told.error).message
                log.warning("The `notify` function of `%s` raised: %s", self._name, cause)
        return checked

    def _with_warnings(self, result: Any, verdict: Verdict, instance: object) -> Any:
        """Add the warnings to a result that a model will read. Code expects its own value, and has the log."""
        config = langchain_runs.current_config()
        if not verdict.findings or config is None:
            return result
        notes = [f"{MARK} {finding}" for finding in verdict.findings[:3]]
        with fail_open("adding a note"):
            return function_calls.with_warnings(self._function, instance, result, notes, config)
        return result

    def _refuse(self, verdict: Verdict, instance: object) -> Any:
        """Return the findings to a model, or else raise CheckFailed, which no enclosing layer retries."""
        escalation = Escalation(
            tool=self._name,
            reason="It did not run, since its check failed.",
            next_action="Mend what the findings name, then call again.",
            failure=replace(failure_of(verdict, verdict.findings[0]), tool=self._name),
        )
        outcome = Outcome(error=CheckFailed(verdict))
        result = CallResult(outcome=outcome, escalation=escalation, output=str(verdict), is_enforced=True)
        if around := _frame():
            around.inner = result
        if (config := langchain_runs.current_config()) is not None:
            with fail_open("answering the model"):
                answer = function_calls.refusal_message(self._function, instance, result, around, config)
                if answer is not None:
                    return answer
        raise result.as_exception()


def _frame() -> task.Frame | None:
    around, config = task.around(), langchain_runs.current_config()
    return langchain_runs.innermost_frame(config, around) if config else around


def _afterwards(checked: _Checked, result: object) -> Flow[None]:
    if checked.after_success is not None and not is_failure(result):
        yield from use_store("noting a checked step", checked.after_success)


# @guard_cron


class _CronKeywords(TypedDict, total=False):
    job: str | None
    strict: bool
    generation: Generation | None
    stored: Callable[[Mapping[str, Any]], object] | None
    guard: Guard | None


@overload
def guard_cron(function: Guardable, /, **options: Unpack[_CronKeywords]) -> Guardable: ...
@overload
def guard_cron(**options: Unpack[_CronKeywords]) -> Callable[[Guardable], Guardable]: ...
def guard_cron(
    function: Any = None,
    /,
    *,
    job: Any = None,
    strict: Any = True,
    generation: Any = None,
    stored: Any = None,
    guard: Any = None,
) -> Any:
    """Let a step save an OpenClaw job only if the job passes the cron check.

    Otherwise the step does not run: plain code gets ``CheckFailed``, and a LangChain agent reads the findings.
    A job with neither ``state`` nor ``createdAtMs`` is judged as new, even if it has an ``id``.
    A call whose ``action`` is ``"update"`` is checked as the job that results, by this machine's OpenClaw store.

    Args:
        job: The name of the parameter that holds the job. Default: the first after ``self``.
        strict: Whether the job must produce and deliver content. Turn it off for reminders and silent chores.
        generation: ``"g1"``, ``"g2"`` or ``"g3"``. Default: inferred from the job's keys, else the newest.
        stored: For a step that takes a patch: a function from the step's arguments, as a dict, to the job as it is
            now, or None if that is not known.
        guard: Default: the current task's, else the default one.

    Raises:
        ConfigError: An option is wrong, or does not suit the function.
    """
    if job is not None and not isinstance(job, str):
        raise ConfigError(f"guard_cron: job is a parameter's name, not a {type(job).__name__}")
    if stored is not None and not (callable(stored) and kind_of(stored) == "function"):
        raise ConfigError("guard_cron: stored must be a function, and not an async one")
    named = checked_options(strict, generation)
    check = _JobCheck(parameter=job, guard=check_guard(guard), strict=strict, generation=named, stored=stored)
    return check if function is None else check(function)


@dataclass(frozen=True, kw_only=True)
class _JobCheck(_Precondition):
    decorator, option = "guard_cron", "job"
    strict: bool
    generation: Generation | None
    stored: Callable[[Mapping[str, Any]], object] | None

    def check(self, core: Core, value: Any, arguments: Mapping[str, Any], *, can_await: bool) -> _Checked:
        call, stored = arguments, None
        if isinstance(value, Mapping) and "action" in value:  # The argument is a whole call of OpenClaw's tool.
            call, value = value, job_in_call(value) if value["action"] == "update" else value
        if call.get("action") == "update" or (self.stored and call.get("action") != "add"):
            stored = partial(self.stored, arguments) if self.stored else partial(job_named_in, call)
        return _Checked(
            check_cron(core, value, strict=self.strict, generation=self.generation, being_saved=True, stored=stored)
        )


# @guard_delivery

_GivenPolicy = Mapping[str, Any] | str | PathLike[str]


class _DeliveryKeywords(TypedDict, total=False):
    policy: _GivenPolicy | None
    artifact: str | None
    method: str | None
    notify: Callable[[Verdict], Any] | None
    audit: "Callable[[Any], Any] | Runnable[Any, Any] | Literal['model'] | None"
    guard: Guard | None


@overload
def guard_delivery(function: Guardable, /, **options: Unpack[_DeliveryKeywords]) -> Guardable: ...
@overload
def guard_delivery(**options: Unpack[_DeliveryKeywords]) -> Callable[[Guardable], Guardable]: ...
def guard_delivery(
    function: Any = None,
    /,
    *,
    policy: Any = None,
    artifact: Any = None,
    method: Any = None,
    notify: Any = None,
    audit: Any = None,
    guard: Any = None,
) -> Any:
    """Run a sending step only when what it sends passes the delivery check.

    Otherwise plain code gets ``CheckFailed``, and a LangChain agent gets the findings as an error tool message.

    Args:
        policy: A dict, a JSON or TOML file, or a preset's name; read once, here.
            Default: today's, whole, no placeholders, no secrets.
        artifact: The parameter that holds a path, ``bytes``, ``Text`` or a list. Default: the first after ``self``.
        method: How this step sends, such as ``"link"``. Its own ``method`` argument is checked too.
        notify: Called with the failed ``Verdict``.
        audit: A function from the artifact to a bool or findings, a LangChain chat model, or ``"model"`` for the
            guard's own models. It runs when all else has passed.
        guard: Default: the current task's, else the default one.

    Raises:
        ConfigError: An option is wrong, or does not suit the function.
    """
    for option, text in (("artifact", artifact), ("method", method)):
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise ConfigError(f"guard_delivery: {option} must be text")
    is_by_guard = isinstance(audit, str) and audit == "model"
    model_audit = ModelAudit(audit, by_guard=is_by_guard) if is_by_guard or is_chat_model(audit) else None
    audit = None if model_audit else audit
    for option, given, others in (("notify", notify, ""), ("audit", audit, ', a LangChain chat model, or "model"')):
        if given is not None and not (callable(given) and binds(signature_of(given), ((None,), {}))):
            raise ConfigError(f"guard_delivery: {option} must be a function of one argument{others}")
    if audit is not None and kind_of(audit) == "async generator":
        raise ConfigError("guard_delivery: an async audit must return its findings, not yield them")
    workspace = core_for(guard, None).workspace if check_guard(guard) else locate(None, None, None).workspace
    check = _DeliveryCheck(
        parameter=artifact,
        guard=guard,
        notify=notify,
        policy=load_policy(policy, workspace),
        method=method,
        audit=audit,
        model_audit=model_audit,
    )
    return check if function is None else check(function)


@dataclass(frozen=True, kw_only=True)
class _DeliveryCheck(_Precondition):
    decorator, option = "guard_delivery", "artifact"
    policy: Policy
    method: str | None
    audit: Callable[[Any], Any] | None
    model_audit: ModelAudit | None

    def misfit(self, function: Any, *, can_await: bool) -> str | None:
        name = name_of(function)
        if self.notify is not None and kind_of(self.notify) != "function" and not can_await:
            return f"notify is async, but `{name}` is not"
        if self.audit is not None and kind_of(self.audit) == "coroutine" and not can_await:
            return f"audit is async, but `{name}` is not"
        if self.policy.methods and self.method is None and Binding(function).parameters.unknown({"method": None}):
            return f"the policy lists methods, so say how `{name}` sends: method="
        if self.method in signature_of(function).parameters:
            return (
                f'method="{self.method}" is a parameter of `{name}`, but method= takes a way of sending, not a name. '
                "Call the parameter `method` to have its value checked, or else rename it"
            )
        return None

    def check(self, core: Core, value: Any, arguments: Mapping[str, Any], *, can_await: bool) -> Any:
        methods = methods_of(self.method, arguments.get("method"))
        # The step's own open() knows nothing of the workspace.
        send = CheckedSend(core, value, self.policy, methods, tries_workspace=False)
        so_far = send.verdict(self.model_audit)

        def conclude(audited: list[Finding]) -> _Checked:
            verdict = Verdict("delivery", findings_of(lambda: (*so_far.findings, *audited))) if audited else so_far
            return _Checked(record_verdict(core, verdict), send.remember)

        if self.audit is None or not so_far.ok:
            return conclude([])
        try:
            answer = self.audit(value)
            if can_await and inspect.isawaitable(answer):
                return _awaited(answer, conclude)
            audited = findings_in_audit_answer(answer)
        except Exception as raised:  # noqa: BLE001  # An audit that cannot run fails the check.
            audited = findings_for_audit_error(raised)
        return conclude(audited)


async def _awaited(answer: Awaitable[object], conclude: Callable[[list[Finding]], _Checked]) -> _Checked:
    try:
        audited = findings_in_audit_answer(await answer)
    except Exception as raised:  # noqa: BLE001
        audited = findings_for_audit_error(raised)
    return conclude(audited)
