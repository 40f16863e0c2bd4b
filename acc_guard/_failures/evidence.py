"""Gathers the facts about a failure from an exception, a response or a failed result. Nothing here is redacted yet."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from acc_guard._failures.attempts import METHODS, Attempt, attempts_in, attempts_in_traceback, method_of
from acc_guard._failures.signature import exit_code_in, statement, status_in
from acc_guard._failures.untrusted import attribute, fields_of, is_page, json_copy, parse, read_or_default, text_of
from acc_guard._records.failure import Reach

_MAX_CHAIN = 16
_WAIT_FIELDS = ("retry_after", "retryAfter", "retry_after_seconds", "retry_after_ms", "retryAfterMs")
_OWN_NOTE = "[acc-guard]"
_OWN_FIELDS = ("stdout", "stderr", "error", "message", "content")
# Validators such as Zod also list errors with a path, but with other fields beside it.
_GRAPHQL_FIELDS = frozenset({"message", "path", "locations", "extensions", "type", "errorType", "errorInfo", "data"})


@dataclass(kw_only=True, slots=True)
class Evidence:
    """Evidence holds the facts of one failure."""

    stated: list[str] = field(default_factory=list)
    """These are the error, its response body and its declared causes. The signature is made from them."""
    context: list[str] = field(default_factory=list)
    """This is weaker evidence: exceptions that were being handled, notes, error codes, the target of a redirect."""
    chain: list[str] = field(default_factory=list)
    """Each exception of the chain is one text here, the outermost first."""
    output: list[str] = field(default_factory=list)
    """This is everything that a model should read, in full."""
    classes: list[str] = field(default_factory=list)
    """These are the class names along the MRO of each exception in the chain, the outermost first."""
    statuses: list[int] = field(default_factory=list)
    """The first HTTP status is the failure's own."""
    headers: dict[str, str] = field(default_factory=dict)
    """The names are in lower case. A wait that was given as an attribute or a field is put here too."""
    method: str | None = None
    exit_code: int | None = None
    several: bool = False
    """More happened than was read, so that one rejection proves nothing."""
    earlier: set[Reach] = field(default_factory=set)
    """This is how far the work before the failure got: earlier requests, or the other fields of a GraphQL call."""


def gather(failed: object) -> Evidence:
    """Read any object as far as it lets itself be read, without consuming a stream."""
    evidence = Evidence()
    read_or_default(lambda: _read(failed, evidence), None)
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
        _add_stated(evidence, f"HTTP {_status_of(failed)} {reason if isinstance(reason, str) else ''}".strip())
        _read_response(failed, evidence)
    else:
        _read_payload(_payload_of(failed), evidence)


def _payload_of(result: object) -> Any:
    if type(result).__name__.endswith("Message") and (content := attribute(result, "content")) is not None:
        return parse(content) if isinstance(content, str) else json_copy(content)
    if isinstance(result, list | tuple) or fields_of(result) is not None:
        return json_copy(result)
    names = (*_OWN_FIELDS, "returncode", "exit_code", "status_code")
    found = {name: value for name in names if (value := attribute(result, name)) is not None and not callable(value)}
    # A Popen's stdout is a pipe, which must not be read.
    found = {name: value for name, value in found.items() if attribute(value, "read") is None}
    return json_copy(found) if found else text_of(result)


def _read_payload(payload: Any, evidence: Evidence) -> None:
    evidence.stated.append(statement(payload))
    evidence.output.append(_rendered(payload))
    evidence.exit_code = exit_code_in(payload)
    _read_fields(payload, evidence)
    if isinstance(payload, dict):
        _read_headers(payload.get("headers"), evidence)
        _read_attempts([Attempt(method=payload.get("method"))], evidence)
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
    """Note how far a GraphQL request got, if this is or holds a reply to one that began to run."""
    if isinstance(reply, str):
        found = re.search(r"(?s)\[?\{.*\}\]?", reply[:8000]) if "message" in reply else None
        reply = parse(found[0]) if found else None
    if not isinstance(reply, dict) or "errors" not in reply:
        reply = {"errors": reply if isinstance(reply, list) else [reply]}
    errors, data = reply["errors"], reply.get("data")
    listed = errors if isinstance(errors, list) else []
    listed = [error for error in listed if isinstance(error, dict) and {"message"} <= error.keys() <= _GRAPHQL_FIELDS]
    paths = [error["path"] for error in listed if isinstance(error.get("path"), list)]
    if listed and isinstance(data, dict) and any(value is not None for value in data.values()):
        evidence.earlier.add(Reach.UNKNOWN)
    elif paths:
        # A failed field that may not be null erases all of the data, and a longer path leads into a field's result.
        evidence.earlier.add(Reach.OTHER if data and all(len(path) == 1 for path in paths) else Reach.UNKNOWN)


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
            _add_stated(evidence, line if link is error else f"Caused by {line}")
        else:
            evidence.context.append(line)
        evidence.chain.append(line)
        _read_attempts(attempts_in_traceback(link), evidence)
        if declared:
            read_or_default(partial(_read_attributes, link, evidence), None)
            continue
        response = attribute(link, "response")
        recorded = [*attempts_in(link), *attempts_in(response)]
        _read_attempts([*recorded, Attempt(method=method_of(link))], evidence)
        if status := _status_of(link) or _status_of(response):
            evidence.context.append(f"HTTP {status}")


def _chain(error: BaseException) -> Iterator[tuple[BaseException, bool]]:
    """Yield each exception behind this one, and whether it was declared a cause or merely was being handled."""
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
    return None if future is None else read_or_default(lambda: future.exception(timeout=0), None)


def _message_of(error: BaseException) -> str:
    text = text_of(error)
    if not text and (args := attribute(error, "args")) and type(args) is tuple:
        text = text_of(args[0])
    return text.strip()


def _read_attributes(error: BaseException, evidence: Evidence) -> None:
    response = attribute(error, "response", "resp")
    if isinstance(response, dict):  # botocore
        _read_attempts(attempts_in(response), evidence)
        metadata = json_copy(response.get("ResponseMetadata"))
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
    _read_graphql(json_copy(reply), evidence)
    if (code := attribute(error, "grpc_status_code")) is not None:  # google-api-core
        evidence.context.append(text_of(code))
    for name in _WAIT_FIELDS:
        if (wait := attribute(error, name)) is not None:
            seconds = attribute(wait, "total_seconds")
            header = "retry-after-ms" if name.lower().endswith("ms") else "retry-after"
            evidence.headers.setdefault(header, text_of(read_or_default(seconds, None) if seconds else wait))
    if type(code := attribute(error, "returncode", "exit_code")) is int and evidence.exit_code is None:
        evidence.exit_code = code
    for name in ("stdout", "stderr"):
        if isinstance(stream := attribute(error, name), str | bytes):
            _add_stated(evidence, text_of(stream).strip())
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
    _read_attempts([*attempts_in(source), Attempt(method=method_of(source))], evidence)
    if status and 300 <= status < 400 and (target := evidence.headers.get("location")):
        evidence.context.append(f"Redirect location: {target}")


def _read_attempts(attempts: Iterable[Attempt], evidence: Evidence) -> None:
    for reach, method in attempts:
        # The first request says what the tool did: after a redirect, the last is a GET.
        if evidence.method is None and (name := text_of(method).upper()) in METHODS:
            evidence.method = name
        if reach:
            evidence.earlier.add(reach)


def _read_body(body: object, evidence: Evidence) -> None:
    if not isinstance(body, str | bytes | dict) or not body:
        return
    payload = json_copy(body) if isinstance(body, dict) else parse(text_of(body))
    _read_fields(payload, evidence)
    # Some SDKs print the body, or its message, as the exception's text.
    said = re.sub(r"^HTTP \d{3}:? ?", "", statement(payload))
    longest = max(said.split(": "), key=lambda part: (part.count(" "), len(part)))
    if not any(longest in known or repr(longest)[1:-1] in known for known in evidence.stated):
        evidence.stated.append(said)
        evidence.output.append(said if isinstance(payload, str) else _rendered(payload))


def _read_headers(headers: Any, evidence: Evidence) -> None:
    if headers is not None:
        pairs: list[tuple[object, object]] = read_or_default(lambda: list(islice(headers.items(), 200)), [])
        for name, value in pairs:
            evidence.headers.setdefault(text_of(name).lower(), text_of(value)[:500])


def _status_of(source: object) -> int | None:
    for name in ("status_code", "status", "http_status", "statusCode"):
        value = attribute(source, name)
        if isinstance(value, int) and 100 <= value <= 599:
            return int(value)
    return None


def _add_stated(evidence: Evidence, text: str) -> None:
    if text and not any(text in known for known in evidence.stated):
        evidence.stated.append(text)
        evidence.output.append(text)
