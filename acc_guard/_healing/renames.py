"""Whether a learned rename surely leaves the meaning of a call as it was."""

import re
from collections.abc import Mapping
from numbers import Number

from acc_guard._healing import effects
from acc_guard._healing.effects.names import words_of
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.repair import fold
from acc_guard._healing.tool import Tool
from acc_guard._records.effect import Effect
from acc_guard._records.fix import Change

# A number or several, perhaps with a sign, a currency symbol, separators or brackets. A date or a time is none.
_NUMERIC = re.compile(r"(?i)\W{0,3}\d[\d.,_' ]*(?:e[+-]?\d+)?\W{0,3}")
_MAX_DEPTH = 6


def is_doubtful(change: Change, tool: Tool, arguments: Arguments) -> bool:
    """One run's ``amount_cents`` to ``amount`` may have been a mistake, or right for that one number only."""
    if change.op != "rename" or fold(change.name) == fold(str(change.value)):
        return False
    # The call that teaches a rename has the value under its new name.
    if holds_number(arguments.get(change.name, arguments.get(change.value))):
        return True
    shorter, longer = sorted((words_of(change.name), words_of(str(change.value))), key=len)
    if shorter and f" {' '.join(shorter)} " in f" {' '.join(longer)} ":
        return False
    return (tool.effect or effects.infer(tool.name, arguments, hints=tool.hints)) is not Effect.READ


def holds_number(value: object, depth: int = _MAX_DEPTH) -> bool:
    if isinstance(value, str):
        return bool(_NUMERIC.fullmatch(value.strip()[:1000]))
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        items = value.values() if isinstance(value, Mapping) else value
        return not depth or any(holds_number(item, depth - 1) for item in items)
    return isinstance(value, Number) and not isinstance(value, bool)
