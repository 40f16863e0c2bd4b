"""Changing a call's arguments: by a fix, or by a repair that loses nothing.

A repair never closes brackets, invents a value, changes a number or picks a merely similar name.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from acc_guard._healing.parameters import Arguments, Parameters, same_value
from acc_guard._records.fix import Change

JSON_TYPES: Mapping[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_MAX_JSON_TEXT = 1_000_000
_MAX_ROUNDS = 4
_MAX_EXACT = 2**53


def apply(changes: Sequence[Change], arguments: Arguments) -> Arguments | None:
    """The changed arguments, or None when the changes do not concern this call."""
    result = dict(arguments)
    for change in changes:
        name, present = change.name, change.name in result
        if change.op in ("rename", "swap") and present and change.value not in result:
            result[change.value] = result.pop(name)
        elif change.op == "convert" and present:
            result[name] = next(
                (v for v in conversions(result[name]) if JSON_TYPES[type(v)] == change.value), result[name]
            )
        elif change.op == "set":
            result[name] = change.value
        elif change.op == "drop":
            result.pop(name, None)
        elif change.op == "replace":
            # On any other value this would send a message to the wrong person.
            if not (present and same_value(result[name], change.old)):
                return None
            result[name] = change.value
    unchanged = result.keys() == arguments.keys() and all(same_value(result[key], arguments[key]) for key in result)
    return None if unchanged else result


def repair(arguments: Arguments, parameters: Parameters) -> Arguments | None:
    """The one valid call that says the same thing (perhaps this one), or None."""
    result = _with_respelled_names(arguments, parameters)
    for _ in range(_MAX_ROUNDS):
        errors = parameters.value_errors(result)
        if not errors:
            break
        # Deepest first, so that no path goes stale.
        for error in sorted(errors, key=lambda error: len(error.absolute_path), reverse=True):
            path = list(error.absolute_path)
            if error.instance is None and len(path) == 1 and path[0] not in parameters.required:
                result.pop(str(path[0]), None)
            elif (value := _only_fit(error.instance, error.schema, parameters)) is not None:
                result = _replaced(result, path, value)
    return result if parameters.accepts(result) else None


def may_stand_for_a_parameter(unknown: Sequence[str], arguments: Arguments, parameters: Parameters) -> bool:
    known = {name: value for name, value in arguments.items() if name in parameters.properties}
    return any(
        fold(wrong) == fold(name) or repair({**known, name: arguments[wrong]}, parameters) is not None
        for wrong in unknown[:10]
        for name in parameters.properties.keys() - arguments.keys()
    )


def conversions(value: object) -> Iterator[Any]:
    """The same value in other JSON types."""
    if isinstance(value, str):
        if (parsed := _parsed(value)) is not None:
            yield parsed
            if type(parsed) is int and float(parsed) == parsed:
                yield float(parsed)
        # "a, b" may mean two items, and '["a' is a list that was cut off.
        if not re.search(r"[,;\n]|^\s*(\[|\{|$)", value):
            yield [value]
    elif type(value) in (int, float):
        # How a fraction was written is lost: 3.10 has become 3.1, which is another version.
        if type(value) is int:
            yield str(value)
        yield [value]
        if isinstance(value, float) and value.is_integer() and abs(value) <= _MAX_EXACT:
            yield int(value)
    elif type(value) is dict:
        yield [value]


def fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _parsed(text: str) -> Any:
    word = text.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    try:
        value = json.loads(text) if len(text) <= _MAX_JSON_TEXT else None
    except (ValueError, RecursionError):
        return None
    if isinstance(value, float) and not _is_exact(value, word):
        return None
    return None if isinstance(value, str) or (isinstance(value, int) and value.bit_length() > 1000) else value


def _is_exact(number: float, text: str) -> bool:
    try:
        return Decimal(text).is_finite() and Decimal(text) == Decimal(repr(number))
    except ArithmeticError:
        return False


def _respells(one: str, other: str) -> bool:
    """A dash beside a digit is no matter of spelling: -5 is not 5, nor is 1-10 the same as 11-0."""
    numbers = r"^\s*-\d+|\d+"
    return fold(one) == fold(other) and re.findall(numbers, one) == re.findall(numbers, other)


def _with_respelled_names(arguments: Arguments, parameters: Parameters) -> dict[str, Any]:
    result = dict(arguments)
    for name in parameters.unknown(arguments):
        matches = [known for known in parameters.properties if fold(known) == fold(name)]
        if len(matches) == 1 and matches[0] not in result:
            result[matches[0]] = result.pop(name)
    return result


def _only_fit(value: object, schema: Any, parameters: Parameters) -> Any:
    candidates = list(conversions(value))
    if isinstance(value, str):
        candidates += [choice for choice in _choices(schema, parameters.schema) if _respells(choice, value)]
    fitting = [candidate for candidate in candidates if parameters.fits(candidate, schema)]
    if not fitting and isinstance(value, str) and isinstance(parsed := _parsed(value), list | dict):
        # JSON text whose items need a repair of their own gets it in the next round.
        return parsed
    # 5 and 5.0 are one answer, not two.
    return fitting[0] if fitting and all(other == fitting[0] for other in fitting) else None


def _choices(schema: Any, root: Mapping[str, Any], depth: int = 3) -> Iterator[str]:
    if not depth or not isinstance(schema, Mapping):
        return
    yield from (choice for choice in (*schema.get("enum", ()), schema.get("const")) if isinstance(choice, str))
    defined = root.get("$defs", {}).get(str(schema.get("$ref")).removeprefix("#/$defs/"))
    for option in (*schema.get("anyOf", ()), defined):
        yield from _choices(option, root, depth - 1)


def _replaced(container: Any, path: Sequence[Any], value: object) -> Any:
    """A copy with one place changed: the caller's own objects are never edited."""
    if not path:
        return value
    copy = dict(container) if isinstance(container, Mapping) else list(container)
    copy[path[0]] = _replaced(container[path[0]], path[1:], value)
    return copy
