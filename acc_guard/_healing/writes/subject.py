"""Works out what a write is about, and when two calls are the same write.

A model that repeats a write seldom spells it the same. So each argument gets a role: a *target* or an *amount* makes it
another write, while free *text* and *options* do not.
"""

import hashlib
import json
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Literal
from urllib.parse import parse_qs

from acc_guard._failures.patterns import table
from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._failures.secret_names import is_secret_name
from acc_guard._failures.untrusted import fields_of
from acc_guard._healing.effects.names import words_of
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.tool import fingerprint
from acc_guard._records.call import WriteRecord

_Role = Literal["target", "amount", "text", "option"]

# Each table is matched against the last word of an argument's name.
_TEXTS = table("""
    blocks body caption comment content description details explanation html instructions justification markdown memo
    message msg note notes prompt reason remark remarks subject summary text title
""")
_REMARKS = table("description explanation justification memo note notes reason remark remarks")
_OPTIONS = table("""
    attempt attempts background deadline force format importance nonce priority retries retry silent speed timeout
    timestamp urgency verbose verbosity wait
""")
_TARGETS = table("""
    account address cc channel chat cmd code command customer email id ids invoice key name no number order path
    phone query recipient recipients ref reference room sku sql statement tag ticket to url user version
""")
AMOUNTS = table("amount cents price qty quantity sum total value")
# A program binds these to its tools anew for each turn, so they say nothing about a write.
_PER_TURN = re.compile(
    r"\b(?:turn|step|iteration|trace|span|correlation|nonce|timestamp|now|(?:request|run|call) id)\b"
)
# A model that repeats a write often makes up a new one of these.
_ONE_TIME = re.compile(r"idempoten|client (request )?token|^(x )?(request|trace|correlation) id$|timeout")
INSERT = r"(?i)\s*insert into [\"`]?([\w.]+)"
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,40})(\.\d{1,40})?")
_SCALARS = (str, int, float, Decimal)
_MAX_DEPTH = 12
_MAX_NODES = 200_000
_MAX_DESCRIBED = 60
_MAX_VALUE = 80
_MAX_READ = 2000
_MAX_RESPELT = 20_000
_MAX_SUMMARY = 240
_FORM = r"[\w.\[\]%-]++=[^\s&=]*+(?:&[\w.\[\]%-]++=[^\s&=]*+)++"
_ADDRESS = r"[\w.+-]{1,64}+@[\w.-]++"
_RECIPIENTS = re.compile(rf"(?:(?:{_ADDRESS}|[^<>@,;]{{0,64}}<{_ADDRESS}>)[,; ]*+)++")


@dataclass(slots=True)
class Subject:
    """Holds a call's arguments without their secrets."""

    digest: str = ""
    """A hash that is equal for equal arguments: 5, 5.0 and "5" are one, and None is the same as nothing."""
    plain: str = ""
    """The same hash without objects such as clients, which change by themselves."""
    loose: str = ""
    """A hash that is equal for every spelling of the same values."""
    is_exact: bool = True
    """The digest cannot be equal for different arguments."""
    secrets: list[str] = field(default_factory=list)
    summary: str = ""
    targets: dict[str, str] = field(default_factory=dict)
    amounts: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    switches: dict[str, str] = field(default_factory=dict)
    """The booleans, except those that are named like options."""


class _Opaque(str):
    """Stands for an object that has no value of its own to compare."""


def subject_of(
    tool: str, arguments: Arguments, without_secrets: Callable[[str], str] = redact, bound: Container[str] = ()
) -> Subject:
    """Hash and summarise a call's arguments, and sort them by their roles.

    A value that the program has ``bound`` may change from turn to turn, so it takes a call past a hold only if its
    name says that it is a target or an amount.
    """
    subject, shown = Subject(), []
    whole, plain, loose, rest = (hashlib.sha256() for _ in range(4))
    for count, (path, name, value) in enumerate(_leaves(arguments, "", "", _MAX_DEPTH, [_MAX_NODES])):
        if path in bound and _is_per_turn(name, tool):
            continue
        safe = text = _text(value)
        if is_secret_name(name) and not isinstance(value, bool):
            safe = REDACTED
        elif type(value) is str and count < _MAX_DESCRIBED:
            # A long text is hashed whole, since nobody could guess it to find a secret near its end.
            head = without_secrets(text[: 2 * _MAX_READ])
            safe = head + text[2 * _MAX_READ :] if REDACTED in head else text
        if safe != text:
            subject.secrets.append(text)
        line = f"{path}={len(safe)}:{safe}\n".encode("utf-8", "surrogatepass")
        whole.update(line)
        loose.update(ascii((path, _in_any_spelling(safe))).encode() if len(safe) < _MAX_RESPELT else line)
        if isinstance(value, _Opaque):
            subject.is_exact = False
        else:
            plain.update(line)
        role = role_of(name, value, tool)
        if path in bound and not (_TARGETS | AMOUNTS).intersection(words_of(name)[-1:]):
            role = "option"
        if count >= _MAX_DESCRIBED:
            rest.update(line if role in ("target", "amount") else b"")
            subject.targets["..."] = rest.hexdigest()[:12]
            continue
        path, short = redact(path) if not path.isidentifier() else path, _shown(safe[:_MAX_READ])
        shown.append(f"{path}={short[:_MAX_VALUE]!r}" if type(value) is str else f"{path}={short[:_MAX_VALUE]}")
        if role != "option" and (fields := _fields_in(safe)):
            inner = subject_of(tool, {path: fields}, without_secrets)
            subject.targets |= inner.targets
            subject.amounts |= inner.amounts
            subject.texts |= inner.texts
            subject.switches |= inner.switches
        elif role == "text":
            subject.texts[path] = short[: 3 * _MAX_VALUE]
        elif isinstance(value, bool) and _role_by_name(name, False) is None:
            subject.switches[path] = short
        elif role == "amount":
            subject.amounts[path] = _number(short)
        elif role == "target" and safe != REDACTED:
            tail = f" #{fingerprint(' '.join(safe.split()))[:12]}" if len(safe) > _MAX_VALUE else ""
            subject.targets[path] = short[:_MAX_VALUE] + tail
    subject.digest, subject.plain, subject.loose = (each.hexdigest()[:24] for each in (whole, plain, loose))
    listed = ", ".join(shown)
    subject.summary = f"{tool}({listed if len(listed) <= _MAX_SUMMARY else listed[:_MAX_SUMMARY] + '…'})"
    return subject


def inserted_row(arguments: Arguments) -> tuple[str, dict[str, str]] | None:
    """Return the table and the values of an INSERT, which say more of it than the name of a database's tool."""
    for value in arguments.values():
        if isinstance(value, str) and (found := re.match(INSERT, value)):
            literals = re.findall(r"'([^']*)'|(?<![\w$?:.])(\d+(?:\.\d+)?)\b", redact(value[:_MAX_READ]))
            return found[1], {str(at): "".join(each) for at, each in enumerate(literals[:20])}
    return None


def _fields_in(text: str) -> object:
    """Return the fields of a body that is given as the text of a JSON object or of a form, or else None."""
    if len(text) <= _MAX_READ and re.match(r"\[?\s*\{", text):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return parse_qs(text) if len(text) <= _MAX_READ and re.fullmatch(_FORM, text) else None


def is_near_copy(one: WriteRecord, other: WriteRecord) -> bool:
    """Return whether two writes have the same targets and amounts, whatever their free text and options."""
    if one.steps or other.steps:
        return not set(one.steps).isdisjoint(other.steps)
    if one.tool != other.tool or are_other_functions(one.origin, other.origin):
        return False
    # "$40" is a spelling of 40, and so is "€40", but neither is a spelling of the other.
    signs = ({value[:1], other.targets.get(path, "")[:1]} for path, value in one.targets.items())
    if any(len(pair & set("$€£")) > 1 for pair in signs):
        return False
    if not {one.arguments, *one.variants}.isdisjoint([other.arguments, *other.variants]):
        return True
    if one.summary == one.tool:
        return False  # Its words have been forgotten.
    fewer, more = sorted((_targets_and_amounts(one), _targets_and_amounts(other)), key=len)
    if not fewer <= more or (more and not fewer):
        return False
    first, second = (set(tokens_of(" ".join(each.texts.values()))) for each in (one, other))
    if not fewer or one.assumed:
        # The text is all that says what the call does, so it must be much the same.
        return len(first & second) >= 0.6 * len(first | second) and _name_the_same(first, second)
    return bool(one.amounts) or _name_the_same(first, second)


def has_other_text(one: WriteRecord, other: WriteRecord) -> bool:
    """Return whether a near copy is a second message, and not the first with another memo or in other words."""
    first, second = (
        {token for name, text in each.texts.items() if _REMARKS.isdisjoint(words_of(name)) for token in tokens_of(text)}
        for each in (one, other)
    )
    return not one.amounts and len(first & second) < 0.4 * len(first | second)


def changed_values(one: WriteRecord, other: WriteRecord) -> set[str]:
    """Return the names of the arguments in which two writes differ."""
    first, second = ({*each.targets.items(), *each.amounts.items(), *each.texts.items()} for each in (one, other))
    return {re.split(r"[.\[]", path)[0] for path, _ in first ^ second}


def role_of(name: str, value: object, tool: str = "") -> _Role:
    if isinstance(value, bool):
        return "option"
    if role := _role_by_name(name, "request" in tool.lower()):
        return role
    if isinstance(value, int | float | Decimal) or (type(value) is str and _NUMBER.fullmatch(value.strip())):
        return "amount"
    return "text" if type(value) is str and value[:200].count(" ") >= 5 else "target"


def tokens_of(text: str) -> list[str]:
    """Split a text into lower-case words. An id or an address, such as A-17, stays one word."""
    return re.findall(r"[^\W_]+(?:[-_.@][^\W_]+)*", text.casefold())


def is_id(token: str) -> bool:
    """Return whether a word names one thing: it has a digit or an @, and is neither a date nor a small number."""
    if re.fullmatch(r"\d{4}-\d\d(-\d\d.*)?|\d\d?(\.\d+)?([ap]m|st|nd|rd|th)?", token):
        return False
    return "@" in token or any(letter.isdigit() for letter in token)


def origin_of(function: object, receiver: object) -> list[str]:
    """Return the texts that tell apart two instances with one method, or two closures of one function.

    Numbers are left out unless they are ids, since a counter changes with each call.
    """
    cells = getattr(function, "__closure__", None) or ()
    names = getattr(getattr(function, "__code__", None), "co_freevars", ())
    level: list[tuple[str, object]] = [("", receiver), *getattr(function, "keywords", {}).items()]
    # The texts and numbers among those keywords are part of the subject.
    level = [(name, value) for name, value in level if not (name and type(value) in _SCALARS)]
    level += [("id", value) for value in getattr(function, "args", ())]
    level += [(name, cell.cell_contents) for name, cell in zip(names, cells, strict=False) if "empty" not in repr(cell)]
    found = [getattr(function, "__qualname__", ""), type(receiver).__qualname__]
    for _ in range(3):
        found += [
            f"{name}={redact(str(value), limit=200)}"
            for name, value in level
            if not (is_secret_name(name) or _is_per_turn(name, found[0]))
            and (isinstance(value, str | PurePath) or (type(value) is int and role_of(name, value) == "target"))
        ]
        objects = [value for _, value in level if not callable(value) and type(value).__name__ != "module"]
        level = [item for value in objects for item in list(getattr(value, "__dict__", {}).items())[:30]][:100]
    return found


def _is_per_turn(name: str, tool: str) -> bool:
    """Return whether a bound value only names the turn. In `approve_request`, `request_id` names the item."""
    found = _PER_TURN.search(" ".join(words_of(name[-100:])))
    return found is not None and found[0].partition(" ")[0] not in words_of(tool.rpartition(".")[2])[1:]


@lru_cache(maxsize=2048)
def _role_by_name(name: str, is_about_requests: bool) -> _Role | None:
    words = words_of(name[-100:]) or [""]
    # In `approve_request(request_id)` the id names the item.
    if words[-1] in _OPTIONS or (_ONE_TIME.search(" ".join(words)) and not (is_about_requests and "request" in words)):
        return "option"
    return "text" if words[-1] in _TEXTS else "target" if words[-1] in _TARGETS else None


def _targets_and_amounts(record: WriteRecord) -> set[tuple[str, str]]:
    """Return a write's targets and amounts. The order of recipients does not matter, but their number does."""
    lists: dict[str, list[str]] = {}
    for path, value in (*record.targets.items(), *record.amounts.items()):
        lists.setdefault(re.sub(r"\[\d+\]$", "", path), []).extend(_in_any_spelling(value).split("\n"))
    return {(path, "\n".join(sorted(values))) for path, values in lists.items()}


def _in_any_spelling(value: str) -> str:
    """Return what the spellings of one value have in common, such as `#A-17` and `a-17`, or `$1,200.00` and 1200."""
    if value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.dumps(json.loads(value, parse_float=_number, parse_int=str), sort_keys=True)
    bare = " ".join(value.casefold().split()).lstrip("#$€£").rstrip("/; ")
    if re.fullmatch(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?", bare) or value[:1] in "$€£":
        return _number(re.sub(r",(?=\d{3})", "", bare))
    if re.fullmatch(r"\+\d[\d ().-]{7,}", bare):  # A telephone number.
        return re.sub(r"\D", "", bare)
    if _RECIPIENTS.fullmatch(bare):
        return "\n".join(sorted(re.findall(_ADDRESS, bare)))
    return re.sub(r" (?=[(),=])|(?<=[(),=]) ", "", re.sub(r"(?<=:\d\d)\+00:00$", "z", bare))


def are_other_functions(one: list[str], other: list[str]) -> bool:
    """Return whether two origins differ. Only in one process can two instances be told from one that has changed."""
    if not (one and other):
        return False
    name, process, instance, texts = (first != second for first, second in zip(one, other, strict=True))
    return name or (instance and texts and not process)


def _name_the_same(first: set[str], second: set[str]) -> bool:
    """Return whether two texts name the same ids. Messages about invoice A-17 and invoice A-18 are two writes."""
    one, other = set(filter(is_id, first)), set(filter(is_id, second))
    return one <= other or other <= one


def _leaves(value: object, path: str, name: str, depth: int, nodes: list[int]) -> Iterator[tuple[str, str, object]]:
    """Yield each scalar with its path and its nearest name, in an order that does not depend on a dict's."""
    nodes[0] -= 1
    value = value.value if isinstance(value, Enum) else value
    if value is None:
        return
    if isinstance(value, _SCALARS):
        yield path, name, str(value) if isinstance(value, str) else value
    elif isinstance(value, date | time | PurePath) or type(value).__name__ == "UUID":
        yield path, name, value.isoformat() if isinstance(value, date | time) else str(value)
    elif isinstance(value, bytes | bytearray):
        yield path, name, fingerprint(value)
    elif not depth or nodes[0] < 0:
        yield path, name, _Opaque("...")
    elif (children := _children(value)) is None:
        yield path, name, _Opaque(f"<{type(value).__name__} {fingerprint(origin_of(None, value))[:12]}>")
    else:
        for key, child in children:
            if nodes[0] < -1:
                break
            if isinstance(key, int):
                yield from _leaves(child, f"{path}[{key}]", name, depth - 1, nodes)
            else:
                inner = name if is_secret_name(name) else key
                yield from _leaves(child, f"{path}.{key}" if path else key, inner, depth - 1, nodes)


def _children(value: object) -> Sequence[tuple[str | int, object]] | None:
    try:
        if isinstance(value, set | frozenset):
            return list(enumerate(sorted(value, key=fingerprint)))
        if (fields := fields_of(value)) is None:
            return list(enumerate(value)) if isinstance(value, list | tuple) else None
        # A field that nobody set may hold the time or a new id.
        if not isinstance(value, Mapping) and (given := getattr(value, "model_fields_set", None)) is not None:
            declared = type(value).model_fields  # type: ignore[attr-defined]
            fields = {key: fields[key] for key in fields if key in given or declared[key].default_factory is None}
        return sorted(((str(key), child) for key, child in fields.items()), key=lambda pair: pair[0])
    except Exception:  # noqa: BLE001  # The user's own iteration or comparison may raise anything.
        return None


def _shown(text: str) -> str:
    return text if text.isprintable() and "  " not in text else printable(text)


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, int) and value.bit_length() > 128:
        return hex(value)
    return _number(str(value))


def _number(text: str) -> str:
    return text.rstrip("0").removesuffix(".") if "." in text and "e" not in text.lower() else text
