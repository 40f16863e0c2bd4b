"""JSON Schema as a rule means it.

By the standard, a keyword holds for every value that it does not speak of. `{"minimum": 1000}` would then match the
text "5", and `{"properties": {"force": {"const": true}}}` every call that lacks `force`. Here neither does.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from acc_guard._user_schema import dialect_of

_Keyword = Callable[[Any, Any, Any, Any], Iterator[Exception]]

_OF_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_OF_TEXTS = ("pattern", "minLength", "maxLength")
_OF_LISTS = frozenset({"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems", "$ref"})
_COMBINATORS = ("not", "anyOf", "allOf", "oneOf", "if", "then", "else")


def matches(schema: Mapping[str, Any], value: object) -> bool:
    from referencing import Registry

    dialect = _extended(dialect_of(schema))
    return _fits(dialect(schema, registry=Registry()), schema, value)


def _fits(validator: Any, schema: Any, value: object) -> bool:
    """A test of one address is a test of each address in a list."""
    values = value if isinstance(value, list) and not _speaks_of_lists(schema) else [value]
    return any(next(validator.descend(each, _without_dialect(schema)), None) is None for each in values)


def _without_dialect(schema: Any) -> Any:
    """jsonschema would go back to the standard's own keywords."""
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
