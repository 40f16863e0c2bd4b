"""How long the service asked us to wait."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from acc_guard._failures.foreign import attempt

_UNITS = {"ms": 0.001, "mi": 60, "m": 60, "s": 1, "h": 3600, "d": 86400, "毫": 0.001, "秒": 1, "分": 60, "小": 3600}
_NUMBER = r"\d{1,13}(?:\.\d{1,20})?"
_UNIT = r"(?:ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)(?![a-z])|毫秒|秒|分钟?|小时"
_DURATION = rf"(?:{_NUMBER} ?(?:{_UNIT})(?:,? (?:and )?(?=\d))?){{1,4}}"
_PHRASES = (
    r"(?:(?:try again|retry|retry this request|resets?|available|come back)(?: again)? (?:in|after)|wait(?: for| of)?"
    rf"|retry[ _-]?(?:after|delay)[\"']?[:=]?)(?: about| at least)? ?[\"']?({_DURATION})",
    rf"(?<![\d.])({_DURATION})钟?\s?[之以]?后(?:再|重)",
    rf"retry[ _-]?(?:after(?:[ _]?seconds)?|delay \{{\s{{0,9}}seconds)[\"']?[:= ] ?[\"']?({_NUMBER})(?![\d:-])",
)
_MILLISECONDS = rf"retry[ _-]?after[ _-]?ms[\"']?[:= ] ?[\"']?({_NUMBER})"
_SECONDARY_LIMIT = r"secondary rate limit|abuse detection mechanism"
_RESET = r"(?:x-|anthropic-)?rate-?limit-(?:[a-z-]{1,30}-)?reset(?:-[a-z-]{1,30})?"


def asked_wait(headers: Mapping[str, str], text: str, *, limited: bool, now: float | None) -> float | None:
    """Seconds, finite and not negative. Reset headers count only when ``limited``: every response carries them."""
    waits = _candidates(headers, text.lower(), limited, time.time() if now is None else now)
    return next((wait for wait in waits if wait is not None and math.isfinite(wait) and wait >= 0), None)


def _candidates(headers: Mapping[str, str], text: str, limited: bool, now: float) -> Iterator[float | None]:
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if re.fullmatch(_NUMBER, headers.get(name, "")):
            yield float(headers[name]) / 1000
    if "retry-after" in headers:
        yield _seconds(headers["retry-after"], now)
    if found := re.search(_MILLISECONDS, text):
        yield float(found[1]) / 1000
    for phrase in _PHRASES:
        if found := re.search(phrase, text):
            yield _seconds(found[1], now)
    # GitHub asks for a minute. Its reset header is that of the primary limit, and counts only if that is used up.
    if limited and re.search(_SECONDARY_LIMIT, text) and headers.get("x-ratelimit-remaining") != "0":
        yield 60.0
    if limited:
        yield _reset(headers, now)


def _reset(headers: Mapping[str, str], now: float) -> float | None:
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
        return sum(float(number) * _unit(unit) for number, unit in re.findall(rf"({_NUMBER}) ?({_UNIT})", value))
    moment = attempt(lambda: _moment(value), None)
    return None if moment is None else max(0.0, moment - now)


def _unit(name: str) -> float:
    return 0.001 if name.startswith("milli") else _UNITS.get(name[:2]) or _UNITS[name[0]]


def _moment(value: str) -> float:
    from email.utils import parsedate_to_datetime  # Slow to import, and seldom needed.

    moment = datetime.fromisoformat(value) if value[:4].isdigit() else parsedate_to_datetime(value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
