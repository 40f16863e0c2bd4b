"""The JSON Schemas that ship with the package."""

import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator


def first_problem(name: str, document: Any) -> str | None:
    """Say where ``document`` breaks the named schema and how, or return None."""
    from jsonschema.exceptions import best_match

    error = best_match(validator_of(name).iter_errors(document))
    if error is None:
        return None
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.absolute_path)
    return f"{place.lstrip('.')}: {_explain(error)}" if place else _explain(error)


def _explain(error: "ValidationError") -> str:
    """jsonschema's own messages quote the rejected value, which may be a secret."""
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
