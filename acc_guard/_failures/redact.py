"""Removes secrets from text.

Known values go first: those of secret-named arguments and environment variables. Then ``secret_shapes``,
``prose_secrets`` and ``secret_names`` find what looks like a secret. In all of them every quantifier that can be
retried is bounded, and every pattern is ASCII, so that the work is linear and a token straight after a Chinese
character is still found.
"""

import base64
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from urllib.parse import quote, quote_plus, unquote

from acc_guard._failures import prose_secrets, secret_names, secret_shapes
from acc_guard._failures.secret_names import compiled, may_hold_name, names_secret
from acc_guard._failures.untrusted import (
    attribute,
    cached_for_short_texts,
    clean,
    clip,
    leaves,
    read_or_default,
    text_of,
    without_joiners,
)

REDACTED = "[REDACTED]"

_ROUNDS = 3
_MARGIN = 2000
# Most arguments are short words and ids. With no secret's name among them, no pattern can match.
_PLAIN = r"(?!.*(?:\d[\d ]{14}|Basic |(?i:net user)|unseal|[sr]k_|eyJ))(?:\w{1,15}+(?:[.,]?(?: |$))){0,40}+"


def printable(text: str) -> str:
    """Return the text as one line that is safe to print, to log and to encode."""
    return " ".join(clean(text).split())


def redact(text: str, *, arguments: Mapping[str, object] | None = None, limit: int = 16000) -> str:
    """Return the text without secrets or terminal escapes. Past ``limit`` characters, its middle is left out."""
    return _redact(secret_values(arguments), text, limit)


def redactor(arguments: Mapping[str, object] | None) -> Callable[[str], str]:
    """Return ``redact`` for several texts of one call, whose arguments are then searched only once."""
    return partial(_redact, secret_values(arguments))


def _redact(values: Sequence[str], text: str, limit: int = 16000) -> str:
    # Cleaning comes first, since a colour code in the middle of a token would hide it.
    # The margin keeps a name beside its value until both have been seen; the second cut then takes the margin away.
    text = _without_shapes(_without_values(clean(clip(text, limit + _MARGIN)), values))
    for _ in range(3):
        if len(text) <= limit:
            break
        # A cut can expose a new secret, whose replacement may be longer.
        text = _without_shapes(clip(text, limit))
    return clip(text, limit)


def _without_values(text: str, values: Sequence[str]) -> str:
    bare = without_joiners(text)
    if bare != text and any(without_joiners(value) in bare for value in values):
        text, values = bare, [*filter(None, map(without_joiners, values))]  # A joiner must not hide a known value.
    present = [
        re.escape(value) if len(value) >= 8 else rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
        for value in values
        if value in text
    ]
    return re.sub("|".join([re.escape(REDACTED), *present]), REDACTED, text) if present else text


@cached_for_short_texts()
def _without_shapes(text: str) -> str:
    if compiled(_PLAIN).fullmatch(text) and not may_hold_name(text):
        return text
    # A replacement can make the words before it read as a secret, and stored text must not change when it is imported.
    for _ in range(_ROUNDS):
        before, text = text, _without_shapes_once(text)
        if text == before:
            break
    return text


def _without_shapes_once(text: str) -> str:
    text = _without(text, secret_shapes.spans(text))
    if may_hold_name(text):
        # Sentences come ahead of pairs, which would take only the first group of "password: abcd efgh ijkl mnop".
        for spans in (prose_secrets.spans, prose_secrets.table_spans, secret_names.spans):
            text = _without(text, spans(text))
    return text


def _without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start < done:
            done = max(done, end)
        elif not text.startswith(REDACTED, start):
            parts += (text[done:start], REDACTED)
            done = end
    return "".join(parts) + text[done:]


# The values of secret-named arguments and environment variables are removed in every spelling.

_NOT_VALUES = frozenset(
    {"true", "false", "none", "null", "undefined", "basic", "bearer", "token", "oauth", "oauth2", "required", "default"}
    | {"password", "secret", "include", "enabled", "disabled", "invalid", "missing", "expired", "error"}
)
# Development setups use these as passwords and keys. They hide nothing, and are ordinary words in many messages.
_WELL_KNOWN_VALUES = frozenset(
    {"postgres", "mysql", "redis", "admin", "root", "guest", "user", "pass", "test", "testing", "example", "local"}
    | {"dummy", "fake", "empty", "unset", "unused", "ollama", "placeholder", "changeme", "auto", "optional"}
    | {"development", "production", "staging", "default", "disabled", "authorization", "x-api-key"}
)


def secret_variables(environment: Mapping[str, str]) -> set[str]:
    """Return the values of the secret-named variables, and the passwords in the URLs that any variable holds."""
    found = set()
    for name, value in environment.items():
        inside = compiled(r"://[^\s/:@]{0,100}:([^\s/]{1,500})@").findall(value) if "@" in value else []
        for secret in [*inside, *map(unquote, inside), *([value.strip()] if names_secret(name) else [])]:
            # GRAFANA_PASSWORD=grafana is as public as its name, and a shorter value is a switch or a count.
            is_public = secret.lower() in _WELL_KNOWN_VALUES or secret.upper() in name.upper().split("_")
            if len(secret) >= 4 and not is_public:
                found.add(secret)
    return found


class _Environment:
    """Caches the spellings of the secret variables, and works them out again only when a variable has changed."""

    def __init__(self) -> None:
        self._known: tuple[object, tuple[str, ...]] = (None, ())

    def spellings(self) -> tuple[str, ...]:
        # os.environ decodes each name and value on every read. The dict behind it is quick to compare.
        raw = getattr(os.environ, "_data", os.environ)
        seen, found = self._known
        if raw != seen:
            # Copied first, so that a variable which another thread sets meanwhile counts as a change.
            seen = dict(raw)
            found = _longest_first(text for value in secret_variables(os.environ.copy()) for text in _spellings(value))
            self._known = seen, found
        return found


_environment = _Environment()


def secret_values(arguments: object) -> tuple[str, ...]:
    """Return each spelling of the values of secret-named arguments and environment variables, longest first."""
    known: tuple[str, ...] = read_or_default(_environment.spellings, ())
    if arguments is None:
        return known
    values = set()
    for names, value in leaves(arguments):
        reveal = attribute(type(value), "get_secret_value")
        if reveal is not None:
            values.add(_revealed(value))
        elif any(names_secret(name) for name in names):
            values.add(text_of(value))
    if not values:
        return known
    return _longest_first([*known, *(text for value in values for text in _spellings(value.strip()))])


def _longest_first(spellings: Iterable[str]) -> tuple[str, ...]:
    usable = {text for text in spellings if len(text) >= 3 and text.lower() not in _NOT_VALUES}
    return tuple(sorted(usable, key=lambda text: (-len(text), text))[:500])


def _revealed(value: object) -> str:
    return read_or_default(lambda: text_of(attribute(value, "get_secret_value")()), "")


def _spellings(value: str) -> set[str]:
    if len(value) > 10_000:
        return {value}
    data = value.encode(errors="replace")
    found = {value, quote(data), quote(data, safe=""), quote_plus(data), json.dumps(value)[1:-1], repr(value)[1:-1]}
    if len(value) >= 8:
        found.add(base64.b64encode(data).decode().rstrip("="))
    # The token of "Bearer ...", a cookie's value and a line of a key are each echoed on their own.
    found.update(part for part in re.split(r"[\s;=]", value) if len(part) >= 8 and not part.isalpha())
    return found
