"""A quick test that a record fits its schema. jsonschema takes most of a millisecond for each."""

import re
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

from acc_guard._schemas import validator_of

_Test = Callable[[Any], bool]
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
_REMARKS = ("$schema", "$comment", "title", "description", "examples", "default")


@cache
def surely_fits(kind: str) -> _Test:
    """False also for what it cannot tell, so jsonschema has the last word on each fault."""
    return _compiled(validator_of(kind).schema)


def _compiled(schema: Any) -> _Test:
    if not isinstance(schema, dict):
        return lambda _: schema is True
    tests = [_keyword(name, rule) for name, rule in schema.items() if name not in _REMARKS]
    return reduce(_both, tests) if tests else lambda _: True


def _both(first: _Test, second: _Test) -> _Test:
    return lambda value: first(value) and second(value)


def _keyword(name: str, rule: Any) -> _Test:
    match name:
        case "type":
            types = {kind for each in ([rule] if isinstance(rule, str) else rule) for kind in _TYPES[each]}
            return lambda value: type(value) in types
        case "const" | "enum":
            allowed = rule if name == "enum" else [rule]
            return lambda value: isinstance(value, str) and value in allowed
        case "pattern":
            search = re.compile(rule).search
            return lambda value: not isinstance(value, str) or bool(search(value))
        case "minimum":
            return lambda value: not isinstance(value, int | float) or value >= rule
        case "minLength" | "minItems":
            return lambda value: not isinstance(value, str | list) or len(value) >= rule
        case "required":
            return lambda value: not isinstance(value, dict) or value.keys() >= set(rule)
        case "items":
            item = _compiled(rule)
            return lambda value: not isinstance(value, list) or all(map(item, value))
        case "additionalProperties" if rule is not False:
            # It also tests the named properties, which can only make it less sure.
            value_of = _compiled(rule)
            return lambda value: not isinstance(value, dict) or all(map(value_of, value.values()))
        case "properties":
            parts = {field: _compiled(part) for field, part in rule.items()}
            return lambda value: (
                not isinstance(value, dict) or all(parts[field](value[field]) for field in value if field in parts)
            )
    return lambda _: False
