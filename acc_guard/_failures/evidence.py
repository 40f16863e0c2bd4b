"""Gathers what an exception or a failed result says about itself. Nothing here is redacted yet."""

import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from acc_guard._failures.payload import exit_code_in, is_page, parse, statement, status_in
from acc_guard._failures.requests import METHODS, Attempt, attempts_behind, attempts_of, graphql_reach, method_of
from acc_guard._failures.untrusted import attempt, attribute, fields_of, plain, text_of
from acc_guard._records.failure import Reach

# How long the service asked us to wait.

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


# Gathers what an exception or a failed result says about itself. Nothing here is redacted yet.

_MAX_CHAIN = 16
_WAIT_FIELDS = ("retry_after", "retryAfter", "retry_after_seconds", "retry_after_ms", "retryAfterMs")
_OWN_NOTE = "[acc-guard]"
_OWN_FIELDS = ("stdout", "stderr", "error", "message", "content")


@dataclass(kw_only=True, slots=True)
class Evidence:
    """The facts of one failure."""

    stated: list[str] = field(default_factory=list)
    """The error, its response body and its declared causes. The signature is made from these."""
    context: list[str] = field(default_factory=list)
    """Weaker evidence: exceptions that were being handled, notes, error codes, the target of a redirect."""
    chain: list[str] = field(default_factory=list)
    """Each exception of the chain as one text, the outermost first."""
    output: list[str] = field(default_factory=list)
    """Everything that a model should read, in full."""
    classes: list[str] = field(default_factory=list)
    """Class names along the MRO of each exception in the chain, the outermost first."""
    statuses: list[int] = field(default_factory=list)
    """The first is the failure's own."""
    headers: dict[str, str] = field(default_factory=dict)
    """By lower-case name. A wait given as an attribute or a field is filed here too."""
    method: str | None = None
    exit_code: int | None = None
    several: bool = False
    """More happened than was read, so that one rejection proves nothing."""
    earlier: set[Reach] = field(default_factory=set)
    """How far the work before the failure got: a client's earlier requests, or the other fields of a GraphQL call."""


def gather(failed: object) -> Evidence:
    """Reads any object as far as it lets itself be read, and consumes no stream."""
    evidence = Evidence()
    attempt(lambda: _read(failed, evidence), None)
    evidence.stated = evidence.stated or [type(failed).__name__]
    evidence.output = evidence.output or evidence.stated
    return evidence


def _read(failed: object, evidence: Evidence) -> None:
    if isinstance(failed, BaseException):
        _read_chain(failed, evidence)
    elif isinstance(failed, str | bytes | bytearray):
        text = text_of(failed)
        _read_payload(parse(text), evidence)
        evidence.output = [text]
    elif _status_of(failed) and attribute(failed, "headers") is not None:
        reason = attribute(failed, "reason_phrase", "reason")
        _add(evidence, f"HTTP {_status_of(failed)} {reason if isinstance(reason, str) else ''}".strip())
        _read_response(failed, evidence)
    else:
        _read_payload(_payload_of(failed), evidence)


def _payload_of(result: object) -> Any:
    if type(result).__name__.endswith("Message") and (content := attribute(result, "content")) is not None:
        return parse(content) if isinstance(content, str) else plain(content)
    if isinstance(result, list | tuple) or fields_of(result) is not None:
        return plain(result)
    names = (*_OWN_FIELDS, "returncode", "exit_code", "status_code")
    found = {name: value for name in names if (value := attribute(result, name)) is not None and not callable(value)}
    # A Popen's stdout is a pipe, which must not be read.
    found = {name: value for name, value in found.items() if attribute(value, "read") is None}
    return plain(found) if found else text_of(result)


def _read_payload(payload: Any, evidence: Evidence) -> None:
    evidence.stated.append(statement(payload))
    evidence.output.append(_rendered(payload))
    evidence.exit_code = exit_code_in(payload)
    _read_fields(payload, evidence)
    if isinstance(payload, dict):
        _read_headers(payload.get("headers"), evidence)
        _read_method(payload.get("method"), evidence)
        evidence.several = bool(payload.get("stdout"))


def _read_fields(payload: Any, evidence: Evidence) -> None:
    if status := status_in(payload):
        evidence.statuses.append(status)
    _read_graphql(payload, evidence)
    if isinstance(payload, str):
        if is_page(payload) and (sign := re.search(r"(?i)type=[\"']?password|captcha|cf[-_]chl", payload)):
            evidence.context.append("sign in to continue" if "=" in sign[0] else "captcha")
        return
    # The statement leaves fields out, and one of them may hold the cause or the wait.
    evidence.context.append(json.dumps(payload, ensure_ascii=False))


def _read_graphql(reply: Any, evidence: Evidence) -> None:
    if reach := graphql_reach(reply):
        evidence.earlier.add(reach)


def _rendered(payload: Any) -> str:
    if isinstance(payload, str):
        return payload
    blocks = payload.get("content") if isinstance(payload, dict) else payload
    if blocks and isinstance(blocks, list) and all(isinstance(block, dict) and block.get("text") for block in blocks):
        return "\n".join(str(block["text"]) for block in blocks)
    if exit_code_in(payload) is None:
        return json.dumps(payload, ensure_ascii=False)
    # As JSON, a program's output would be one line full of escapes.
    shown = ((name, str(value)) for name, value in payload.items() if value not in (None, ""))
    return "\n".join(f"{name}:\n{text.rstrip()}" if "\n" in text else f"{name}: {text}" for name, text in shown)


def _read_chain(error: BaseException, evidence: Evidence) -> None:
    evidence.several = len(_members(error)) > 1
    links = list(islice(_chain(error), _MAX_CHAIN + 1))
    evidence.several |= len(links) > _MAX_CHAIN
    for link, declared in links:
        name, text = type(link).__name__, _message_of(link)
        line = f"{name}: {text}" if text else name
        evidence.classes += [kind.__name__ for kind in type(link).__mro__]
        # Libraries wrap an error in one of their own with the same text.
        if link is error or (declared and not any(text in known for known in evidence.stated)):
            _add(evidence, line if link is error else f"Caused by {line}")
        else:
            evidence.context.append(line)
        evidence.chain.append(line)
        _read_attempts(attempts_behind(link), evidence)
        if declared:
            attempt(partial(_read_attributes, link, evidence), None)
            continue
        response = attribute(link, "response")
        _read_attempts([*attempts_of(link), *attempts_of(response), Attempt(method=method_of(link))], evidence)
        if status := _status_of(link) or _status_of(response):
            evidence.context.append(f"HTTP {status}")


def _chain(error: BaseException) -> Iterator[tuple[BaseException, bool]]:
    """Each exception behind this one, and whether it was declared a cause or merely was being handled."""
    queue, seen = [(error, True)], set()
    for link, declared in queue:
        if id(link) in seen:
            continue
        seen.add(id(link))
        yield link, declared
        causes = [attribute(link, "__cause__"), *_members(link)[:_MAX_CHAIN], _last_attempt(link)]
        wrapped = [attribute(link, name) for name in ("__context__", "reason", "orig", "os_error")]
        queue += [(cause, declared) for cause in causes if isinstance(cause, BaseException)]
        queue += [(cause, False) for cause in wrapped if isinstance(cause, BaseException)]


def _members(error: BaseException) -> tuple[object, ...]:
    members = attribute(error, "exceptions")
    return tuple(members) if type(members) in (tuple, list) else ()


def _last_attempt(error: BaseException) -> object:
    # tenacity keeps the real error in a finished future; with no timeout, an unfinished one would block.
    future = attribute(error, "last_attempt")
    return None if future is None else attempt(lambda: future.exception(timeout=0), None)


def _message_of(error: BaseException) -> str:
    text = text_of(error)
    if not text and (args := attribute(error, "args")) and type(args) is tuple:
        text = text_of(args[0])
    return text.strip()


def _read_attributes(error: BaseException, evidence: Evidence) -> None:
    response = attribute(error, "response", "resp")
    if isinstance(response, dict):  # botocore
        _read_attempts(attempts_of(response), evidence)
        metadata = plain(response.get("ResponseMetadata"))
        if isinstance(metadata, dict):
            _read_headers(metadata.get("HTTPHeaders"), evidence)
            evidence.statuses += filter(None, [status_in(metadata)])
    elif response is not None:
        _read_response(response, evidence)
    # aiohttp, urllib and most SDKs put the status and the headers on the exception itself.
    _read_exchange(error, evidence)
    _read_body(attribute(error, "body"), evidence)
    errors = attribute(error, "errors")
    reply = {"errors": errors, "data": attribute(error, "data")} if type(errors) is list else _message_of(error)
    _read_graphql(plain(reply), evidence)
    if (code := attribute(error, "grpc_status_code")) is not None:  # google-api-core
        evidence.context.append(text_of(code))
    for name in _WAIT_FIELDS:
        if (wait := attribute(error, name)) is not None:
            seconds = attribute(wait, "total_seconds")
            header = "retry-after-ms" if name.lower().endswith("ms") else "retry-after"
            evidence.headers.setdefault(header, text_of(attempt(seconds, None) if seconds else wait))
    if type(code := attribute(error, "returncode", "exit_code")) is int and evidence.exit_code is None:
        evidence.exit_code = code
    for name in ("stdout", "stderr"):
        if isinstance(stream := attribute(error, name), str | bytes):
            _add(evidence, text_of(stream).strip())
            evidence.several |= name == "stdout" and bool(stream)
    if isinstance(notes := attribute(error, "__notes__"), list):
        notes = [text for note in notes[:_MAX_CHAIN] if not (text := text_of(note)).startswith(_OWN_NOTE)]
        evidence.context += notes
        evidence.output += notes


def _read_response(response: object, evidence: Evidence) -> None:
    _read_exchange(response, evidence)
    # Only a body that is already in memory: .text and .content would read a stream, and .read() would use it up.
    stored = attribute(response, "__dict__") or {}
    bodies = (stored.get(name) for name in ("_content", "_body", "text", "content", "body", "data"))
    _read_body(next((body for body in bodies if isinstance(body, str | bytes | dict) and body), None), evidence)


def _read_exchange(source: object, evidence: Evidence) -> None:
    if status := _status_of(source):
        evidence.statuses.append(status)
    _read_headers(attribute(source, "headers"), evidence)
    _read_attempts([*attempts_of(source), Attempt(method=method_of(source))], evidence)
    if status and 300 <= status < 400 and (target := evidence.headers.get("location")):
        evidence.context.append(f"Redirect location: {target}")


def _read_attempts(attempts: Iterable[Attempt], evidence: Evidence) -> None:
    for reach, method in attempts:
        _read_method(method, evidence)
        if reach:
            evidence.earlier.add(reach)


def _read_body(body: object, evidence: Evidence) -> None:
    if not isinstance(body, str | bytes | dict) or not body:
        return
    payload = plain(body) if isinstance(body, dict) else parse(text_of(body))
    _read_fields(payload, evidence)
    # Some SDKs print the body, or its message, as the exception's text.
    said = re.sub(r"^HTTP \d{3}:? ?", "", statement(payload))
    longest = max(said.split(": "), key=lambda part: (part.count(" "), len(part)))
    if not any(longest in known or repr(longest)[1:-1] in known for known in evidence.stated):
        evidence.stated.append(said)
        evidence.output.append(said if isinstance(payload, str) else _rendered(payload))


def _read_headers(headers: Any, evidence: Evidence) -> None:
    if headers is not None:
        pairs: list[tuple[object, object]] = attempt(lambda: list(islice(headers.items(), 200)), [])
        for name, value in pairs:
            evidence.headers.setdefault(text_of(name).lower(), text_of(value)[:500])


def _read_method(method: object, evidence: Evidence) -> None:
    # The first request says what the tool did: after a redirect, the last is a GET.
    name = text_of(method).upper()
    if name in METHODS and evidence.method is None:
        evidence.method = name


def _status_of(source: object) -> int | None:
    for name in ("status_code", "status", "http_status", "statusCode"):
        value = attribute(source, name)
        if isinstance(value, int) and 100 <= value <= 599:
            return int(value)
    return None


def _add(evidence: Evidence, text: str) -> None:
    if text and not any(text in known for known in evidence.stated):
        evidence.stated.append(text)
        evidence.output.append(text)
