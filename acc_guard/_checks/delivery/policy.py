"""Loads the policy that a delivery must meet, from a dict, a file or a preset's name, and checks how it is sent."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from enum import Enum
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

from acc_guard._checks.delivery.artifact import Unfit, find_file, opened
from acc_guard._config import files
from acc_guard._records.errors import ConfigError
from acc_guard._records.verdict import Finding, error, warning
from acc_guard._schemas import fault_of, first_problem
from acc_guard._text import decode

PRESETS: Mapping[str, Mapping[str, Any]] = {
    "daily-report": {"fresh": "today", "min_sections": 5, "min_width": 3600, "forbid_methods": ["direct_img"]},
}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True, kw_only=True)
class Policy:
    fresh: Literal["today"] | timedelta | None = "today"
    timezone: tzinfo | None = None
    """None stands for the machine's zone."""
    min_bytes: int = 1
    max_bytes: int = 500_000_000
    sections: tuple[str, ...] = ()
    min_sections: int = 0
    schema: Mapping[str, Any] | None = None
    allow_placeholders: bool = False
    allow_secrets: bool = False
    min_width: int = 0
    methods: tuple[str, ...] = ()
    forbid_methods: tuple[str, ...] = ()

    @property
    def wants_sections(self) -> bool:
        return bool(self.sections or self.min_sections)

    @property
    def needs_text(self) -> bool:
        """Whether an artifact whose text cannot be read must fail."""
        is_searched = not (self.allow_placeholders and self.allow_secrets)
        return is_searched or self.wants_sections or self.schema is not None or self.min_width > 0

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.timezone).date()


def load_policy(given: object, workspace: Path) -> Policy:
    """Return the policy that was given. Raises ConfigError, naming the key, for one that cannot be used."""
    if given is None or isinstance(given, Policy):
        return given or Policy()
    if isinstance(given, str) and given in PRESETS:
        given = {"preset": given}
    source = "delivery policy"
    try:
        if isinstance(given, Mapping):
            return _build_policy(_with_json_values(given), workspace, Path())
        if not isinstance(given, str | os.PathLike):
            raise ValueError(f"must be a dict, a file or a preset's name, not {type(given).__name__}")
        source, path = f"{source} {given}", find_file(given, workspace)
        if not os.path.lexists(path):
            raise ValueError(f"no such file or preset; the presets are {', '.join(PRESETS)}")
        return _build_policy(_read(path), workspace, path.parent)
    except RecursionError:
        raise ConfigError(f"{source}: nested too deeply") from None
    except ValueError as error:
        raise ConfigError(f"{source}: {error}") from None


def read_policy(name: str, workspace: Path) -> dict[str, Any]:
    """Return a preset or a file as a dict that needs no other file. Raises ConfigError as ``load_policy`` does."""
    policy = load_policy(name, workspace)
    try:
        given = {"preset": name} if name in PRESETS else dict(_read(find_file(name, workspace)))
    except (ValueError, TypeError) as error:  # It has changed since the line above.
        raise ConfigError(f"delivery policy {name}: {error}") from None
    return {**given, "schema": policy.schema} if "schema" in given else given


def _with_json_values(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values as a file would spell them, without Python's own types."""

    def plain(value: object) -> object:
        match value:
            case timedelta():
                return value.total_seconds()
            case tuple() | set() | frozenset():
                return list(value)
            case os.PathLike() | ZoneInfo():
                return str(value)
        return value

    return {key: plain(value) for key, value in given.items()}


def _read(path: Path) -> Any:
    try:
        with opened(path) as file:
            text = decode(file.whole(files.MAX_BYTES))
    except Unfit as unfit:
        raise ValueError(unfit.problem) from None
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    return json.loads(text) if is_json else files.parse_toml(text)


def _build_policy(given: Any, workspace: Path, folder: Path) -> Policy:
    if problem := first_problem("delivery-policy", given):
        raise ValueError(problem)
    values = {**PRESETS.get(given.get("preset"), {}), **given}
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}
    readers: dict[str, Callable[[Any], object]] = {
        "fresh": _freshness,
        "timezone": _zone,
        "schema": lambda schema: _schema(schema, workspace, folder),
        **dict.fromkeys(("min_bytes", "max_bytes", "min_sections", "min_width"), int),
    }
    for key in readers.keys() & values.keys():
        try:
            values[key] = readers[key](values[key])
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{key}: {error}") from None
    return Policy(**{key: value for key, value in values.items() if key not in ("preset", "$schema")})


def _freshness(given: Any) -> Literal["today"] | timedelta | None:
    if given is None or given is False:
        return None
    if given is True or given == "today":
        return "today"
    age = timedelta(**{_UNITS[given[-1]]: float(given[:-1])}) if isinstance(given, str) else timedelta(seconds=given)
    if not timedelta() < age <= timedelta(days=36500):
        raise ValueError("an age must be above zero, and at most 100 years")
    return age


def _zone(name: Any) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not known here; use a name such as Asia/Shanghai") from None


def _schema(given: Any, workspace: Path, folder: Path) -> Any:
    try:
        schema = _read(find_file(folder / given, workspace)) if isinstance(given, str) else given
    except ValueError as error:
        raise ValueError(f"{given}: {error}") from None
    if fault := fault_of(schema):
        raise ValueError(fault)
    return schema


# A policy may allow or forbid the methods by which a step sends.

_INSTEAD = {"direct_img": "Upload it and send a link; a chat shrinks an image that is attached."}
_HTTP_VERBS = ("get", "post", "put", "patch")


def methods_of(declared: object, argument: object = None) -> list[object]:
    """Return every method that a send names. Beside a declared one, an argument such as "POST" is something else."""
    named = _listed(declared)
    return named + [each for each in _listed(argument) if not named or _method_name(each) not in _HTTP_VERBS]


def _listed(method: object) -> list[object]:
    given = method if isinstance(method, list | tuple | set | frozenset) else [method]
    return [each for each in given if each is not None and _method_name(each)]


def check_image_method(methods: list[object], policy: Policy) -> Iterator[Finding]:
    """Warn of an image that is sent by no named method, where the policy forbids some."""
    if policy.forbid_methods and not (methods or policy.methods):
        forbidden = " or ".join(policy.forbid_methods)
        message = f"The policy forbids sending by {forbidden}, and this send of an image names no method."
        yield warning(
            "method_unknown", message, f"Make sure that it does not go by {forbidden}; say how with `method`."
        )


def check_method(methods: list[object], policy: Policy) -> Iterator[Finding]:
    allowed = f"Send it by {' or '.join(policy.methods)}." if policy.methods else "Send it another way."
    if policy.methods and not methods:
        message = "The policy allows only some methods, and this send names none."
        yield error("method_unknown", message, f"{allowed} Say which with `method`.")
    names = (each.name if isinstance(each, Enum) and not isinstance(each.value, str) else each for each in methods)
    for name in dict.fromkeys(map(_method_name, names)):
        if name in map(_method_name, policy.forbid_methods):
            yield error("method_forbidden", f"The policy forbids sending by {name}.", _INSTEAD.get(name, allowed))
        elif policy.methods and name not in map(_method_name, policy.methods):
            yield error("method_not_allowed", f"The policy does not allow sending by {name}.", allowed)


def _method_name(method: object) -> str:
    return re.sub(r"[\s-]+", "_", str(method.value if isinstance(method, Enum) else method).strip().casefold())
