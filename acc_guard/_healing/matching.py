"""Whether a call meets a rule's condition. No I/O."""

from collections.abc import Iterator
from enum import Enum
from numbers import Number
from typing import Any

from acc_guard._cached import cached_property
from acc_guard._failures.foreign import fields_of, text_of
from acc_guard._healing import rule_schema
from acc_guard._healing.parameters import Arguments, Parameters, same_value
from acc_guard._healing.repair import repair
from acc_guard._records.rule import Condition


class Subject:
    """A call's arguments as the tool would get them, so that neither a default nor "5" for 5 slips past a rule."""

    def __init__(self, arguments: Arguments, parameters: Parameters | None) -> None:
        self._arguments = arguments
        self._parameters = parameters

    def meets(self, condition: Condition) -> bool:
        tests_value = condition.contains is not None or condition.schema is not None
        if condition.argument is None and not tests_value:
            return True
        value = self._values if condition.argument is None else _at(self._values, condition.argument)
        if value is None:
            return False
        if not tests_value:
            default = _at(self._defaults, condition.argument or "")
            return not same_value(value, False if default is None else default)
        if condition.contains is not None:
            wanted = _folded(condition.contains)
            if not any(wanted in _folded(text) for text in _texts(value)):
                return False
        return condition.schema is None or rule_schema.matches(condition.schema, value)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        defaults: dict[str, Any] = _as_json(self._parameters.defaults if self._parameters else {})
        return defaults

    @cached_property
    def _values(self) -> dict[str, Any]:
        given, parameters = _as_json(self._arguments), self._parameters
        if parameters is not None:
            # A host may drop an unknown argument, and then run the call all the same.
            unknown = {name: given.get(name) for name in parameters.unknown(given)}
            known = {name: value for name, value in given.items() if name not in unknown}
            repaired = repair(given, parameters)
            given = repaired if repaired is not None else {**unknown, **(repair(known, parameters) or known)}
        # Some hosts pass None for what the model left out.
        return {name: value for name, value in {**self._defaults, **given}.items() if value is not None}


def _at(values: dict[str, Any], name: str) -> Any:
    """An argument, or with dots a field of one."""
    for key in (name, f"*{name}"):
        if key in values:
            return values[key]
    head, _, rest = name.partition(".")
    return _at(values[head], rest) if isinstance(values.get(head), dict) else None


def _as_json(value: Any, parents: frozenset[int] = frozenset()) -> Any:
    """All of it: a limit here would be a way past a rule."""
    if isinstance(value, Enum):
        return _as_json(value.value, parents)
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in parents:
        return None
    if (fields := fields_of(value)) is not None:
        inside = parents | {id(value)}
        return {text_of(name): _as_json(item, inside) for name, item in fields.items()}
    if isinstance(value, list | tuple | set | frozenset):
        inside = parents | {id(value)}
        return [_as_json(item, inside) for item in value]
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "replace")
    return float(value) if isinstance(value, Number) and hasattr(value, "__float__") else text_of(value)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        # ["rm", "-rf"] is the command "rm -rf".
        yield " ".join(str(item) for item in value if not isinstance(item, dict | list))
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)


def _folded(text: str) -> str:
    """Runs of white space become one space. One at either end stays, so that " rm " does not match "format"."""
    return " ".join(f"|{text}|".casefold().split())[1:-1]
