"""Removes secrets from text.

Every quantifier that can be retried is bounded, and every pattern is ASCII, so that the work is linear and a token
straight after a Chinese character is still found.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from acc_guard._failures import prose_secrets, secret_names, secret_shapes
from acc_guard._failures.secret_names import compiled, may_hold_name, secret_values
from acc_guard._failures.untrusted import clean, clip, remembering

REDACTED = "[REDACTED]"

_ROUNDS = 3
_MARGIN = 2000
# Most arguments are short words and ids. With no secret's name among them, no pattern can match.
_PLAIN = r"(?!.*(?:\d[\d ]{14}|Basic |[sr]k_|eyJ))(?:\w{1,15}+(?:[.,]?(?: |$))){0,40}+"


def printable(text: str) -> str:
    """The text as one line that is safe to print, to log and to encode."""
    return " ".join(clean(text).split())


def redact(text: str, *, arguments: Mapping[str, object] | None = None, limit: int = 16000) -> str:
    """The text without secrets or terminal escapes, and past ``limit`` characters without its middle.

    Besides what looks like a secret, the values of secret-named arguments and environment variables go.
    """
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
        # A cut can lay bare a new shape, whose replacement may be longer.
        text = _without_shapes(clip(text, limit))
    return clip(text, limit)


def _without_values(text: str, values: Sequence[str]) -> str:
    present = [
        re.escape(value) if len(value) >= 8 else rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
        for value in values
        if value in text
    ]
    return re.sub("|".join([re.escape(REDACTED), *present]), REDACTED, text) if present else text


@remembering()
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
        for spans in (prose_secrets.spans, prose_secrets.table_secrets_spans, secret_names.spans):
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
