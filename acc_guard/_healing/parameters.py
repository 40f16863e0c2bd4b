"""Checks a call's arguments against the tool's JSON Schema, and changes them by a fix or a lossless repair."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeGuard

from acc_guard._cached import cached_property
from acc_guard._failures.redact import printable, redact
from acc_guard._records.fix import Change

if TYPE_CHECKING:
    from jsonschema import ValidationError


Arguments = Mapping[str, Any]

_ANY = "any"
_MAX_ERRORS = 200
_MAX_PROBLEMS = 8
_MAX_NAME = 200
_MAX_DEPTH = 6
_PLAIN = (str, int, float, bool)


class Parameters:
    """Holds what a tool accepts, as a JSON Schema."""

    def __init__(
        self, schema: Mapping[str, Any], *, defaults: Arguments | None = None, bound: Arguments | None = None
    ) -> None:
        self.schema = schema
        self.bound = {name: value for name, value in (bound or {}).items() if type(value) in _PLAIN}
        """The plain values that the program has fixed with ``functools.partial``."""
        self.properties: Mapping[str, Any] = {
            name: spec if isinstance(spec, Mapping) else {} for name, spec in (schema.get("properties") or {}).items()
        }
        self.required = frozenset(schema.get("required") or ())
        self.defaults = defaults or _defaults_in(self.properties)
        self._takes_others = bool(
            schema.get("additionalProperties", not self.properties and "properties" not in schema)
        ) or any(key in schema for key in ("patternProperties", "allOf", "anyOf", "oneOf", "$ref"))

    @cached_property
    def shape(self) -> dict[str, str]:
        """Return the names and coarse types, which are equal for a Python signature and a host's schema of it."""
        return {name: _type_of(spec, self.schema) for name, spec in self.properties.items()}

    def changed_since(self, shape: Mapping[str, str] | None) -> bool:
        if shape is None:
            return False
        if shape.keys() != self.shape.keys():
            return True
        return any(_ANY not in (old, self.shape[name]) and old != self.shape[name] for name, old in shape.items())

    def unknown(self, arguments: Arguments) -> list[str]:
        return [] if self._takes_others else [name for name in arguments if name not in self.properties]

    def unknown_inside(self, arguments: Arguments) -> list[str]:
        """Return the unknown fields, such as `event.tag`, of object arguments that leave a known field unset."""
        found = []
        for name, value in arguments.items():
            model = self._object_schema(self.properties.get(name, {})) if type(value) is dict else None
            if model and not model.get("additionalProperties") and model["properties"].keys() - value.keys():
                found += [f"{name}.{field}" for field in value if field not in model["properties"]]
        return found

    def _object_schema(self, spec: Mapping[str, Any]) -> Mapping[str, Any] | None:
        options = _options(spec, self.schema)
        return options[0] if len(options) == 1 and options[0].get("properties") else None

    def _describe(self, name: str) -> str:
        model = self._object_schema(self.properties[name])
        kind = f"object of {', '.join(map(quote, list(model['properties'])[:20]))}" if model else self.shape[name]
        notes = [note for note in (kind, name in self.required and "required") if note and note != _ANY]
        return f"{quote(name)} ({', '.join(notes)})" if notes else quote(name)

    def without_defaults(self, arguments: Arguments) -> Arguments:
        """Return the arguments that differ from their defaults. Some hosts fill defaults in, and some do not."""
        return self._with(arguments, self.properties, self.defaults, _MAX_DEPTH, fill=False)

    def with_defaults(self, arguments: Arguments) -> Arguments:
        """Return the arguments with each plain default filled in, those of an object's fields included."""
        return self._with(self.without_defaults(arguments), self.properties, self.defaults, _MAX_DEPTH, fill=True)

    def _with(self, given: Arguments, specs: Arguments, defaults: Arguments, depth: int, *, fill: bool) -> Arguments:
        filled = {name: value for name, value in defaults.items() if type(value) in _PLAIN} if fill else {}
        return filled | {
            name: self._inside(value, specs.get(name), depth, fill=fill) if type(value) in (dict, list) else value
            for name, value in given.items()
            if fill or name not in defaults or not same_value(value, defaults[name])
        }

    def _inside(self, value: Any, spec: object, depth: int, *, fill: bool) -> Any:
        """Drop the defaults from the fields of an object, or of each object in a list. With ``fill``, add them."""
        if not depth or not isinstance(spec, Mapping):
            return value
        if type(value) is list:
            options = (option for option in (spec, *spec.get("anyOf", ())) if isinstance(option, Mapping))
            items = next((option["items"] for option in options if "items" in option), None)
            return [self._inside(item, items, depth - 1, fill=fill) for item in value] if items else value
        if type(value) is not dict or not (model := self._object_schema(spec)):
            return value
        return self._with(value, model["properties"], _defaults_in(model["properties"]), depth - 1, fill=fill)

    def accepts(self, arguments: Arguments) -> bool:
        return not self.problems(arguments)

    def fits(self, value: object, schema: object) -> bool:
        """Return whether a value satisfies a part of this schema."""
        return not self._errors(self._validator.evolve(schema=schema), value)

    def value_errors(self, arguments: Arguments) -> "list[ValidationError]":
        errors = self._errors(self._validator, dict(arguments))
        return [inner for error in errors if error.absolute_path for inner in _within_optional(error)]

    def problems(self, arguments: Arguments) -> list[str]:
        """Return what is wrong with a call, without its values, so that it is safe to show and has one signature."""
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


def _defaults_in(properties: Mapping[str, object]) -> Arguments:
    return {
        name: spec["default"] for name, spec in properties.items() if isinstance(spec, Mapping) and "default" in spec
    }


def parameters_in(schema: object) -> Parameters | None:
    """Return the parameters that a schema describes, or None if it is no usable schema."""
    try:
        parameters = Parameters(schema) if isinstance(schema, Mapping) and schema else None
        return parameters if parameters is not None and parameters.shape is not None else None
    except (AttributeError, TypeError):
        return None


@lru_cache(maxsize=1000)
def safe_name(name: str) -> str:
    """Return a tool's name without secrets or control characters, since a model may have made it up."""
    return printable(redact(name, limit=_MAX_NAME)) or "(unknown)"


def same_value(one: object, other: object) -> bool:
    """Return whether two values are equal. It does not take 1 for True, and never raises."""
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:  # noqa: BLE001
        return False


def quote(name: object) -> str:
    """Return a name in backticks, shortened and escaped, since a model may have made it up."""
    return "`" + printable(str(name)[:60]).replace("`", "'") + "`"


def _options(spec: object, root: Mapping[str, Any], depth: int = _MAX_DEPTH) -> list[Mapping[str, Any]]:
    """Return the schemas that a value may fit, behind unions and references. That of null is left out."""
    if not depth or not isinstance(spec, Mapping):
        return [{}]
    if "anyOf" in spec:
        return [each for option in spec["anyOf"] for each in _options(option, root, depth - 1)]
    if defined := root.get("$defs", {}).get(str(spec.get("$ref")).removeprefix("#/$defs/")):
        return _options(defined, root, depth - 1)
    return [] if spec.get("type") == "null" else [spec]


def _type_of(spec: Mapping[str, Any], root: Mapping[str, Any], depth: int = _MAX_DEPTH) -> str:
    listed = [option.get("type", _ANY) for option in _options(spec, root, depth)]
    kinds = {kind for entry in listed for kind in (entry if isinstance(entry, list) else [entry])} - {"null"}
    return _ANY if _ANY in kinds or not kinds else " or ".join(sorted(kinds))


def _within_optional(error: "ValidationError") -> "list[ValidationError]":
    """Return the errors of an optional value's one branch that is not null, which say more than the outer error."""
    inner = [item for item in error.context or () if item.validator_value != "null"]
    if error.validator != "anyOf" or len({item.relative_schema_path[0] for item in inner}) != 1:
        return [error]
    return [deepest for item in inner for deepest in _within_optional(item)]


def _explain(error: "ValidationError") -> str:
    """Say what is wrong with a value. These words make a signature, so they are a stored format."""
    place = quote(".".join(part for part in error.absolute_path if isinstance(part, str)))
    schema = error.schema if isinstance(error.schema, Mapping) else {}
    rule = error.validator_value
    if error.validator in ("type", "anyOf") and (kind := _type_of(schema, {}, depth=2)) != _ANY:
        return f"{place} must be {kind}"
    if error.validator == "required" and isinstance(rule, list) and isinstance(error.instance, Mapping):
        return f"{place} lacks {', '.join(quote(name) for name in rule if name not in error.instance)}"
    shown = printable(json.dumps(rule, ensure_ascii=False, default=str)[:200])
    return (
        f"{place} must be one of {shown}" if error.validator == "enum" else f"{place} breaks {error.validator}: {shown}"
    )


# Changing a call's arguments: by a fix, or by a repair that loses nothing.
# A repair never closes brackets, invents a value, changes a number or picks a merely similar name.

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
ENVELOPES = ("input", "arguments", "args", "parameters")
_PYTHON_WORD = re.compile(r"""(?s)'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\b(?:True|False|None)\b""")
# In `C:\new\temp`, what reads as a newline and a tab may be meant as written.
_PYTHON_ESCAPE = re.compile(r"""\\[\\'"]""")
_PATH_IN_JSON = re.compile(r'"(?:[A-Za-z]:|\.\.?)\\[bfnrt]')


def apply(changes: Sequence[Change], arguments: Arguments) -> Arguments | None:
    """Return the changed arguments, or None when the changes do not concern this call."""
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
    """Return the one valid call that says the same thing, which may be this one, or None."""
    inner = unwrapped(arguments, parameters)
    result = _with_respelled_names(arguments if inner is None else inner, parameters)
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


def is_wrapped(arguments: Arguments, parameters: Parameters) -> bool:
    """Return whether the call's one argument is an envelope and no parameter of the tool. Its text may be cut off."""
    if len(arguments) != 1 or (name := next(iter(arguments))) not in ENVELOPES or not parameters.unknown(arguments):
        return False
    value = arguments[name]
    is_object = value.lstrip().startswith("{") if isinstance(value, str) else type(value) is dict
    return is_object and name not in map(fold, parameters.properties)


def unwrapped(arguments: Arguments, parameters: Parameters) -> Arguments | None:
    """Return what is inside the call's envelope, or None if it has none that can be read."""
    if not is_wrapped(arguments, parameters):
        return None
    [value] = arguments.values()
    inner = parsed(value) if isinstance(value, str) else value
    return inner if type(inner) is dict and all(isinstance(key, str) for key in inner) else None


def may_stand_for_a_parameter(unknown: Sequence[str], arguments: Arguments, parameters: Parameters) -> bool:
    if is_wrapped(arguments, parameters):
        return True
    known = {name: value for name, value in arguments.items() if name in parameters.properties}
    return any(
        fold(wrong) == fold(name) or repair({**known, name: arguments[wrong]}, parameters) is not None
        for wrong in unknown[:10]
        for name in parameters.properties.keys() - arguments.keys()
    )


def conversions(value: object) -> Iterator[Any]:
    """Yield the same value in other JSON types."""
    if isinstance(value, str):
        if (read := parsed(value)) is not None:
            # The schema takes 5.0 for an integer, and Python does not.
            yield int(read) if _is_whole(read) else read
            if _is_whole(read) or (type(read) is int and float(read) == read):
                yield float(read)
        # "a, b" may mean two items, "null" may mean none, and '["a' is a list that was cut off.
        if not re.search(r"[,;\n]|^\s*(\[|\{|(null|None)?$)", value):
            yield [value]
    elif type(value) in (int, float):
        # How a fraction was written is lost: 3.10 has become 3.1, which is another version.
        if type(value) is int:
            yield str(value)
        yield [value]
        if _is_whole(value):
            yield int(value)
    elif type(value) is dict:
        yield [value]


def _is_whole(value: object) -> TypeGuard[float]:
    return type(value) is float and value.is_integer() and abs(value) <= _MAX_EXACT


def fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def in_python_notation(text: object) -> bool:
    """Return whether a value is the text of a list or an object that Python can read and JSON cannot."""
    if not isinstance(text, str) or not text[:20].lstrip().startswith(("[", "{")):
        return False
    return _from_json(text) is None and _from_python(text) is not None


def _from_json(text: str) -> Any:
    try:
        return json.loads(text) if len(text) <= _MAX_JSON_TEXT else None
    except (ValueError, RecursionError):
        return None


def _from_python(text: str) -> Any:
    """Read it word by word as JSON. Python itself would join `'a' 'b'`, where a comma may be missing."""

    def as_json(word: re.Match[str]) -> str:
        if "\\" in _PYTHON_ESCAPE.sub("", word[0]):
            raise ValueError("the backslash may be part of a path")
        return json.dumps(ast.literal_eval(word[0]))

    if len(text) > _MAX_JSON_TEXT or not text.lstrip().startswith(("[", "{")):
        return None
    try:
        return _from_json(_PYTHON_WORD.sub(as_json, text))
    except (ValueError, SyntaxError):
        return None


def parsed(text: str) -> Any:
    """Return the value other than text that a text spells, in JSON or in Python's notation, or None."""
    word = text.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    if _PATH_IN_JSON.search(text):
        return None
    if (value := _from_json(text)) is None:
        value = _from_python(text)
    if isinstance(value, float) and not _is_exact(value, word):
        return None
    return None if isinstance(value, str) or (isinstance(value, int) and value.bit_length() > 1000) else value


def _is_exact(number: float, text: str) -> bool:
    try:
        return Decimal(text).is_finite() and Decimal(text) == Decimal(repr(number))
    except ArithmeticError:
        return False


def _respells(one: str, other: str) -> bool:
    """Return whether two texts differ only in spelling. A dash beside a digit counts: -5 is not 5, nor 1-10 11-0."""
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
    if not fitting and isinstance(value, str) and isinstance(read := parsed(value), list | dict):
        # JSON text whose items need a repair of their own gets it in the next round.
        return read
    # 5 and 5.0 are one answer, not two.
    return fitting[0] if fitting and all(other == fitting[0] for other in fitting) else None


def _choices(schema: object, root: Mapping[str, Any]) -> list[str]:
    named = (each for option in _options(schema, root) for each in (*option.get("enum", ()), option.get("const")))
    return [choice for choice in named if isinstance(choice, str)]


def _replaced(container: Any, path: Sequence[Any], value: object) -> Any:
    """Return a copy with one place changed, since the caller's own objects are never edited."""
    if not path:
        return value
    copy = dict(container) if isinstance(container, Mapping) else list(container)
    copy[path[0]] = _replaced(container[path[0]], path[1:], value)
    return copy
