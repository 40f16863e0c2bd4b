"""``@guard_delivery``."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from acc_guard._checking.common import findings_of, recorded
from acc_guard._checking.delivery import Send
from acc_guard._checking.model_audit import ModelAudit
from acc_guard._checks.delivery import Policy, load_policy
from acc_guard._checks.delivery.audit import findings_for, findings_in
from acc_guard._checks.delivery.methods import methods_of
from acc_guard._config.places import locate
from acc_guard._core import Core
from acc_guard._decorators.binding import Binding, binds, signature_of
from acc_guard._decorators.checked import Checked, Precondition, guard_step
from acc_guard._decorators.options import kind_of, name_of
from acc_guard._decorators.proxy import decorate
from acc_guard._decorators.self_heal import Guardable
from acc_guard._errors import ConfigError
from acc_guard._guard import Guard, check_guard, healer_for
from acc_guard._llm import is_chat_model
from acc_guard._records.verdict import Finding, Verdict

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

_GivenPolicy = Mapping[str, Any] | str | PathLike[str]


class _Keywords(TypedDict, total=False):
    policy: _GivenPolicy | None
    artifact: str | None
    method: str | None
    notify: Callable[[Verdict], Any] | None
    audit: "Callable[[Any], Any] | Runnable[Any, Any] | Literal['model'] | None"
    guard: Guard | None


@overload
def guard_delivery(function: Guardable, /, **options: Unpack[_Keywords]) -> Guardable: ...
@overload
def guard_delivery(**options: Unpack[_Keywords]) -> Callable[[Guardable], Guardable]: ...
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
    model_audit = _model_audit(audit)
    audit = None if model_audit else audit
    for option, given, others in (("notify", notify, ""), ("audit", audit, ', a LangChain chat model, or "model"')):
        if given is not None and not (callable(given) and binds(signature_of(given), ((None,), {}))):
            raise ConfigError(f"guard_delivery: {option} must be a function of one argument{others}")
    if audit is not None and kind_of(audit) == "async generator":
        raise ConfigError("guard_delivery: an async audit must return its findings, not yield them")
    workspace = healer_for(guard, None).workspace if check_guard(guard) else locate(None, None, None).workspace
    check = _Check(load_policy(policy, workspace), method, audit, model_audit)

    def wrap(body: Any, _: object) -> Any:
        precondition = Precondition(
            decorator="guard_delivery",
            option="artifact",
            parameter=artifact,
            check=check.suiting(body),
            notify=notify,
            guard=guard,
        )
        return guard_step(body, precondition)

    def apply(step: Any) -> Any:
        return decorate(step, "guard_delivery", wrap)

    return apply if function is None else apply(function)


def _model_audit(audit: object) -> ModelAudit | None:
    if isinstance(audit, str) and audit == "model":
        return ModelAudit(by_guard=True)
    return ModelAudit(audit, by_guard=False) if is_chat_model(audit) else None


@dataclass(frozen=True)
class _Check:
    policy: Policy
    method: str | None
    audit: Callable[[Any], Any] | None
    model_audit: ModelAudit | None
    can_await: bool = False

    def suiting(self, step: Any) -> "_Check":
        function = step.__func__ if isinstance(step, classmethod | staticmethod) else step
        can_await = kind_of(step) in ("coroutine", "async generator")
        if self.audit is not None and kind_of(self.audit) == "coroutine" and not can_await:
            raise ConfigError(f"guard_delivery: audit is async, but `{name_of(function)}` is not")
        if self.policy.methods and self.method is None and Binding(function).parameters.unknown({"method": None}):
            raise ConfigError(
                f"guard_delivery: the policy lists methods, so say how `{name_of(function)}` sends: method="
            )
        if self.method in signature_of(function).parameters:
            raise ConfigError(
                f'guard_delivery: method="{self.method}" is a parameter of `{name_of(function)}`, but method= takes '
                "a way of sending, not a name. Call the parameter `method` to have its value checked, or else rename it"
            )
        return replace(self, can_await=can_await)

    def __call__(self, core: Core, artifact: Any, arguments: Mapping[str, Any]) -> Any:
        """A Checked; for an async audit, an awaitable of one, which the async driver awaits on its loop."""
        methods = methods_of(self.method, arguments.get("method"))
        # The step's own open() knows nothing of the workspace.
        send = Send(core, artifact, self.policy, methods, tries_workspace=False)
        so_far = send.verdict(self.model_audit)

        def conclude(audited: list[Finding]) -> Checked:
            verdict = Verdict("delivery", findings_of(lambda: (*so_far.findings, *audited))) if audited else so_far
            return Checked(recorded(core, verdict), send.remember)

        if self.audit is None or not so_far.ok:
            return conclude([])
        try:
            answer = self.audit(artifact)
            if self.can_await and inspect.isawaitable(answer):
                return _awaited(answer, conclude)
            audited = findings_in(answer)
        except Exception as raised:  # noqa: BLE001  # An audit that cannot run fails the check.
            audited = findings_for(raised)
        return conclude(audited)


async def _awaited(answer: Awaitable[object], conclude: Callable[[list[Finding]], Checked]) -> Checked:
    try:
        audited = findings_in(await answer)
    except Exception as raised:  # noqa: BLE001
        audited = findings_for(raised)
    return conclude(audited)
