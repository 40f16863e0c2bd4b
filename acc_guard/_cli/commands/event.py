"""``acc-guard event``."""

from __future__ import annotations

import json
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._failures.secret_names import is_secret_name
from acc_guard._records.codec import OWNER, to_json
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_MAX_NAME = 200
_MAX_VALUE = 16_000
_MAX_FIELDS = 100
_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,15})(?:\.[0-9]{1,20})?")
_EXACT_INTEGERS = 2**53
"""jq and JavaScript round a larger one."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="what happened, such as analysis")
    parser.add_argument("fields", metavar="KEY=VALUE", nargs="*", default=[], help="the event's fields")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._workspace import logs

    given = _pairs(arguments.fields, logs.RESERVED)
    if "=" in arguments.name:
        raise InputError("the event's name comes before its fields; see `acc-guard event --help`")
    name = _name(arguments.name, "the event's name", given)
    data = {key: _value(key, given) for key in given}
    event = context.repository.episodes.add_event(name, data, agent=context.places.agent)
    try:
        written = logs.append_new(context.places.workspace, context.repository.within(OWNER), context.agent)
    except OSError as error:
        later = "the event is stored, and the next `acc-guard sync` appends it"
        raise InputError(f"{error.filename}: {error.strerror}; {later}") from None
    return {"id": event.id, "at": to_json(event.at), "event": name, "data": data, "path": str(written.path)}


def show(screen: Screen, result: Json) -> None:
    screen.say(f"Appended {result['event']} to {result['path']}.")


def _pairs(words: Sequence[str], reserved: Sequence[str]) -> dict[str, str]:
    """A field is named by its place, since a word without its key may be a secret."""
    if len(words) > _MAX_FIELDS:
        raise InputError(f"an event has at most {_MAX_FIELDS} fields")
    pairs: dict[str, str] = {}
    for place, word in enumerate(words, 1):
        key, equals, value = word.partition("=")
        if not equals:
            raise InputError(f"field {place}: must be KEY=VALUE; put quotes around a value that has spaces")
        key = _name(key, f"field {place}: the key", {})
        if key in reserved:
            raise InputError(f"field {place}: acc-guard sets `{key}` itself; choose another key")
        if key in pairs:
            raise InputError(f"field {place}: `{key}` is given twice")
        if len(value) > _MAX_VALUE:
            raise InputError(f"field {place}: `{key}` is longer than {_MAX_VALUE:,} characters")
        pairs[key] = value
    return pairs


def _name(text: str, what: str, given: dict[str, str]) -> str:
    if len(text) > _MAX_NAME or not (name := printable(redact(text, arguments=given))):
        raise InputError(f"{what} must have 1 to {_MAX_NAME} characters")
    return name


def _value(key: str, given: dict[str, str]) -> object:
    text = REDACTED if given[key] and is_secret_name(key) else redact(given[key], arguments=given)
    if _SCALAR.fullmatch(text) and json.dumps(value := json.loads(text)) == text and abs(value) < _EXACT_INTEGERS:
        return value
    return text
