"""What a client library did before the request that failed: its own retries, and the redirects that it followed.

An exception describes the last request only. When a POST is answered with a redirect and the next request fails, it
describes a refused GET, although the POST has landed. Often only the client's own frame in the traceback still knows.
"""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from acc_guard._failures.payload import parse
from acc_guard._failures.untrusted import attempt, attribute, leaves, text_of
from acc_guard._records.failure import Reach

# Finds the HTTP method of a failed request. Where a request has none, GET stands for reading and POST for writing.

READING = frozenset({"GET", "HEAD", "OPTIONS"})
METHODS = READING | {"POST", "PUT", "PATCH", "DELETE"}

_SHORT = 1500
_READING_OPERATION = (
    r"(?:Batch|Admin|Transact)?(?i:get|list|describe|head|query|scan|search|select|lookup|filter|info|history|replies"
    r"|members|conversations|messages|test)(?![a-z])"
)
_METHOD = "(" + "|".join(sorted(METHODS)) + ")"
_IN_TEXT = (
    rf"(?<![\w/-]){_METHOD}:? (?:request (?:to|for) )?['\"]?(?:https?://|/\w)",
    rf"(?<![\w/-]){_METHOD} (?:request )?(?:failed|returned)",
    rf"(?<![\w-])(?i:(?:http[ _]?)?method['\"]?[:=] ?['\"]?{_METHOD})\b",
    rf'\b(?=[A-Z][a-z])(?i:{_METHOD}) "https?://',  # Go
)
_AWS_OPERATION = r"when calling the (\w{1,80}) operation"
_MUTATION = r"\s*mutation\b\s*\w*\s*[({]"


def method_of(source: object) -> str | None:
    """The method of a request, or of the request behind a response or an exception."""
    if callable(get_method := attribute(source, "get_method")):
        found = attempt(get_method, None)
    else:
        found = attribute(attribute(source, "request", "request_info"), "method") or attribute(source, "method")
    return name if (name := text_of(found).upper()) in METHODS else None


def method_of_operation(name: str) -> str:
    """For an AWS operation or a Slack method. Both services take most reads as a POST, so the name says more."""
    return "GET" if re.match(_READING_OPERATION, name) else "POST"


def method_in(text: str, arguments: object) -> str | None:
    """The method that an error's text names; of several, one that writes. A GraphQL mutation that was sent writes."""
    if any(type(value) is str and re.match(_MUTATION, value[:300]) for _, value in leaves(arguments)):
        return "POST"
    # A long output names whatever requests a program or its tests have logged.
    text = text if len(text) <= _SHORT else text.rstrip().rpartition("\n")[2]
    found = [match[match.lastindex or 0].upper() for match in re.finditer("|".join(_IN_TEXT), text)]
    found += map(method_of_operation, re.findall(_AWS_OPERATION, text))
    return min(found, key=READING.__contains__, default=None)


# Reads the replies of SMTP, gRPC, GraphQL and batch calls, for which an HTTP status is missing or misleads.

_SMTP_CODE = (
    r"\bSMTP[A-Za-z]{0,30}(?: error| code)?[:( ]{1,3}(?:\{'[^']{1,300}': \()?([45]\d\d)\b"
    r"|(?<![\w.])([45]\d\d)(?:[ -]|, b?['\"])[45]\.[0-7]\.\d{1,3}(?![\w.])"
    # With no other sign of SMTP, only a code that HTTP hardly uses counts.
    r"|\((421|45[0245]|53[45]|55[0-5]), b['\"]"
)
# Each is the server's refusal of one step of sending, the end of the message's data included.
_SMTP_REFUSAL = r"\bSMTP(?:SenderRefused|Recipients?Refused|(?:Data|Connect|ConnectResponse|Helo|Authentication)Error)"
_GRPC_CODE = (
    r"\bStatusCode\.([A-Z_]{7,19})\b|rpc error: code = (\w{7,18}) desc|(?:^|Error: )1?\d ([A-Z_]{7,19}): "
    r"|\bStatusRuntimeException: ([A-Z_]{7,19})\b"
)
# As in google/rpc/code.proto, for the codes that say how far a request got.
_GRPC_STATUSES = {
    **dict.fromkeys(("unknown", "internal", "dataloss"), 500),
    **dict.fromkeys(("cancelled", "canceled"), 499),
    **dict.fromkeys(("aborted", "alreadyexists"), 409),
    "invalidargument": 400,
    "unauthenticated": 401,
    "permissiondenied": 403,
    "resourceexhausted": 429,
    "unavailable": 503,
    "deadlineexceeded": 504,
}
# Validators such as Zod also list errors with a path, but with other fields beside it.
_GRAPHQL_FIELDS = frozenset({"message", "path", "locations", "extensions", "type", "errorType", "errorInfo", "data"})
_DONE = r"(?:successful|succeeded|success|sent|delivered|created|inserted|accepted|processed|updated|deleted|written)"
# A count of more than five digits is a time.
_DONE_ITEMS = rf"""(?i)["'](?:n|num_?)?{_DONE}(?:_?(?:count|ids|items))?["']: ?(?:[1-9]\d{{0,4}}\b|\[(?!\s*\]))"""
_DONE_ITEM = (
    r"""["'](?:responses|results|items)["']: ?\[[^\]]{0,4000}?"""
    r"""["'](?:(?:status|code|status_?[cC]ode)["']: ?["']?20\d\b|(?:ok|success)["']: ?[tT]rue)"""
)


def smtp_code_in(text: str) -> int | None:
    """The code of the SMTP reply that the text reports."""
    # A service that sends mail may quote the reply in its own HTTP error.
    found = None if re.search(r"HTTP|(?:Client|Server) [Ee]rror", text) else re.search(_SMTP_CODE, text)
    return int(found[found.lastindex or 0]) if found else None


def smtp_reach(text: str, code: int) -> Reach:
    """How far a mail got, given the text that reports this reply."""
    # smtplib raises its base class for the reply to QUIT, which comes after the mail was accepted.
    if "SMTPResponseException" in text:
        return Reach.UNKNOWN
    if re.search(_SMTP_REFUSAL, text):
        return Reach.REJECTED
    # A 421 may answer any command, QUIT included.
    return Reach.UNKNOWN if code == 421 else Reach.OTHER


def grpc_statuses_in(text: str) -> list[int]:
    """The HTTP statuses that stand for the gRPC codes in the text."""
    names = (found[found.lastindex or 0] for found in re.finditer(_GRPC_CODE, text, re.MULTILINE))
    return [status for name in names if (status := _GRPC_STATUSES.get(name.lower().replace("_", "")))]


def graphql_reach(reply: Any) -> Reach | None:
    """How far a GraphQL request got, if this is a reply, or a text around one, and execution had begun."""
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
        return Reach.UNKNOWN
    if not paths:
        return None
    # A failed field that may not be null erases all of the data, and a longer path leads into a field's result.
    return Reach.OTHER if data and all(len(path) == 1 for path in paths) else Reach.UNKNOWN


def lists_done_items(text: str) -> bool:
    """Whether the text holds a batch reply in which some items succeeded."""
    return bool(re.search(_DONE_ITEMS, text) or re.search(_DONE_ITEM, text))


_MAX_FRAMES = 500
_MAX_HISTORY = 100
# These ask for the same request at another address, so the first was not carried out.
_SENT_ELSEWHERE = (307, 308)
_TURNED_AWAY = (401, 403, 429)
_NOT_CONNECTED = ("NewConnectionError", "NameResolutionError", "ConnectTimeoutError")


class Attempt(NamedTuple):
    """One thing that is known of a call's requests."""

    reach: Reach | None = None
    """How far an earlier request got. OTHER means that there may have been one, and nobody can tell."""
    method: str | None = None


def attempts_behind(error: BaseException) -> list[Attempt]:
    """What the frames of client libraries in this exception's traceback show, the earliest request first."""
    found: list[Attempt] = []
    for frame, _ in islice(traceback.walk_tb(attribute(error, "__traceback__")), _MAX_FRAMES):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in ("smtplib", "aiosmtplib"):
            found.append(Attempt(method="POST"))
        elif read := _FRAMES.get((package, frame.f_code.co_name)):
            found += attempt(partial(_listed, read, frame.f_locals), [])
    return found


def attempts_of(source: object) -> list[Attempt]:
    """What a response, or an exception that stands for one, shows of the requests before it."""
    return attempt(partial(_listed, _recorded, source), [])


def _listed(read: Callable[[Any], Iterable[Attempt]], source: object) -> list[Attempt]:
    return list(read(source))


def _recorded(source: object) -> Iterator[Attempt]:
    yield from _redirects(attribute(source, "history"))
    yield from _urllib3(attribute(source, "retries") or attribute(attribute(source, "raw"), "retries"))
    sent = attribute(attribute(source, "request"), "headers")
    yield from _retries(attempt(lambda: int(sent["x-stainless-retry-count"]), 0))
    if isinstance(source, dict):  # botocore
        yield from _retries(source["ResponseMetadata"]["RetryAttempts"])
    elif (tenacity := attribute(source, "last_attempt")) is not None:
        yield from _retries(attribute(tenacity, "attempt_number") != 1)
    elif type(source).__module__.startswith("slack_sdk.") and (url := attribute(source, "api_url")):
        # Its default handler resends after a lost connection, and the response keeps no trace of that.
        handlers = attribute(attribute(source, "_client"), "retry_handlers") or ()
        resends = any("RateLimit" not in type(handler).__name__ for handler in handlers)
        yield Attempt(Reach.OTHER if resends else None, method_of_operation(url.rpartition(".")[2]))


def _retries(count: int) -> Iterator[Attempt]:
    """For a library that counts its retries and forgets what became of them."""
    if count > 0:
        yield Attempt(Reach.UNKNOWN)


def _redirects(history: Any) -> Iterator[Attempt]:
    for earlier in history[:_MAX_HISTORY] if type(history) in (list, tuple) else ():
        yield _redirect(method_of(earlier), attribute(earlier, "status_code", "status"))


def _redirect(method: str | None, status: object) -> Attempt:
    return Attempt(None if method in READING or status in _SENT_ELSEWHERE else Reach.UNKNOWN, method)


def _urllib3(retries: object) -> Iterator[Attempt]:
    for earlier in (attribute(retries, "history") or ())[:_MAX_HISTORY]:
        if earlier.redirect_location:
            # After a 303, urllib3 records the method of the next request in place of the first.
            yield _redirect(None if earlier.status == 303 else earlier.method, earlier.status)
        else:
            rejected = earlier.status in _TURNED_AWAY or type(earlier.error).__name__ in _NOT_CONNECTED
            yield Attempt(Reach.REJECTED if rejected else Reach.UNKNOWN, earlier.method)


def _google(names: Mapping[str, Any]) -> Iterator[Attempt]:
    for error in names["error_list"][:-1]:
        rejected = attribute(error, "code") in _TURNED_AWAY or "failed to connect to all addresses" in text_of(error)
        yield Attempt(Reach.REJECTED if rejected else Reach.UNKNOWN)


def _stripe(names: Mapping[str, Any]) -> Iterator[Attempt]:
    # It resends after a lost connection or a 5xx, and an error response keeps no trace of that.
    resends = attribute(attribute(names.get("requestor"), "_options"), "max_network_retries") != 0
    if "rcode" in names:
        yield Attempt(Reach.OTHER if resends else None)
    yield Attempt(method=names["method"])


def _github(names: Mapping[str, Any]) -> Iterator[Attempt]:
    # By default it resends a POST after a 5xx, and its exception keeps no trace of that.
    yield Attempt(Reach.OTHER if attribute(names["self"], "_Requester__retry") else None, names["verb"])


def _gql(names: Mapping[str, Any]) -> Iterator[Attempt]:
    document = names.get("document") or names["request"].document
    if any(attribute(attribute(part, "operation"), "value") == "mutation" for part in document.definitions):
        yield Attempt(method="POST")


# By package and function, how to read the frame's variables.
_FRAMES: dict[tuple[str, str], Callable[[Mapping[str, Any]], Iterable[Attempt]]] = {
    ("httpx", "_send_handling_redirects"): lambda names: _redirects(names["history"]),
    ("httpx2", "_send_handling_redirects"): lambda names: _redirects(names["history"]),
    ("requests", "resolve_redirects"): lambda names: _redirects(names["hist"]),
    ("aiohttp", "_request"): lambda names: [*_redirects(names["history"]), Attempt(method=names["method"])],
    ("urllib", "http_error_302"): lambda names: _redirects([names["req"]]),
    ("urllib", "open"): lambda names: [Attempt(method=method_of(names["req"]))],
    ("urllib3", "request"): lambda names: [Attempt(method=names["method"])],
    ("urllib3", "urlopen"): lambda names: _urllib3(names.get("retries")),
    ("botocore", "_make_api_call"): lambda names: [Attempt(method=method_of_operation(names["operation_name"]))],
    ("botocore", "_send_request"): lambda names: _retries(names["attempts"] - 1),
    ("slack_sdk", "api_call"): lambda names: [
        Attempt(method=method_of_operation(names["api_method"].rpartition(".")[2]))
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
