"""Decides whether a call meets a rule's condition. It does no I/O."""

import math
import shlex
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import cache
from numbers import Number
from typing import Any

from acc_guard._cached import cached_property
from acc_guard._failures.untrusted import fields_of, text_of
from acc_guard._healing.effects.names import SHELL_KEYS
from acc_guard._healing.parameters import Arguments, Parameters, repair, same_value
from acc_guard._records.pattern import EVERY_TOOL, Condition
from acc_guard._schemas import dialect_of

_Keyword = Callable[[Any, Any, Any, Any], Iterator[Exception]]

_ARGUMENT_KEYS = ("args", "arguments", "*args")
_PROSE_KEYS = ("description", "explanation", "justification", "reason")
_OF_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_OF_TEXTS = ("pattern", "minLength", "maxLength")
_OF_LISTS = frozenset({"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems", "$ref"})
_COMBINATORS = ("not", "anyOf", "allOf", "oneOf", "if", "then", "else")


class RuleInput:
    """Holds the arguments as the tool would get them, so that neither a default nor "5" for 5 slips past a rule."""

    def __init__(self, arguments: Arguments, parameters: Parameters | None) -> None:
        self._arguments = arguments
        self._parameters = parameters

    def meets(self, condition: Condition) -> bool:
        if condition.argument is None and not condition.tests_value:
            return True
        value = self._values if condition.argument is None else _value_at(self._values, condition.argument)
        if value is None:
            return False
        if not condition.tests_value:
            default = _value_at(self._defaults, condition.argument or "")
            return not same_value(value, False if default is None else default)
        if condition.contains is not None:
            wanted = _folded(condition.contains)
            if not any(wanted in _folded(text) for text in _texts(value)):
                return False
        if condition.command is not None and not self._runs(condition.command, condition):
            return False
        return condition.schema is None or _matches(condition.schema, value)

    def _runs(self, command: str, condition: Condition) -> bool:
        from acc_guard._shell.matching import runs

        values = self._values
        if name := condition.argument:
            texts = list(_command_lines(name, _value_at(values, name), values))
        else:
            texts = list(_commands_in(values))
        if not texts and condition.tool != EVERY_TOOL:
            # The rule says that this tool runs commands, so one of its arguments is the command, or the tool is.
            given = {key: value for key, value in values.items() if key not in _PROSE_KEYS}
            texts = [text for key, value in given.items() for text in _command_lines(key, value, given)]
            texts += [f"{shlex.quote(condition.tool)} {text}" for text in texts]
        return any(runs(text, command) for text in texts)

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


def _value_at(values: dict[str, Any], name: str) -> Any:
    """Return an argument by its name, or a field of one by a dotted name."""
    for key in (name, f"*{name}"):
        if key in values:
            return values[key]
    head, _, rest = name.partition(".")
    return _value_at(values[head], rest) if isinstance(values.get(head), dict) else None


def _commands_in(value: Any) -> Iterator[str]:
    """Yield the texts under the names that shell tools use for a command, at any depth."""
    if isinstance(value, list):
        for item in value:
            yield from _commands_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _command_lines(key, item, value) if key.lstrip("*") in SHELL_KEYS else _commands_in(item)


def _command_lines(key: str, value: Any, beside: dict[str, Any]) -> Iterator[str]:
    """Yield an argument as shell text. Unlike ``effects.command_in`` it has no limit, which would be a way past."""
    if isinstance(value, dict):
        named = list(_commands_in(value))
        yield from named or (text for name, item in value.items() for text in _command_lines(name, item, value))
        return
    key = key.lstrip("*")
    more = None if key in _ARGUMENT_KEYS else next(filter(None, map(beside.get, _ARGUMENT_KEYS)), None)
    ending = "" if more is None else f" {_joined(more) if isinstance(more, list) else more}"
    if isinstance(value, str):
        yield value + ending
    elif isinstance(value, list) and value:
        yield _joined(value) + ending
        # A list is one command's words, unless its name or its first item says that it holds whole commands.
        is_plural = key == "script" or (key.endswith("s") and key not in _ARGUMENT_KEYS)
        if is_plural or not isinstance(value[0], str) or " " in value[0]:
            yield from (text for item in value for text in _command_lines("", item, {}))


def _joined(words: list[Any]) -> str:
    return " ".join(word if word in ("&&", "||", "|", ";") else shlex.quote(str(word)) for word in words)


def _as_json(value: Any, parents: frozenset[int] = frozenset()) -> Any:
    """Convert a value to JSON types. It has no size limit, since a limit would be a way past a rule."""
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
    """Fold case and white space. A space at either end stays, so that " rm " does not match "format"."""
    return " ".join(f"|{text}|".casefold().split())[1:-1]


def _matches(schema: Mapping[str, Any], value: object) -> bool:
    """Return whether a value matches a schema, with the keywords read as a rule means them.

    By the standard, a keyword holds for every value that it does not speak of. `{"minimum": 1000}` would then match the
    text "5", and `{"properties": {"force": {"const": true}}}` every call that lacks `force`. Here neither does.
    """
    from referencing import Registry

    dialect = _extended(dialect_of(schema))
    return _fits(dialect(schema, registry=Registry()), schema, value)


def _fits(validator: Any, schema: Any, value: object) -> bool:
    """Return whether a value, or any item of a list, fits. A test of one address applies to each address in a list."""
    values = value if isinstance(value, list) and not _speaks_of_lists(schema) else [value]
    return any(next(validator.descend(each, _without_dialect(schema)), None) is None for each in values)


def _without_dialect(schema: Any) -> Any:
    """Drop ``$schema``, which would make jsonschema go back to the standard's own keywords."""
    return {key: part for key, part in schema.items() if key != "$schema"} if isinstance(schema, Mapping) else schema


def _speaks_of_lists(schema: Any) -> bool:
    if isinstance(schema, list):
        return any(map(_speaks_of_lists, schema))
    if not isinstance(schema, Mapping):
        return False
    named = (schema.get("const"), *schema.get("enum", ()))
    if _OF_LISTS & schema.keys() or "array" in schema.get("type", "") or any(isinstance(each, list) for each in named):
        return True
    return any(_speaks_of_lists(schema.get(key)) for key in _COMBINATORS)


@cache
def _extended(base: Any) -> Any:
    from jsonschema import ValidationError
    from jsonschema.validators import extend

    def only_for(convert: Callable[[Any], Any], standard: _Keyword) -> _Keyword:
        def keyword(validator: Any, limit: Any, value: Any, schema: Any) -> Iterator[Exception]:
            if (converted := convert(value)) is None:
                yield ValidationError("of another type")
            else:
                yield from standard(validator, limit, converted, schema)

        return keyword

    def properties(validator: Any, parts: Any, value: Any, schema: Any) -> Iterator[Exception]:
        if not isinstance(value, dict) or ("required" not in schema and parts.keys() - value.keys()):
            yield ValidationError("not given")
        elif not all(_fits(validator, part, value[name]) for name, part in parts.items() if name in value):
            yield ValidationError("does not match")

    converters = dict.fromkeys(_OF_NUMBERS, _number) | dict.fromkeys(_OF_TEXTS, _text)
    own = {name: only_for(each, base.VALIDATORS[name]) for name, each in converters.items() if name in base.VALIDATORS}
    return extend(base, {**own, "properties": properties})  # type: ignore[no-untyped-call]


def _number(value: Any) -> Any:
    if isinstance(value, str):
        try:
            number = float(value)
        except ValueError:
            return None
        return None if math.isnan(number) else number
    return value if type(value) in (int, float) else None


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, str) or type(value) in (int, float) else None
