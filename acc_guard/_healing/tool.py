"""What is known about a tool, and what is at stake in calling it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from acc_guard._config.settings import Settings, ToolSettings
from acc_guard._healing import effects
from acc_guard._healing.parameters import Arguments, Parameters
from acc_guard._records.call import Call
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Failure, Reach
from acc_guard._records.fix import Fix

WRITING_METHODS = ("POST", "PUT", "PATCH", "DELETE")
_UNSET = ToolSettings()


@dataclass(frozen=True, slots=True)
class Fallback:
    name: str
    function: Any
    tool: "Tool"
    """What is known about it as a tool of its own."""

    def effect(self, arguments: Arguments, settings: Settings) -> Effect | None:
        """None when it shows no sign of its own, and so does what the tool does."""
        own = self.tool
        return own.declared_effect(settings) or effects.infer(own.name, arguments, hints=own.hints)


@dataclass(frozen=True, kw_only=True, slots=True)
class Tool:
    name: str
    effect: Effect | None = None
    parameters: Parameters | None = None
    hints: Mapping[str, object] | None = None
    fixes: tuple[Fix, ...] = ()
    fallbacks: tuple[Fallback, ...] = ()
    narrow: Callable[[dict[str, Any]], Arguments | None] | None = None
    confirm: Callable[[Call], Any] | None = None
    key: Callable[..., Any] | tuple[str, ...] = ()
    """A function of the arguments, or the names of those that identify a write."""
    verify: Callable[..., Any] | None = None
    repeatable: bool | None = None

    def declared_effect(self, settings: Settings) -> Effect | None:
        """A key or a ``verify`` function says that the tool writes, whatever its name."""
        stated = settings.tools.get(self.name, _UNSET)
        return self.effect or stated.effect or (Effect.WRITE if self.key or self.verify or stated.key else None)

    def declarations(self, settings: Settings) -> ToolSettings:
        """What the decorator says of the tool, and else what the settings do."""
        stated = settings.tools.get(self.name, _UNSET)
        repeatable = stated.repeatable if self.repeatable is None else self.repeatable
        return ToolSettings(self.declared_effect(settings), self.key or stated.key, repeatable)

    def named(self, args: tuple[Any, ...], kwargs: Arguments) -> "tuple[Tool, Arguments]":
        """As the source of a journal's entry whose arguments have their names already."""
        return self, kwargs

    def essentials(self, arguments: Arguments) -> Arguments:
        return self.parameters.without_defaults(arguments) if self.parameters else arguments


@dataclass(frozen=True, slots=True)
class Stakes:
    effect: Effect
    declared: bool = False
    assumed: bool = False
    """Nothing in the name, the arguments or the failed request says that it writes."""
    by_name: bool = False
    """Nothing but its name says that it reads."""

    def allow_another_run(self, failure: Failure, *, is_decorated: bool) -> bool:
        """Return whether the guard itself may run a tool again whose body has started.

        A tool may have any number of steps, and the error of its last says nothing about its first.
        """
        is_rejected = failure.reach is Reach.REJECTED
        if self.by_name:
            is_vouched_for = is_decorated and failure.method not in WRITING_METHODS
            return is_rejected or is_vouched_for or failure.method in ("GET", "HEAD")
        if self.effect.repeatable:
            return True
        if self.effect is Effect.DESTRUCTIVE:
            return failure.reach is not Reach.UNKNOWN  # Each run still needs `confirm`.
        return is_rejected and (self.effect is Effect.ATOMIC or (self.assumed and is_decorated))


def stakes_of(tool: Tool, arguments: Arguments, settings: Settings, method: str | None = None) -> Stakes:
    """``method`` is the failed request's. It is a sign of writing for a tool that shows no other."""
    if declared := tool.declared_effect(settings):
        return Stakes(declared, declared=True)
    sign = effects.infer(tool.name, arguments, hints=tool.hints)
    if sign is not None and sign.repeatable:
        return Stakes(sign, by_name=not effects.is_proven_repeatable(tool.name, arguments, hints=tool.hints))
    if method == "DELETE":
        return Stakes(Effect.DESTRUCTIVE)
    effect = sign or Effect(settings.recovery.default_effect)
    if method in WRITING_METHODS:
        return Stakes(Effect.WRITE if effect.repeatable else effect)
    return Stakes(effect, assumed=sign is None and not effect.repeatable)
