"""Gathers the facts about a failure from an exception, a response or a failed result. Nothing here is redacted yet.

An exception describes the last request only. When a POST is answered with a redirect and the next request fails, it
describes a refused GET, although the POST has landed. So the second half of this file reads what client libraries
record of their own retries and redirects, often only in their frames of the traceback.
"""

import json
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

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


class _Attempt(NamedTuple):
    """An attempt holds one fact about the requests that a client library made during a call."""

    reach: Reach | None = None
    """This is how far an earlier request got. OTHER means that there may have been one, and nobody can tell."""
    method: str | None = None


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
        _read_attempts([_Attempt(method=payload.get("method"))], evidence)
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
        _read_attempts(_attempts_in_traceback(link), evidence)
        if declared:
            read_or_default(partial(_read_attributes, link, evidence), None)
            continue
        response = attribute(link, "response")
        recorded = [*_attempts(_recorded, link), *_attempts(_recorded, response)]
        _read_attempts([*recorded, _Attempt(method=_method_of(link))], evidence)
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
        _read_attempts(_attempts(_recorded, response), evidence)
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
    _read_attempts([*_attempts(_recorded, source), _Attempt(method=_method_of(source))], evidence)
    if status and 300 <= status < 400 and (target := evidence.headers.get("location")):
        evidence.context.append(f"Redirect location: {target}")


def _read_attempts(attempts: Iterable[_Attempt], evidence: Evidence) -> None:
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


# Where a protocol has no HTTP method, GET stands for reading and POST for writing.

READING = frozenset({"GET", "HEAD", "OPTIONS"})
METHODS = READING | {"POST", "PUT", "PATCH", "DELETE"}

_READING_OPERATION = (
    r"(?:Batch|Admin|Transact)?(?i:get|list|describe|head|query|scan|search|select|lookup|filter|info|history|replies"
    r"|members|conversations|messages|test)(?![a-z])"
)


def _method_of(source: object) -> str | None:
    """Return the method of a request, or of the request behind a response or an exception."""
    if callable(get_method := attribute(source, "get_method")):
        found = read_or_default(get_method, None)
    else:
        found = attribute(attribute(source, "request", "request_info"), "method") or attribute(source, "method")
    return name if (name := text_of(found).upper()) in METHODS else None


def method_of_operation(name: str) -> str:
    """Return GET or POST for an AWS operation or a Slack method.

    Both take most reads as a POST, so the name decides.
    """
    return "GET" if re.match(_READING_OPERATION, name) else "POST"


# Client libraries retry and follow redirects by themselves.

_MAX_FRAMES = 500
_MAX_HISTORY = 100
# These ask for the same request at another address, so the first was not carried out.
_SENT_ELSEWHERE = (307, 308)
_REJECTING_STATUSES = (401, 403, 429)
_NOT_CONNECTED = ("NewConnectionError", "NameResolutionError", "ConnectTimeoutError")


def _attempts_in_traceback(error: BaseException) -> list[_Attempt]:
    """Return what the frames of client libraries in this exception's traceback show, the earliest request first."""
    found: list[_Attempt] = []
    for frame, _ in islice(traceback.walk_tb(attribute(error, "__traceback__")), _MAX_FRAMES):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in ("smtplib", "aiosmtplib"):
            found.append(_Attempt(method="POST"))
        elif read := _FRAME_READERS.get((package, frame.f_code.co_name)):
            found += _attempts(read, frame.f_locals)
    return found


def _attempts(read: Callable[[Any], Iterable[_Attempt]], source: object) -> list[_Attempt]:
    return read_or_default(lambda: list(read(source)), [])


def _recorded(source: object) -> Iterator[_Attempt]:
    """Yield what a response, or an exception that stands for one, shows of the requests before it."""
    yield from _redirects(attribute(source, "history"))
    yield from _urllib3(attribute(source, "retries") or attribute(attribute(source, "raw"), "retries"))
    sent = attribute(attribute(source, "request"), "headers")
    yield from _retries(read_or_default(lambda: int(sent["x-stainless-retry-count"]), 0))
    if isinstance(source, dict):  # botocore
        yield from _retries(source["ResponseMetadata"]["RetryAttempts"])
    elif (tenacity := attribute(source, "last_attempt")) is not None:
        yield from _retries(attribute(tenacity, "attempt_number") != 1)
    elif type(source).__module__.startswith("slack_sdk.") and (url := attribute(source, "api_url")):
        # Its default handler resends after a lost connection, and the response keeps no trace of that.
        handlers = attribute(attribute(source, "_client"), "retry_handlers") or ()
        resends = any("RateLimit" not in type(handler).__name__ for handler in handlers)
        yield _Attempt(Reach.OTHER if resends else None, method_of_operation(url.rpartition(".")[2]))


def _retries(count: int) -> Iterator[_Attempt]:
    """Yield an unknown outcome if there were retries, for a library that counts them and forgets how they ended."""
    if count > 0:
        yield _Attempt(Reach.UNKNOWN)


def _redirects(history: Any) -> Iterator[_Attempt]:
    for earlier in history[:_MAX_HISTORY] if type(history) in (list, tuple) else ():
        yield _redirect(_method_of(earlier), attribute(earlier, "status_code", "status"))


def _redirect(method: str | None, status: object) -> _Attempt:
    return _Attempt(None if method in READING or status in _SENT_ELSEWHERE else Reach.UNKNOWN, method)


def _urllib3(retries: object) -> Iterator[_Attempt]:
    for earlier in (attribute(retries, "history") or ())[:_MAX_HISTORY]:
        if earlier.redirect_location:
            # After a 303, urllib3 records the method of the next request in place of the first.
            yield _redirect(None if earlier.status == 303 else earlier.method, earlier.status)
        else:
            rejected = earlier.status in _REJECTING_STATUSES or type(earlier.error).__name__ in _NOT_CONNECTED
            yield _Attempt(Reach.REJECTED if rejected else Reach.UNKNOWN, earlier.method)


def _google(names: Mapping[str, Any]) -> Iterator[_Attempt]:
    for error in names["error_list"][:-1]:
        is_unsent = "failed to connect to all addresses" in text_of(error)
        rejected = is_unsent or attribute(error, "code") in _REJECTING_STATUSES
        yield _Attempt(Reach.REJECTED if rejected else Reach.UNKNOWN)


def _stripe(names: Mapping[str, Any]) -> Iterator[_Attempt]:
    # It resends after a lost connection or a 5xx, and an error response keeps no trace of that.
    resends = attribute(attribute(names.get("requestor"), "_options"), "max_network_retries") != 0
    if "rcode" in names:
        yield _Attempt(Reach.OTHER if resends else None)
    yield _Attempt(method=names["method"])


def _github(names: Mapping[str, Any]) -> Iterator[_Attempt]:
    # By default it resends a POST after a 5xx, and its exception keeps no trace of that.
    yield _Attempt(Reach.OTHER if attribute(names["self"], "_Requester__retry") else None, names["verb"])


def _gql(names: Mapping[str, Any]) -> Iterator[_Attempt]:
    document = names.get("document") or names["request"].document
    if any(attribute(attribute(part, "operation"), "value") == "mutation" for part in document.definitions):
        yield _Attempt(method="POST")


# To support another client library, add its package and function here, with a reader of that frame's variables.
_FRAME_READERS: dict[tuple[str, str], Callable[[Mapping[str, Any]], Iterable[_Attempt]]] = {
    ("httpx", "_send_handling_redirects"): lambda names: _redirects(names["history"]),
    ("httpx2", "_send_handling_redirects"): lambda names: _redirects(names["history"]),
    ("requests", "resolve_redirects"): lambda names: _redirects(names["hist"]),
    ("aiohttp", "_request"): lambda names: [*_redirects(names["history"]), _Attempt(method=names["method"])],
    ("urllib", "http_error_302"): lambda names: _redirects([names["req"]]),
    ("urllib", "open"): lambda names: [_Attempt(method=_method_of(names["req"]))],
    ("urllib3", "request"): lambda names: [_Attempt(method=names["method"])],
    ("urllib3", "urlopen"): lambda names: _urllib3(names.get("retries")),
    ("botocore", "_make_api_call"): lambda names: [_Attempt(method=method_of_operation(names["operation_name"]))],
    ("botocore", "_send_request"): lambda names: _retries(names["attempts"] - 1),
    ("slack_sdk", "api_call"): lambda names: [
        _Attempt(method=method_of_operation(names["api_method"].rpartition(".")[2]))
    ],
    ("slack_sdk", "_perform_urllib_http_request"): lambda names: _retries(names["retry_state"].current_attempt),
    ("slack_sdk", "_request_with_session"): lambda names: _retries(names["retry_state"].current_attempt),
    ("stripe", "request"): _stripe,
    ("stripe", "request_async"): _stripe,
    ("stripe", "_request_with_retries_internal"): lambda names: _retries(names["num_retries"]),
    ("stripe", "_request_with_retries_internal_async"): lambda names: _retries(names["num_retries"]),
    ("google", "retry_target"): _google,
    ("github", "requestJsonAndCheck"): _github,
    ("gql", "execute"): _gql,
    ("tenacity", "__call__"): lambda names: _retries(names["retry_state"].attempt_number - 1),
    ("tenacity", "exc_check"): lambda names: _retries(names["rs"].attempt_number - 1),
    ("backoff", "retry"): lambda names: _retries(names["tries"] - 1),
}
