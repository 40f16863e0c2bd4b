"""A user's JSON Schema. Nothing is ever fetched for it."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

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
    """Why the schema cannot be used."""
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
    """At any depth of a valid schema."""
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
    """The place and the rule, but never the value, which may be a secret."""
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
