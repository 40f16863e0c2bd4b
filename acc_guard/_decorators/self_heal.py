"""``@self_heal``."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack, overload

from acc_guard._decorators.options import Options, checked_options
from acc_guard._decorators.proxy import decorate
from acc_guard._decorators.wrappers import wrap
from acc_guard._guard import Guard
from acc_guard._records.call import Call
from acc_guard._records.fix import Fix

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

Guardable = TypeVar("Guardable", bound="Callable[..., Any] | BaseTool")


class _Keywords(TypedDict, total=False):
    effect: Literal["read", "idempotent", "atomic", "write", "destructive"] | None
    key: Callable[..., object] | str | Sequence[str] | None
    verify: Callable[..., Any] | None
    repeatable: bool | None
    fixes: Fix | Iterable[Fix]
    fallback: "Callable[..., Any] | BaseTool | Iterable[Callable[..., Any] | BaseTool] | None"
    narrow: Callable[[dict[str, Any]], Mapping[str, Any] | None] | None
    failed: Callable[[Any], object] | None
    confirm: Callable[[Call], Any] | None
    on_failure: Literal["raise", "return"] | None
    name: str | None
    guard: Guard | None


@overload
def self_heal(function: Guardable, /, **options: Unpack[_Keywords]) -> Guardable: ...
@overload
def self_heal(**options: Unpack[_Keywords]) -> Callable[[Guardable], Guardable]: ...
def self_heal(
    function: Any = None,
    /,
    *,
    effect: Any = None,
    key: Any = None,
    verify: Any = None,
    repeatable: Any = None,
    fixes: Any = (),
    fallback: Any = None,
    narrow: Any = None,
    failed: Any = None,
    confirm: Any = None,
    on_failure: Any = None,
    name: Any = None,
    guard: Any = None,
) -> Any:
    """Heal a tool's failures where that is safe, and otherwise stop with one next action.

    It works on functions, methods, coroutines and generators, above or below LangChain's ``@tool``.

    Args:
        effect: ``"read"``, ``"idempotent"``, ``"atomic"`` (one request or transaction), ``"write"`` or
            ``"destructive"``. It decides whether the guard may run the tool again. Default: inferred.
        key: What makes two calls one write, in any conversation: a parameter's name, several, or a function that is
            called with the tool's arguments by name.
        verify: Called like ``key`` when a write's outcome is unknown. It returns the write's result if it happened,
            ``NOT_FOUND`` if it did not, and None if it cannot tell.
        repeatable: True if the same write may be made again and again, even within one model reply.
        fixes: Changes to try after a failure, made by ``Fix.rename``, ``Fix.set`` or ``Fix.drop``.
        fallback: A callable, or several in order, that takes the tool's arguments.
        narrow: From the arguments, as a dict, to smaller ones, or to None when there are none.
        failed: From a result to whether it is a failure, in place of the built-in test.
        confirm: From a ``Call`` to True, to approve a destructive call or the repeat of an unknown write.
        on_failure: ``"raise"``, or ``"return"`` for the escalation's text. By default plain code gets the
            original exception or result, and a LangChain agent gets an error tool message.
        name: The tool's name in patterns and settings. Default: the function's.
        guard: Default: the current task's, else the default one.

    Raises:
        ConfigError: An option is wrong, or does not suit the function.
    """
    options = checked_options(
        effect=effect,
        key=key,
        verify=verify,
        repeatable=repeatable,
        fixes=fixes,
        fallback=fallback,
        narrow=narrow,
        failed=failed,
        confirm=confirm,
        on_failure=on_failure,
        name=name,
        guard=guard,
    )
    if function is None:
        return lambda function: _decorate(function, options)
    return _decorate(function, options)


def _decorate(function: Any, options: Options) -> Any:
    return decorate(function, "self_heal", lambda body, name: wrap(body, replace(options, name=options.name or name)))
