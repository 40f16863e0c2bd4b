"""Reads the replies of SMTP, gRPC, GraphQL and batch calls, for which an HTTP status is missing or misleads."""

import re
from typing import Any

from acc_guard._failures.payload import parse
from acc_guard._records.failure import Reach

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
