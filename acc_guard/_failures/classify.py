"""Turns an exception, a text or a failed result into a Failure."""

import json
import re
from collections.abc import Mapping, Sequence

from acc_guard._failures.redact import printable, redact
from acc_guard._failures.signature import signature_of
from acc_guard._failures.user_rules import UserRule
from acc_guard._records.failure import Category, Failure, Reach

_RULES = (
    (r"\b429\b|rate limit", "rate_limit", Category.RESOURCE_LIMIT, True, Reach.REJECTED),
    (r"\b40[13]\b", "bad_credentials", Category.AUTH_OR_CONFIG, False, Reach.REJECTED),
    (r"timeout|timed out|reset|\b50\d\b", "timeout", Category.NETWORK_OR_REACHABILITY, True, Reach.UNKNOWN),
    (r"refused", "connection_refused", Category.NETWORK_OR_REACHABILITY, True, Reach.REJECTED),
    (r"\b4\d\d\b|argument|validation|required", "invalid_arguments", Category.SYNTAX_OR_ARGS, False, Reach.REJECTED),
    (r"not found|no such", "not_found", Category.SYNTAX_OR_ARGS, False, Reach.REJECTED),
    (r"", "unknown", Category.UNKNOWN, None, Reach.OTHER),
)


def output_of(failed: object, *, arguments: Mapping[str, object] | None = None, limit: int = 16000) -> str:
    if isinstance(failed, BaseException):
        failed = f"{type(failed).__name__}: {failed}"
    text = failed if isinstance(failed, str) else json.dumps(failed, default=repr)
    return redact(text, arguments=arguments, limit=limit)


def classify_result(
    result: object,
    *,
    tool: str | None = None,
    arguments: Mapping[str, object] | None = None,
    rules: Sequence[UserRule] = (),
    now: float | None = None,
) -> Failure:
    text = output_of(result, arguments=arguments)
    _, cause, category, transient, reach = next(row for row in _RULES if re.search(row[0], text, re.I))
    response = getattr(result, "response", result)
    wait = getattr(response, "headers", {}).get("retry-after")
    return Failure(
        category=category,
        transient=transient,
        signature=signature_of(text, arguments),
        message=printable(text)[:500],
        retry_after=float(wait) if wait else None,
        cause=cause,
        next_action="Read the error and correct its cause before calling again.",
        reach=reach,
        tool=tool,
    )


def classify(
    error: BaseException | str,
    *,
    tool: str | None = None,
    arguments: Mapping[str, object] | None = None,
    rules: Sequence[UserRule] = (),
    now: float | None = None,
) -> Failure:
    return classify_result(error, tool=tool, arguments=arguments, rules=rules, now=now)
