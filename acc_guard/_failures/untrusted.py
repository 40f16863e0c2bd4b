"""Reads the texts and objects that a tool made, within fixed bounds.

Any of them may be huge or cyclic, hold terminal escapes, or raise when it is looked at.
"""

import ast
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial, wraps
from itertools import islice
from typing import Any, TypeVar, cast

from acc_guard._failures.patterns import lazy_regex

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_ESCAPE = lazy_regex(
    r"(?:\x1b\[|\x9b)[0-?]{0,40}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\x1b[(@-_]B?"
)
# Controls other than tab and newline, zero-width and bidi marks, and the tag characters that hide text from a reader.
_HIDDEN = lazy_regex(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
JOINERS = "\u200c\u200d"
# A joiner spells a word in the Arabic and Indian scripts, and joins two emoji. Anywhere else it can only hide a secret
# or a mark from our patterns, none of which has a character of these ranges.
_STRAY_JOINER = (
    "[\u200c\u200d](?<![\u0620-\u065f\u066e-\u06d3\u06d5-\u06ef\u06fa-\u0dff\u1000-\u109f\u1780-\u18af].)"
    "(?:(?<![\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]\u200d)|(?![\u2190-\u2bff\U0001f300-\U0001faff]))"
)
_SURROGATE = lazy_regex("[\ud800-\udfff]")
_PARTIAL_WORD = lazy_regex(r"[!#-&(-+\--~]*")
_GAP = "\n[...]\n"


def clean(text: str) -> str:
    """Return the text without terminal escapes, invisible characters or lone surrogates. Line breaks stay."""
    if text.isascii() and text.isprintable():
        return text
    text = _ESCAPE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    text = _SURROGATE.sub("\ufffd", _HIDDEN.sub("", text))
    return re.sub(_STRAY_JOINER, "", text) if any(joiner in text for joiner in JOINERS) else text


def without_joiners(text: str) -> str:
    """Return the text as it is compared, since people type the same word with and without its joiners."""
    return text.replace("\u200c", "").replace("\u200d", "")


def clip(text: str, limit: int) -> str:
    """Return the head and the tail of the text, at most ``limit`` characters in all.

    A word that is cut in two is dropped, because half a secret is no longer recognised as one.
    """
    if len(text) <= limit:
        return text
    half = (limit - len(_GAP)) // 2
    if half <= 0:
        return ""
    head = _without_first_word(text[half - 1 :: -1])[::-1]
    return head + _GAP + _without_first_word(text[-half:])


def shortened(text: str, limit: int) -> str:
    """Return the start of a text that is too long. Redact it first, since a cut may leave half a secret."""
    return text if len(text) <= limit else text[: limit - 3].rstrip() + "..."


def _without_first_word(text: str) -> str:
    return _PARTIAL_WORD.sub("", text, count=1)


_MAX_CACHED_TEXT = 500


def cached_for_short_texts(size: int = 128) -> Callable[[F], F]:
    """Cache a pure function's results for short texts, because an outage repeats a few of them without end.

    The function's last argument must be the text, and nobody may change its result.
    """

    def decorate(function: F) -> F:
        cached = lru_cache(size)(function)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            text = arguments[-1]
            return (cached if type(text) is str and len(text) <= _MAX_CACHED_TEXT else function)(*arguments)

        return cast(F, call)

    return decorate


MAX_TEXT = 200_000
_MAX_NODES = 2000
_MAX_ITEMS = 200
_MAX_DEPTH = 12


def read_or_default(read: Callable[[], T], default: T) -> T:
    """Return what ``read`` returns, or the default when the foreign code behind it raises."""
    try:
        return read()
    except Exception:  # noqa: BLE001 - the fault is the object's, and the failure that we are reading matters more
        return default


def attribute(value: object, *names: str) -> Any:
    """Return the first of these attributes that can be read and is not None."""
    for name in names:
        try:
            found = getattr(value, name, None)
        except Exception:  # noqa: BLE001 - as in read_or_default
            continue
        if found is not None:
            return found
    return None


def text_of(value: object) -> str:
    """Return ``str(value)`` within a bound and with bytes decoded, or an empty text if that raises."""
    return read_or_default(lambda: clip(_text_of(value), MAX_TEXT), "")


def _text_of(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bytes | bytearray | memoryview):
        return _decode(value)
    # str.__str__ gives a plain copy, which sheds whatever a subclass overrides.
    return str.__str__(value if isinstance(value, str) else str(value))


def _decode(data: bytes | bytearray | memoryview) -> str:
    if len(data) > 8 * MAX_TEXT:
        data = bytes(data[: 4 * MAX_TEXT]) + bytes(data[-4 * MAX_TEXT :])
    return bytes(data).decode("utf-8", "replace")


def fields_of(value: object) -> Mapping[Any, object] | None:
    """Return the fields of a mapping, a named tuple, a dataclass or a pydantic model, and None for anything else."""
    if isinstance(value, Mapping):
        return value
    kind = type(value)
    for declared in ("__dataclass_fields__", "__pydantic_fields__", "_fields"):
        if names := getattr(kind, declared, None):
            return {name: attribute(value, name) for name in names}
    return None


def json_copy(value: object) -> Any:
    """Return a bounded copy of the value that holds JSON types only."""
    return _plain(value, [_MAX_NODES], ())


def _plain(value: object, budget: list[int], parents: tuple[int, ...]) -> Any:
    budget[0] -= 1
    if value is None or value is True or value is False:
        return value
    if budget[0] < 0 or len(parents) > _MAX_DEPTH or id(value) in parents:
        return "..."
    return read_or_default(lambda: _copy(value, budget, (*parents, id(value))), "...")


def _copy(value: object, budget: list[int], parents: tuple[int, ...]) -> Any:
    if isinstance(value, int):
        return int(value) if value.bit_length() < 256 else "..."
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if (fields := fields_of(value)) is not None:
        items = islice(fields.items(), _MAX_ITEMS)
        return {text_of(name)[:200]: _plain(item, budget, parents) for name, item in items}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, budget, parents) for item in islice(value, _MAX_ITEMS)]
    text = text_of(value)
    budget[0] -= len(text) // 500
    return text


def leaves(arguments: object) -> Iterator[tuple[tuple[str, ...], object]]:
    """Yield each scalar in the arguments with the names that lead to it, shallowest first and bounded in number."""
    queue: list[tuple[tuple[str, ...], object]] = [((), arguments)]
    seen = set()
    for names, value in queue:
        if type(value) in (str, bytes, int, float):
            yield names, value
        elif id(value) not in seen and len(queue) < _MAX_NODES:
            seen.add(id(value))
            children = read_or_default(partial(_children, value), None)
            if children is None:
                yield names, value
            else:
                queue.extend(((*names, name) if name else names, child) for name, child in children)


def _children(value: object) -> list[tuple[str, object]] | None:
    if (fields := fields_of(value)) is not None:
        return [(text_of(name)[:200], child) for name, child in islice(fields.items(), _MAX_NODES)]
    if not isinstance(value, list | tuple | set | frozenset):
        return None
    items = list(islice(value, _MAX_NODES))
    # Headers and queries also come as pairs, and a command line as a flag followed by its value.
    pair = len(items) == 2
    names = (item[:200] if type(item) is str and (pair or item.startswith("--")) else "" for item in items)
    return list(zip(["", *names], items, strict=False))


# A payload is a returned dict, a response body, or the text of either.

EXIT_KEYS = ("exit_code", "exitCode", "returncode", "return_code", "returnCode", "exit_status", "exitcode")
STATUS_KEYS = ("status_code", "statusCode", "http_status", "httpStatus", "HTTPStatusCode", "status", "code")
_MARKUP = lazy_regex(r"\s{0,20}<(?:!doctype|html|head|body|title|\?xml|!--)", re.IGNORECASE)
_UNSEEN = lazy_regex(r"<(script|style|svg)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)", re.IGNORECASE | re.DOTALL)
_TAG = lazy_regex(r"<[^<>]*+>")


def parse(text: str, *, copy: bool = True) -> Any:
    """Return the dict or list that the text spells as JSON or Python, or else the text. ``copy`` bounds its size."""
    body = text.strip()
    if len(body) > MAX_TEXT or body[:1] + body[-1:] not in ("{}", "[]"):
        return text
    value = read_or_default(lambda: json.loads(body, strict=False), None)
    # Escapes are left to the JSON reader: on an invalid one the Python parser warns.
    if value is None and len(body) < 20_000 and "'" in body[:4] and not re.search(r"""\\[^\\nrt'"xu]""", body):
        value = read_or_default(lambda: ast.literal_eval(body), None)
    if not isinstance(value, dict | list):
        return text
    return json_copy(value) if copy else value


def visible_text(page: str) -> str:
    """Return what a reader sees of an HTML page, on one line."""
    return " ".join(_TAG.sub(" ", _UNSEEN.sub(" ", page)).split())


def is_page(text: str) -> bool:
    """Return whether the text is an HTML or XML document."""
    return _MARKUP.match(text) is not None
