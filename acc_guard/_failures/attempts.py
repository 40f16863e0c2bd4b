"""Reads what client libraries record of their own retries and redirects, often only in their frames of the traceback.

An exception describes the last request only. When a POST is answered with a redirect and the next request fails, it
describes a refused GET, although the POST has landed.
"""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from acc_guard._failures.untrusted import attribute, read_or_default, text_of
from acc_guard._records.failure import Reach

# Where a protocol has no HTTP method, GET stands for reading and POST for writing.

READING = frozenset({"GET", "HEAD", "OPTIONS"})
METHODS = READING | {"POST", "PUT", "PATCH", "DELETE"}

_READING_OPERATION = (
    r"(?:Batch|Admin|Transact)?(?i:get|list|describe|head|query|scan|search|select|lookup|filter|info|history|replies"
    r"|members|conversations|messages|test)(?![a-z])"
)


def method_of(source: object) -> str | None:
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


class Attempt(NamedTuple):
    """An attempt holds one fact about the requests that a client library made during a call."""

    reach: Reach | None = None
    """This is how far an earlier request got. OTHER means that there may have been one, and nobody can tell."""
    method: str | None = None


_MAX_FRAMES = 500
_MAX_HISTORY = 100
# These ask for the same request at another address, so the first was not carried out.
_SENT_ELSEWHERE = (307, 308)
_REJECTING_STATUSES = (401, 403, 429)
_NOT_CONNECTED = ("NewConnectionError", "NameResolutionError", "ConnectTimeoutError")


def attempts_in_traceback(error: BaseException) -> list[Attempt]:
    """Return what the frames of client libraries in this exception's traceback show, the earliest request first."""
    found: list[Attempt] = []
    for frame, _ in islice(traceback.walk_tb(attribute(error, "__traceback__")), _MAX_FRAMES):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in ("smtplib", "aiosmtplib"):
            found.append(Attempt(method="POST"))
        elif read := _FRAME_READERS.get((package, frame.f_code.co_name)):
            found += _attempts(read, frame.f_locals)
    return found


def attempts_in(source: object) -> list[Attempt]:
    """Return what a response, or an exception that stands for one, shows of the requests before it."""
    return _attempts(_recorded, source)


def _attempts(read: Callable[[Any], Iterable[Attempt]], source: object) -> list[Attempt]:
    return read_or_default(lambda: list(read(source)), [])


def _recorded(source: object) -> Iterator[Attempt]:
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
        yield Attempt(Reach.OTHER if resends else None, method_of_operation(url.rpartition(".")[2]))


def _retries(count: int) -> Iterator[Attempt]:
    """Yield an unknown outcome if there were retries, for a library that counts them and forgets how they ended."""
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
            rejected = earlier.status in _REJECTING_STATUSES or type(earlier.error).__name__ in _NOT_CONNECTED
            yield Attempt(Reach.REJECTED if rejected else Reach.UNKNOWN, earlier.method)


def _google(names: Mapping[str, Any]) -> Iterator[Attempt]:
    for error in names["error_list"][:-1]:
        is_unsent = "failed to connect to all addresses" in text_of(error)
        rejected = is_unsent or attribute(error, "code") in _REJECTING_STATUSES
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


# To support another client library, add its package and function here, with a reader of that frame's variables.
_FRAME_READERS: dict[tuple[str, str], Callable[[Mapping[str, Any]], Iterable[Attempt]]] = {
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
