"""What is known about a tool, and what is at stake in calling it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from acc_guard._config.settings import Settings
from acc_guard._healing import effects
from acc_guard._healing.parameters import Arguments, Parameters
from acc_guard._records.call import Call
from acc_guard._records.effect import Effect, strictest
from acc_guard._records.fix import Fix

_METHODS = {"POST": Effect.WRITE, "PUT": Effect.WRITE, "PATCH": Effect.WRITE, "DELETE": Effect.DESTRUCTIVE}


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

    def declared_effect(self, settings: Settings) -> Effect | None:
        return self.effect or settings.effects.get(self.name)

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
    """Nothing in the name or the arguments says that it writes."""


def stakes_of(tool: Tool, arguments: Arguments, settings: Settings, method: str | None = None) -> Stakes:
    """``method`` is the failed request's; it can only make an undeclared effect stricter."""
    if declared := tool.declared_effect(settings):
        return Stakes(declared, declared=True)
    sign = effects.infer(tool.name, arguments, hints=tool.hints)
    effect = sign or Effect(settings.recovery.default_effect)
    if method in _METHODS and not (effect is Effect.IDEMPOTENT and method == "PUT"):
        effect = strictest(effect, _METHODS[method])
    return Stakes(effect, assumed=sign in (None, Effect.READ) and not effect.repeatable)
