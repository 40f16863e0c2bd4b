"""The options of ``@self_heal``, checked at decoration."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from acc_guard._decorators.binding import Binding, binds, signature_of
from acc_guard._errors import ConfigError
from acc_guard._guard import Guard, check_guard
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._langchain.tools import core_of, hints_of, is_tool
from acc_guard._records.effect import Effect
from acc_guard._records.fix import Fix

Kind = Literal["function", "coroutine", "generator", "async generator"]


@dataclass(frozen=True, kw_only=True)
class Options:
    effect: Effect | None
    key: Callable[..., Any] | tuple[str, ...]
    verify: Callable[..., Any] | None
    repeatable: bool | None
    fixes: tuple[Fix, ...]
    fallbacks: tuple[Any, ...]
    narrow: Callable[..., Any] | None
    failed: Callable[..., Any] | None
    confirm: Callable[..., Any] | None
    on_failure: str | None
    name: str | None
    guard: Guard | None


def checked_options(
    *,
    effect: Any,
    key: Any,
    verify: Any,
    repeatable: Any,
    fixes: Any,
    fallback: Any,
    narrow: Any,
    failed: Any,
    confirm: Any,
    on_failure: Any,
    name: Any,
    guard: Any,
) -> Options:
    if effect is not None and effect not in list(Effect):
        raise ConfigError(f"self_heal: effect must be one of {', '.join(Effect)}, not {effect!r}")
    if on_failure not in (None, "raise", "return"):
        raise ConfigError(f'self_heal: on_failure must be "raise" or "return", not {on_failure!r}')
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise ConfigError("self_heal: name must be text")
    for option, function in (("narrow", narrow), ("failed", failed), ("confirm", confirm)):
        if function is not None and not (callable(function) and binds(signature_of(function), ((None,), {}))):
            raise ConfigError(f"self_heal: {option} must be a function of one argument")
        if option != "confirm" and function is not None and kind_of(function) != "function":
            raise ConfigError(f"self_heal: {option} must be a plain function, not a {kind_of(function)}")
    if verify is not None and not (callable(verify) and "generator" not in kind_of(verify)):
        raise ConfigError("self_heal: verify must be a function of the tool's arguments")
    if callable(key) and kind_of(key) != "function":
        raise ConfigError(f"self_heal: key must be a plain function, not a {kind_of(key)}")
    if not isinstance(repeatable, bool | None):
        raise ConfigError("self_heal: repeatable must be True or False")
    if effect == "read" and (key or verify):
        raise ConfigError('self_heal: key and verify are for a tool that writes, not for effect="read"')
    if repeatable and key:
        raise ConfigError("self_heal: a write with a key happens once, so it cannot be repeatable")
    return Options(
        effect=effect and Effect(effect),
        key=key if callable(key) else _several("key", key, lambda item: isinstance(item, str), "a parameter's name"),
        verify=verify,
        repeatable=repeatable,
        fixes=_several("fixes", fixes, _is_declared, "made by Fix.rename, Fix.set or Fix.drop"),
        fallbacks=_several("fallback", fallback, lambda item: callable(item) or is_tool(item), "callable"),
        narrow=narrow,
        failed=failed,
        confirm=confirm,
        on_failure=on_failure,
        name=name,
        guard=check_guard(guard),
    )


def kind_of(function: Any) -> Kind:
    function = function.__func__ if isinstance(function, classmethod | staticmethod) else function
    for candidate in (function, type(function).__call__):
        if inspect.iscoroutinefunction(candidate):
            return "coroutine"
        if inspect.isasyncgenfunction(candidate):
            return "async generator"
        if inspect.isgeneratorfunction(candidate):
            return "generator"
    return "function"


def name_of(function: Any) -> str:
    if is_tool(function):
        return function.name
    return getattr(function, "__name__", None) or getattr(core := core_of(function), "__name__", type(core).__name__)


def tool_for(function: Any, options: Options, tool_of: Callable[[Any], Tool | None]) -> Tool:
    """Check the options against the function. ``tool_of`` gives what a guarded fallback declares."""
    name = options.name or name_of(function)
    if kind_of(function) in ("function", "generator"):
        for option, given in (
            ("confirm", options.confirm),
            ("verify", options.verify),
            *(("fallback", item) for item in options.fallbacks),
        ):
            if kind_of(given) in ("coroutine", "async generator"):
                raise ConfigError(f"self_heal: {option} is async, but `{name}` is not")
    if options.fixes or options.fallbacks:
        binding = Binding(function)
        _check_fixes(options.fixes, binding, name)
        _check_fallbacks(options.fallbacks, binding, name)
    if options.key or options.verify:
        _check_by_name(options, Binding(function), name)
    fallbacks: list[Fallback] = []
    for item in options.fallbacks:
        own = tool_of(item) or Tool(name=name_of(item))
        if is_tool(item):
            own = replace(own, name=item.name, hints=hints_of(item))
        fallback = Fallback(name_of(item), item, own)
        if fallback.name == "<lambda>" or any(other.name == fallback.name for other in fallbacks):
            fallback = replace(fallback, name=f"{fallback.name.strip('<>')} {len(fallbacks) + 1}")
        fallbacks.append(fallback)
    return Tool(
        name=name,
        effect=options.effect,
        key=options.key,
        verify=options.verify,
        repeatable=options.repeatable,
        fixes=options.fixes,
        fallbacks=tuple(fallbacks),
        narrow=options.narrow,
        confirm=options.confirm,
    )


def _is_declared(item: object) -> bool:
    return isinstance(item, Fix) and item.declared and not item.id


def _several(option: str, given: Any, fits: Callable[[Any], bool], what: str) -> tuple[Any, ...]:
    items = () if given is None else tuple(given) if isinstance(given, Iterable) and not fits(given) else (given,)
    if not all(map(fits, items)):
        raise ConfigError(f"self_heal: each item of {option} must be {what}")
    return items


def _check_by_name(options: Options, binding: Binding, tool: str) -> None:
    for option, given in (("key", options.key), ("verify", options.verify)):
        if callable(given):
            takes = signature_of(given).parameters.values()
            needs = [p.name for p in takes if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
            given = tuple(name for name in needs if name not in binding.hidden)
        if unknown := binding.parameters.unknown(dict.fromkeys(given or ())):
            raise ConfigError(f"self_heal: {option} needs {unknown[0]!r}, but `{tool}` has no such parameter")


def _check_fixes(fixes: Iterable[Fix], binding: Binding, tool: str) -> None:
    for change in (change for fix in fixes for change in fix.changes):
        target = change.value if change.op == "rename" else change.name
        if change.op != "drop" and binding.parameters.unknown({target: None}):
            raise ConfigError(f"self_heal: fixes: `{tool}` has no parameter {target!r}")
        if change.op == "drop" and target in binding.parameters.required:
            raise ConfigError(f"self_heal: fixes: {target!r} cannot be dropped, since `{tool}` requires it")


def _check_fallbacks(fallbacks: Iterable[Any], binding: Binding, tool: str) -> None:
    parameters = binding.parameters
    if not parameters.unknown({"": None}) or any(name.startswith("*") for name in parameters.properties):
        return  # With *args or **kwargs, only a call shows what the arguments are.
    own = {**dict.fromkeys(parameters.properties), **parameters.defaults}
    for fallback in fallbacks:
        if (
            not is_tool(fallback)
            and binding.pack_for(fallback, own, dict.fromkeys(binding.hidden, ...), ..., 0) is None
        ):
            raise ConfigError(f"self_heal: fallback `{name_of(fallback)}` cannot take the arguments of `{tool}`")
