"""Turns an exception, a text or a failed result into a Failure.

``evidence`` gathers the facts, ``phrases`` reduces them to the error's own words, ``rules`` picks the class, ``reach``
says how far the request got, and ``signature`` names the cause. This file calls them in turn, and itself works out the
short message, the HTTP method and the wait that the service asked for.
"""

import math
import re
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from acc_guard._failures import loose_rules, stated_rules
from acc_guard._failures.attempts import METHODS, READING, method_of_operation
from acc_guard._failures.evidence import Evidence, gather
from acc_guard._failures.phrases import FailureRule, UserRule, prose, search, statuses_in, without_echoes
from acc_guard._failures.reach import reach_of, smtp_code_in
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.rules import rule_by_topic, rule_for, rule_for_smtp
from acc_guard._failures.signature import signature_of
from acc_guard._failures.untrusted import clean, clip, leaves, read_or_default
from acc_guard._records.failure import Failure

_WINDOW = 8000
_GENERIC_CLASSES = frozenset({"Exception", "BaseException", "object"})


def classify(error: BaseException | str) -> Failure:
    """Classify an exception or an error's text with the built-in rules. It needs no store, and redacts secrets."""
    if not isinstance(error, BaseException | str):
        raise TypeError(f"classify takes an exception or text, not {type(error).__name__}")
    return classify_failure(error)


def classify_failure(
    failed: object,
    *,
    tool: str | None = None,
    arguments: Mapping[str, object] | None = None,
    rules: Sequence[UserRule] = (),
    now: float | None = None,
) -> Failure:
    """Classify an exception, a text or a failed result. ``now``, in epoch seconds, turns a date into a wait."""
    evidence = gather(failed)
    # The rules read the text before redaction, which could take a word of the error for a secret. They emit none of it.
    stated, context = _window(evidence.stated), _window(evidence.context)
    shown = redact("\n".join(evidence.stated), arguments=arguments, limit=_WINDOW)
    bare = without_echoes(stated)
    words = prose(bare, arguments)
    mail = None if evidence.statuses else smtp_code_in(stated)
    status = None if mail else next(iter(evidence.statuses or statuses_in(bare)), None)
    rule = rule_for_smtp(words, mail) if mail else _best_rule(evidence, words, status, context, arguments)
    wait = _asked_wait(evidence.headers, f"{stated}\n{context}", limited=rule.cause == stated_rules.RATE.cause, now=now)
    told_to_wait = wait is not None and (status in (429, 503) or rule.transient is None)
    failure = Failure(
        category=rule.category,
        transient=True if told_to_wait and rule.cause != stated_rules.QUOTA.cause else rule.transient,
        signature=signature_of("\n".join(evidence.stated), arguments),
        message=_message_of(shown, rule),
        retry_after=wait,
        cause=rule.cause,
        next_action=rule.next_action(shown),
        reach=reach_of(evidence, words=words, own_status=status, arguments=arguments),
        method=evidence.method or ("POST" if mail else _method_in(stated, arguments)),
        tool=tool,
    )
    own = next((own for own in rules if own.applies((stated, context), evidence.classes, tool)), None)
    return failure if own is None else own.applied_to(failure)


def output_of(failed: object, *, arguments: Mapping[str, object] | None = None, limit: int = 16000) -> str:
    """Return the redacted text of a failure for a model to read. Past ``limit``, only its head and tail are kept."""
    return redact("\n".join(gather(failed).output), arguments=arguments, limit=limit)


def _window(texts: Sequence[str]) -> str:
    return clean(clip("\n".join(texts), _WINDOW))


def _best_rule(evidence: Evidence, words: str, status: int | None, context: str, arguments: object) -> FailureRule:
    rule = rule_for(words, status)
    if status == 403 and evidence.headers.get("x-ratelimit-remaining") == "0":
        return stated_rules.RATE
    if rule is stated_rules.COMMAND and re.search(stated_rules.POSIX_ON_WINDOWS.name, _window(evidence.stated)):
        return stated_rules.POSIX_ON_WINDOWS
    if rule is not None and rule is not loose_rules.EXCEPTION:
        return rule
    # The failure itself says little. Its base classes, its other fields and what was being handled may say more.
    bases = [name for name in dict.fromkeys(evidence.classes) if name not in _GENERIC_CLASSES]
    bare = without_echoes("\n".join([context, *bases]))
    found = rule_for(prose(bare, arguments), next(iter(statuses_in(bare)), None))
    return found or rule or rule_by_topic(words)


# The message is the part of a failure's text that states its cause.

_MAX_MESSAGE = 500

_PIECE_LENGTH = 240
_FILLER = r"(?m)^For more information check: \S+$"
_FRAMES = r'(?m)^(?:[ |]*File "[^\n]*(?:\n {4}[^\n]*)*|[ \t]+at [^\n]*|Traceback \(most recent call last\):)'
_ERROR_WORD = r"(?i)error|exception|fail|fatal|panic|^E |错误|失败"


def _message_of(text: str, rule: FailureRule) -> str:
    """Return one line of at most ``_MAX_MESSAGE`` characters, made from text that is already redacted."""
    text = re.sub(_FILLER, "", text)
    if len(whole := printable(text)) <= _MAX_MESSAGE:
        return whole
    lines = (printable(line) for line in re.sub(_FRAMES, "", text).splitlines())
    pieces = [piece for line in lines for piece in textwrap.wrap(line, _PIECE_LENGTH, break_on_hyphens=False)]
    with_error = [index for index, piece in enumerate(pieces) if re.search(_ERROR_WORD, piece)]
    backwards = range(len(pieces) - 1, -1, -1)
    cause = _last_stating(rule, pieces, range(len(pieces)))
    chosen: set[int] = set()
    room = _MAX_MESSAGE
    for index in dict.fromkeys([*cause, *with_error[:1], *reversed(with_error), *range(len(pieces))[:1], *backwards]):
        if (cost := len(pieces[index]) + len(" ... ")) <= room:
            chosen.add(index)
            room -= cost
    parts = (pieces[i] if i - 1 in chosen or i == min(chosen) else f"... {pieces[i]}" for i in sorted(chosen))
    return " ".join(parts) or whole[:_MAX_MESSAGE]


def _last_stating(rule: FailureRule, pieces: list[str], among: range) -> list[int]:
    """Return the index of the last piece that the rule matches, if any. Halving spares a search of each piece."""
    if not among or not search(rule.phrases, prose(without_echoes("\n".join(pieces[among.start : among.stop])))):
        return []
    if len(among) == 1:
        return [among.start]
    half = len(among) // 2
    return _last_stating(rule, pieces, among[half:]) or _last_stating(rule, pieces, among[:half])


# Where no request is at hand, the text may name its method.

_MAX_SHORT_TEXT = 1500
_METHOD = "(" + "|".join(sorted(METHODS)) + ")"
_METHOD_IN_TEXT = (
    rf"(?<![\w/-]){_METHOD}:? (?:request (?:to|for) )?['\"]?(?:https?://|/\w)",
    rf"(?<![\w/-]){_METHOD} (?:request )?(?:failed|returned)",
    rf"(?<![\w-])(?i:(?:http[ _]?)?method['\"]?[:=] ?['\"]?{_METHOD})\b",
    rf'\b(?=[A-Z][a-z])(?i:{_METHOD}) "https?://',  # Go
)
_AWS_OPERATION = r"when calling the (\w{1,80}) operation"
_MUTATION = r"\s*mutation\b\s*\w*\s*[({]"


def _method_in(text: str, arguments: object) -> str | None:
    """Return the method that an error's text names, preferring one that writes. A GraphQL mutation counts as a POST."""
    if any(type(value) is str and re.match(_MUTATION, value[:300]) for _, value in leaves(arguments)):
        return "POST"
    # A long output names whatever requests a program or its tests have logged.
    text = text if len(text) <= _MAX_SHORT_TEXT else text.rstrip().rpartition("\n")[2]
    found = [match[match.lastindex or 0].upper() for match in re.finditer("|".join(_METHOD_IN_TEXT), text)]
    found += map(method_of_operation, re.findall(_AWS_OPERATION, text))
    return min(found, key=READING.__contains__, default=None)


# A service asks for a wait in a header or in words.

_UNITS = {"ms": 0.001, "mi": 60, "m": 60, "s": 1, "h": 3600, "d": 86400, "毫": 0.001, "秒": 1, "分": 60, "小": 3600}
_NUMBER = r"\d{1,13}(?:\.\d{1,20})?"
_UNIT = r"(?:ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)(?![a-z])|毫秒|秒|分钟?|小时"
_DURATION = rf"(?:{_NUMBER} ?(?:{_UNIT})(?:,? (?:and )?(?=\d))?){{1,4}}"
_WAIT_PHRASES = (
    r"(?:(?:try again|retry|retry this request|resets?|available|come back)(?: again)? (?:in|after)|wait(?: for| of)?"
    rf"|retry[ _-]?(?:after|delay)[\"']?[:=]?)(?: about| at least)? ?[\"']?({_DURATION})",
    rf"(?<![\d.])({_DURATION})钟?\s?[之以]?后(?:再|重)",
    rf"retry[ _-]?(?:after(?:[ _]?seconds)?|delay \{{\s{{0,9}}seconds)[\"']?[:= ] ?[\"']?({_NUMBER})(?![\d:-])",
)
_MILLISECONDS = rf"retry[ _-]?after[ _-]?ms[\"']?[:= ] ?[\"']?({_NUMBER})"
_SECONDARY_LIMIT = r"secondary rate limit|abuse detection mechanism"
_RESET = r"(?:x-|anthropic-)?rate-?limit-(?:[a-z-]{1,30}-)?reset(?:-[a-z-]{1,30})?"


def _asked_wait(headers: Mapping[str, str], text: str, *, limited: bool, now: float | None) -> float | None:
    """Return the seconds to wait. Reset headers count only when ``limited``, because every response carries them."""
    waits = _stated_waits(headers, text.lower(), limited, time.time() if now is None else now)
    return next((wait for wait in waits if wait is not None and math.isfinite(wait) and wait >= 0), None)


def _stated_waits(headers: Mapping[str, str], text: str, limited: bool, now: float) -> Iterator[float | None]:
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if re.fullmatch(_NUMBER, headers.get(name, "")):
            yield float(headers[name]) / 1000
    if "retry-after" in headers:
        yield _seconds(headers["retry-after"], now)
    if found := re.search(_MILLISECONDS, text):
        yield float(found[1]) / 1000
    for phrase in _WAIT_PHRASES:
        if found := re.search(phrase, text):
            yield _seconds(found[1], now)
    # GitHub asks for a minute. Its reset header is that of the primary limit, and counts only if that is used up.
    if limited and re.search(_SECONDARY_LIMIT, text) and headers.get("x-ratelimit-remaining") != "0":
        yield 60.0
    if limited:
        yield _until_reset(headers, now)


def _until_reset(headers: Mapping[str, str], now: float) -> float | None:
    resets = {name: _seconds(value, now) for name, value in headers.items() if re.fullmatch(_RESET, name)}
    waits = {name: wait for name, wait in resets.items() if wait is not None}
    # Of several limits, the ones that are used up must all reset; if none is, the nearest is the best guess.
    spent = [wait for name, wait in waits.items() if headers.get(name.replace("reset", "remaining")) == "0"]
    return max(spent) if spent else min(waits.values(), default=None)


def _seconds(value: str, now: float) -> float | None:
    value = value.strip()
    if re.fullmatch(_NUMBER, value):
        number = float(value)
        # No service asks for thirty years: such a number is a time, in seconds or milliseconds.
        return number if number < 1e9 else max(0.0, (number if number < 1e12 else number / 1000) - now)
    if re.fullmatch(_DURATION, value):
        return sum(float(number) * _seconds_per(unit) for number, unit in re.findall(rf"({_NUMBER}) ?({_UNIT})", value))
    moment = read_or_default(lambda: _timestamp(value), None)
    return None if moment is None else max(0.0, moment - now)


def _seconds_per(name: str) -> float:
    return 0.001 if name.startswith("milli") else _UNITS.get(name[:2]) or _UNITS[name[0]]


def _timestamp(value: str) -> float:
    from email.utils import parsedate_to_datetime  # Slow to import, and seldom needed.

    moment = datetime.fromisoformat(value) if value[:4].isdigit() else parsedate_to_datetime(value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
