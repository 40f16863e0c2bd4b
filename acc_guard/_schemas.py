"""Validates against JSON Schemas: those that ship with the package, and a user's own.

Nothing is ever fetched, and no message quotes a rejected value, which may be a secret. jsonschema is imported only when
it is needed.
"""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator


MAX_DEPTH = 40
"""jsonschema takes up to a dozen stack frames for each level."""
_MAX_VIOLATIONS = 10
_NOT_VALIDATORS = (
    "title",
    "description",
    "default",
    "examples",
    "definitions",
    "then",
    "else",
    "minContains",
    "maxContains",
)


def fault_of(schema: Any) -> str | None:
    """Return why a user's schema cannot be used, or None if it can."""
    from jsonschema import SchemaError
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        return "must be a JSON Schema object"
    if _is_too_deep(schema):
        return f"nested more than {MAX_DEPTH} levels deep"
    try:
        dialect_of(schema).check_schema(schema)
    except SchemaError as error:
        return f"not a valid JSON Schema at {error.json_path}: {error.message}"
    resource = Resource.from_contents(schema, default_specification=DRAFT202012)
    for reference in _dangling(resource, Registry().resolver_with_root(resource)):
        return f"$ref {reference} is not within the schema, and nothing is fetched; copy it into $defs"
    return None


def unknown_keyword(schema: Mapping[str, Any]) -> str | None:
    """Return a keyword that JSON Schema does not know, at any depth of a valid schema."""
    from referencing import Resource
    from referencing.jsonschema import DRAFT202012

    known, parts = {*dialect_of(schema).VALIDATORS, *_NOT_VALIDATORS}, [Resource.from_contents(schema, DRAFT202012)]
    for part in parts:
        words = part.contents if isinstance(part.contents, Mapping) else ()
        if found := next((word for word in words if word not in known and not word.startswith("$")), None):
            return str(found)
        parts.extend(part.subresources())
    return None


def violations(schema: Mapping[str, Any], value: object) -> Iterator[str]:
    """Yield the place and the rule of each violation, but never the value."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        for error in islice(dialect_of(schema)(schema, registry=Registry()).iter_errors(value), _MAX_VIOLATIONS):
            names_keys_only = error.validator in ("required", "additionalProperties")
            rule = error.message if names_keys_only else f"breaks the rule {error.validator}: {error.validator_value}"
            yield f"{error.json_path}: {rule}"
    except Unresolvable as error:
        yield f"$ref {error.ref} is not within the schema, and nothing is fetched"


def dialect_of(schema: Mapping[str, Any]) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for(schema, default=Draft202012Validator)


def _is_too_deep(schema: Mapping[str, Any]) -> bool:
    level: list[Any] = [schema]
    for _ in range(MAX_DEPTH):
        items = (item for each in level for item in (each.values() if isinstance(each, Mapping) else each))
        # By identity, since a dict that was built in code may hold itself.
        level = list({id(item): item for item in items if isinstance(item, Mapping | list)}.values())
    return bool(level)


def _dangling(resource: Any, resolver: Any) -> Iterator[str]:
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and isinstance(reference := resource.contents.get("$ref"), str):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            yield reference
    for part in resource.subresources():
        yield from _dangling(part, resolver.in_subresource(part))


# The schemas that ship with the package are known by name.


def first_problem(name: str, document: Any) -> str | None:
    """Say where ``document`` breaks the named schema and how, or return None."""
    from jsonschema.exceptions import best_match

    error = best_match(validator_of(name).iter_errors(document))
    if error is None:
        return None
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.absolute_path)
    return f"{place.lstrip('.')}: {_explain(error)}" if place else _explain(error)


def _explain(error: "ValidationError") -> str:
    """Say what is wrong in our own words, because jsonschema's messages quote the rejected value."""
    expected = error.validator_value
    schema = error.schema if isinstance(error.schema, dict) else {}
    match error.validator:
        case "additionalProperties" if isinstance(error.instance, dict):
            known = schema.get("properties", {})
            unknown = next(key for key in error.instance if key not in known)
            return f"unknown key {unknown!r}; choose from {', '.join(known)}"
        case "required":
            return error.message
        case "type":
            return f"must be of type {' or '.join(expected) if isinstance(expected, list) else expected}"
        case "enum" if isinstance(expected, list):
            return f"must be one of {', '.join(map(str, expected))}"
        case "minimum":
            return f"must be at least {expected}"
        case "maximum":
            return f"must be at most {expected}"
        case "minLength" | "minItems":
            return "must not be empty"
        case _:
            return str(schema.get("$comment", f"breaks the rule {error.validator}: {expected}"))


@cache
def validator_of(name: str) -> "Validator":
    from jsonschema import Draft202012Validator
    from referencing import Registry

    package = Path(__file__).parent
    # A wheel holds the folder inside the package; a checkout holds it beside it.
    folder = package / "schemas" if (package / "schemas").is_dir() else package.parent / "schemas"
    schema = json.loads((folder / f"{name}.schema.json").read_text(encoding="utf-8"))
    return Draft202012Validator(schema, registry=Registry())
