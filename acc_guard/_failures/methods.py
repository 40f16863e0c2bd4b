"""Finds the HTTP method of a failed request. Where a request has none, GET stands for reading and POST for writing."""

import re

from acc_guard._failures.foreign import attempt, attribute, leaves, text_of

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
