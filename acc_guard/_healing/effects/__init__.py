"""Infers what a tool call does when nobody has declared it.

A wrong `read` repeats a payment, while a wrong `write` only loses a retry. So any sign of writing wins,
and whatever cannot be judged stops a call from counting as a read.

A hook loads this package before every shell command, so it does without `dataclasses`, which is slow to import.
"""

from collections.abc import Mapping

from acc_guard._healing.effects.arguments import evidence
from acc_guard._healing.effects.checks import is_check, stays_local
from acc_guard._healing.effects.kinds import Kind, kind_of, undoes
from acc_guard._healing.effects.names import is_http_client, is_runner, of_name, words_of
from acc_guard._healing.effects.outside import OutsideStep, outside_steps, subject_of_read
from acc_guard._healing.effects.steps import overall
from acc_guard._records.effect import Effect

__all__ = [
    "Kind",
    "OutsideStep",
    "has_several_steps",
    "infer",
    "is_check",
    "is_general",
    "is_proven_repeatable",
    "kind_of",
    "of_name",
    "outside_steps",
    "stays_local",
    "subject_of_read",
    "undoes",
]

_GENERAL = frozenset({"api", "browser", "call", "click", "computer", "execute", "http", "request", "run", "submit"})


def infer(name: str, arguments: Mapping[str, object], *, hints: Mapping[str, object] | None = None) -> Effect | None:
    """The effect that the MCP hints, the name and the arguments suggest, or None with no sign either way."""
    return _judge(name, arguments, hints or {})[0]


def is_proven_repeatable(
    name: str, arguments: Mapping[str, object], *, hints: Mapping[str, object] | None = None
) -> bool:
    """Whether hints, a command, a statement or an HTTP method show that a repeat is harmless. A name never does."""
    effect, beyond_name = _judge(name, arguments, hints or {})
    return beyond_name and effect is not None and effect.repeatable


def is_general(name: str) -> bool:
    """Whether a tool of this name could do anything: a shell, a browser, an HTTP client, or one that does not say."""
    return of_name(name) is None or is_runner(name) or not _GENERAL.isdisjoint(words_of(name))


def has_several_steps(arguments: Mapping[str, object]) -> bool:
    """Whether a command before the last may write, so that a rejected call may still have changed something."""
    return any(step is not Effect.READ for step in evidence("", arguments).steps[:-1])


def _judge(name: str, arguments: Mapping[str, object], hints: Mapping[str, object]) -> tuple[Effect | None, bool]:
    """The effect, and whether it rests on more than the name."""
    found = evidence(name, arguments)
    named = of_name(name)
    hinted = _of_hints(hints, named)
    # `cron(command="ls")` need not run its command, so harmless arguments only vouch for a tool that obeys them.
    obeys = (found.steps and is_runner(name)) or (found.gets and is_http_client(name))
    sign = hinted or (Effect.READ if obeys else named)
    return overall([sign, *found.steps, *found.cautions]), bool(hinted or found.steps or found.gets)


def _of_hints(hints: Mapping[str, object], named: Effect | None) -> Effect | None:
    # MCP's defaults would make every unannotated tool destructive, so only stated hints count.
    read_only = hints.get("readOnlyHint", hints.get("read_only_hint"))
    destructive = hints.get("destructiveHint", hints.get("destructive_hint"))
    if read_only is True:
        return Effect.READ  # Some servers send the default of `destructiveHint` beside it.
    if destructive is True or (named is Effect.DESTRUCTIVE and destructive is not False):
        return Effect.DESTRUCTIVE
    if hints.get("idempotentHint", hints.get("idempotent_hint")) is True:
        return Effect.IDEMPOTENT
    return Effect.WRITE if read_only is False or named is Effect.DESTRUCTIVE else None
