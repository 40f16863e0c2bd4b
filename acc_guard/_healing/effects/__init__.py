"""Infers what a tool call does when nobody has declared it.

A wrong `read` repeats a payment, while a wrong `write` only loses a retry. So any sign of writing wins,
and whatever cannot be judged stops a call from counting as a read.
"""

from collections.abc import Mapping

from acc_guard._healing.effects.arguments import evidence
from acc_guard._healing.effects.checks import is_check, stays_local
from acc_guard._healing.effects.names import is_runner, of_name, words_of
from acc_guard._healing.effects.steps import overall
from acc_guard._records.effect import Effect

__all__ = ["has_several_steps", "infer", "is_check", "is_general", "of_name", "stays_local"]

_GENERAL = frozenset({"api", "browser", "call", "click", "computer", "execute", "http", "request", "run", "submit"})


def infer(name: str, arguments: Mapping[str, object], *, hints: Mapping[str, object] | None = None) -> Effect | None:
    """The effect that the name, the arguments and the MCP hints suggest, or None with no sign either way."""
    named, hinted = of_name(name), _of_hints(hints or {})
    if hinted is Effect.IDEMPOTENT and named is Effect.WRITE:
        named = None  # The hint agrees that the tool writes, and adds that a repeat is harmless.
    found = evidence(name, arguments)
    signs = [sign for sign in (named, hinted) if sign is not None]
    if not signs and not (found.steps and is_runner(name)):
        # `cron(command="ls")` need not run its command, so a harmless command does not vouch for any tool.
        return overall([None, *found.steps, *found.cautions])
    return overall([*signs, *found.steps, *found.cautions])


def is_general(name: str) -> bool:
    """Whether a tool of this name could do anything: a shell, a browser, an HTTP client, or one that does not say."""
    return of_name(name) is None or is_runner(name) or not _GENERAL.isdisjoint(words_of(name))


def has_several_steps(arguments: Mapping[str, object]) -> bool:
    """Whether a command before the last may write, so that a rejected call may still have changed something."""
    return any(step is not Effect.READ for step in evidence("", arguments).steps[:-1])


def _of_hints(hints: Mapping[str, object]) -> Effect | None:
    # MCP's defaults would make every unannotated tool destructive, so only stated hints count.
    read_only = hints.get("readOnlyHint", hints.get("read_only_hint"))
    if hints.get("destructiveHint", hints.get("destructive_hint")) is True:
        return Effect.DESTRUCTIVE
    if read_only is True:
        return Effect.READ
    if hints.get("idempotentHint", hints.get("idempotent_hint")) is True:
        return Effect.IDEMPOTENT
    return Effect.WRITE if read_only is False else None
