"""What a tool accepts, as a JSON Schema, and what is wrong with a call."""

import json
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from acc_guard._cached import cached_property
from acc_guard._failures.redact import printable, redact

if TYPE_CHECKING:
    from jsonschema import ValidationError

Arguments = Mapping[str, Any]

ANY = "any"
_MAX_ERRORS = 200
_MAX_PROBLEMS = 8
_MAX_NAME = 200
_MAX_DEPTH = 6
_PLAIN = (str, int, float, bool)


class Parameters:
    def __init__(self, schema: Mapping[str, Any], *, defaults: Arguments | None = None) -> None:
        self.schema = schema
        self.properties: Mapping[str, Any] = {
            name: spec if isinstance(spec, Mapping) else {} for name, spec in (schema.get("properties") or {}).items()
        }
        self.required = frozenset(schema.get("required") or ())
        self.defaults = defaults or {
            name: spec["default"] for name, spec in self.properties.items() if "default" in spec
        }
        self._takes_others = bool(
            schema.get("additionalProperties", not self.properties and "properties" not in schema)
        ) or any(key in schema for key in ("patternProperties", "allOf", "anyOf", "oneOf", "$ref"))

    @cached_property
    def shape(self) -> dict[str, str]:
        """Names and coarse types, equal whether they come from a Python signature or a host's schema."""
        return {name: _type_of(spec) for name, spec in self.properties.items()}

    def changed_since(self, shape: Mapping[str, str] | None) -> bool:
        if shape is None:
            return False
        if shape.keys() != self.shape.keys():
            return True
        return any(ANY not in (old, self.shape[name]) and old != self.shape[name] for name, old in shape.items())

    def unknown(self, arguments: Arguments) -> list[str]:
        return [] if self._takes_others else [name for name in arguments if name not in self.properties]

    def unknown_inside(self, arguments: Arguments) -> list[str]:
        """Unknown fields of an object argument that leaves some of its own unset, as `event.tag`."""
        found = []
        for name, value in arguments.items():
            model = self._object_schema(self.properties.get(name, {})) if type(value) is dict else None
            if model and not model.get("additionalProperties") and model["properties"].keys() - value.keys():
                found += [f"{name}.{field}" for field in value if field not in model["properties"]]
        return found

    def _object_schema(self, spec: Mapping[str, Any]) -> Mapping[str, Any] | None:
        options = [option for option in spec.get("anyOf", [spec]) if option != {"type": "null"}]
        if len(options) != 1 or not isinstance(only := options[0], Mapping):
            return None
        found = self.schema.get("$defs", {}).get(str(only.get("$ref")).removeprefix("#/$defs/"), only)
        return found if isinstance(found, Mapping) and found.get("properties") else None

    def _describe(self, name: str) -> str:
        model = self._object_schema(self.properties[name])
        kind = f"object of {', '.join(map(quote, list(model['properties'])[:20]))}" if model else self.shape[name]
        return f"{quote(name)} ({kind}{', required' if name in self.required else ''})"

    def without_defaults(self, arguments: Arguments) -> Arguments:
        """Some hosts fill defaults in and some do not; the call is the same."""
        return {
            name: self._bare(value, self.properties.get(name), _MAX_DEPTH) if type(value) in (dict, list) else value
            for name, value in arguments.items()
            if name not in self.defaults or not same_value(value, self.defaults[name])
        }

    def with_defaults(self, arguments: Arguments) -> Arguments:
        """Return the arguments with each plain default filled in, those of an object's fields included."""
        given = self.without_defaults(arguments)
        inner = {
            name: self._bare(value, self.properties.get(name), _MAX_DEPTH, fill=True) for name, value in given.items()
        }
        return {**{name: value for name, value in self.defaults.items() if type(value) in _PLAIN}, **inner}

    def _bare(self, value: Any, spec: object, depth: int, *, fill: bool = False) -> Any:
        """The same for the fields of an object, or of each object in a list."""
        if not depth or not isinstance(spec, Mapping):
            return value
        if type(value) is list:
            options = (option for option in (spec, *spec.get("anyOf", ())) if isinstance(option, Mapping))
            items = next((option["items"] for option in options if "items" in option), None)
            return (
                [self._bare(item, items, depth - 1, fill=fill) for item in value]
                if isinstance(items, Mapping)
                else value
            )
        if type(value) is not dict or not (model := self._object_schema(spec)):
            return value
        fields = {name: field for name, field in model["properties"].items() if isinstance(field, Mapping)}
        if fill:
            defaults = {
                name: field["default"] for name, field in fields.items() if type(field.get("default")) in _PLAIN
            }
            return defaults | {
                name: self._bare(item, fields.get(name), depth - 1, fill=True) for name, item in value.items()
            }
        return {
            name: self._bare(item, fields.get(name), depth - 1)
            for name, item in value.items()
            if not ("default" in fields.get(name, ()) and same_value(item, fields[name]["default"]))
        }

    def accepts(self, arguments: Arguments) -> bool:
        return not self.problems(arguments)

    def fits(self, value: object, schema: object) -> bool:
        """Whether a value satisfies a part of this schema."""
        return not self._errors(self._validator.evolve(schema=schema), value)

    def value_errors(self, arguments: Arguments) -> "list[ValidationError]":
        errors = self._errors(self._validator, dict(arguments))
        return [inner for error in errors if error.absolute_path for inner in _within_optional(error)]

    def problems(self, arguments: Arguments) -> list[str]:
        """Sentences without argument values, so that they are safe to show and make a stable signature."""
        found = [f"missing required argument {quote(name)}" for name in sorted(self.required - arguments.keys())]
        found += [f"unknown argument {quote(name)}" for name in sorted(self.unknown(arguments))]
        found += sorted({_explain(error) for error in self.value_errors(arguments)})
        return found[:_MAX_PROBLEMS]

    def __str__(self) -> str:
        return ", ".join(map(self._describe, list(self.properties)[:40])) or "no arguments"

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator
        from jsonschema.validators import extend, validator_for
        from referencing import Registry

        base = validator_for(self.schema, default=Draft202012Validator)
        # Python callers pass tuples where a model passes lists.
        checker = base.TYPE_CHECKER.redefine("array", lambda _, value: isinstance(value, list | tuple))
        # With an empty registry a remote $ref fails instead of being fetched.
        return extend(base, type_checker=checker)(self.schema, registry=Registry())  # type: ignore[no-untyped-call]

    @staticmethod
    def _errors(validator: Any, value: object) -> "list[ValidationError]":
        try:
            return list(islice(validator.iter_errors(value), _MAX_ERRORS))
        except Exception:  # noqa: BLE001  # A tool's schema may be broken, and a value's repr may raise.
            return []


def parameters_in(schema: object) -> Parameters | None:
    """None for what is no usable schema."""
    try:
        parameters = Parameters(schema) if isinstance(schema, Mapping) and schema else None
        return parameters if parameters is not None and parameters.shape is not None else None
    except (AttributeError, TypeError):
        return None


@lru_cache(maxsize=1000)
def safe_name(name: str) -> str:
    """A tool's name that a model may have made up."""
    return printable(redact(name, limit=_MAX_NAME)) or "(unknown)"


def same_value(one: object, other: object) -> bool:
    """Equality that does not take 1 for True, and survives values that cannot be compared."""
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:  # noqa: BLE001
        return False


def quote(name: object) -> str:
    """A name that a model may have made up, as short inert text."""
    return "`" + printable(str(name)[:60]).replace("`", "'") + "`"


def _type_of(spec: Mapping[str, Any]) -> str:
    options = spec.get("anyOf", [spec])
    listed = [option.get("type", ANY) if isinstance(option, Mapping) else ANY for option in options]
    kinds = {kind for entry in listed for kind in (entry if isinstance(entry, list) else [entry])} - {"null"}
    return ANY if ANY in kinds or not kinds else " or ".join(sorted(kinds))


def _within_optional(error: "ValidationError") -> "list[ValidationError]":
    """For an optional value, the errors of the one branch that is not null say more."""
    inner = [item for item in error.context or () if item.validator_value != "null"]
    if error.validator != "anyOf" or len({item.relative_schema_path[0] for item in inner}) != 1:
        return [error]
    return [deepest for item in inner for deepest in _within_optional(item)]


def _explain(error: "ValidationError") -> str:
    place = quote(".".join(part for part in error.absolute_path if isinstance(part, str)))
    schema = error.schema if isinstance(error.schema, Mapping) else {}
    rule = error.validator_value
    if error.validator in ("type", "anyOf") and _type_of(schema) != ANY:
        return f"{place} must be {_type_of(schema)}"
    if error.validator == "required" and isinstance(rule, list) and isinstance(error.instance, Mapping):
        return f"{place} lacks {', '.join(quote(name) for name in rule if name not in error.instance)}"
    shown = printable(json.dumps(rule, ensure_ascii=False, default=str)[:200])
    return (
        f"{place} must be one of {shown}" if error.validator == "enum" else f"{place} breaks {error.validator}: {shown}"
    )
