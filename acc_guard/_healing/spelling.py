"""Finds the one call that a model can have meant, where it has misspelt a tool's name or the form of the arguments.

A host uses this before anything judges the call, so that its approvals, the rules and the ledger see what will run.
"""

import re
from collections.abc import Callable, Collection

from acc_guard._healing.parameters import (
    ENVELOPES,
    Arguments,
    Parameters,
    in_python_notation,
    parsed,
    repair,
    unwrapped,
)

# Providers show a model its tools under these. Any other prefix may name another server, or `staging`.
_PROVIDERS_PREFIX = re.compile(r"(?i)\A(?:functions?|tools?|default_api)(?:[./:]|__)")
_NAMESPACE = re.compile(r"\A.*(?:[./:]|__)")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_MAX_NAME = 200


def tool_meant(name: str, names: Collection[str]) -> str:
    """Return the only tool whose name differs by case, a provider's prefix or its own namespace, or else ``name``."""
    if name in names or len(name) > _MAX_NAME:
        return name
    if (bare := _PROVIDERS_PREFIX.sub("", name)) in names:
        return bare
    written = _in_any_case(name) | _in_any_case(bare)
    found = [each for each in names if written & (_in_any_case(each) | _in_any_case(_NAMESPACE.sub("", each)))]
    return found[0] if len(found) == 1 and bare else name


def _in_any_case(name: str) -> set[str]:
    return {name.lower(), _WORD_START.sub("_", name).lower()}


def arguments_meant(written: object, parameters_of: Callable[[], Parameters | None]) -> Arguments | None:
    """Return the call that an envelope or Python's notation stands for, or None to leave the call as it is."""
    arguments = parsed(written) if isinstance(written, str) else written
    if not isinstance(arguments, dict):
        return None
    may_be_wrapped = len(arguments) == 1 and next(iter(arguments)) in ENVELOPES
    has_notation = any(map(in_python_notation, arguments.values()))
    is_unreadable = in_python_notation(written)
    if not (may_be_wrapped or has_notation or is_unreadable) or (parameters := parameters_of()) is None:
        return None
    if is_unreadable:
        return repair(arguments, parameters) or arguments
    if parameters.accepts(arguments) or not (has_notation or unwrapped(arguments, parameters) is not None):
        return None
    return repair(arguments, parameters)
