"""Tells a tool that broke off by accident, or whose cause is hidden, from one that refused on purpose."""

import re

from acc_guard._failures.evidence import Evidence
from acc_guard._failures.phrases import search
from acc_guard._failures.prose import prose, without_echoes
from acc_guard._failures.rules import bugs
from acc_guard._failures.rules.order import decide
from acc_guard._failures.status import statuses_in
from acc_guard._failures.text import clean, clip
from acc_guard._failures.wrappings import unwrapped

_LIMIT = 8000
# All that a host says when it keeps the cause to itself.
_OPAQUE = (
    r"(?i)(?:error (?:executing|calling) tool(?: ['\"`]?[\w.:/-]+['\"`]?)?|an error occurred while running the tool"
    r"|(?:an? )?(?:unknown|unexpected|internal) error(?: occurred)?|tool (?:execution|call) failed"
    r"|something went wrong|error|)[.:]?(?: please try again\.)?"
)
_UNREADABLE_REPLY = r"""
    json ?decode; (unicode decode|decoding|content type|response validation|parse|unpickling) error(?! near)
    expecting (value|property name|§ delimiter); unterminated string; extra data: line; unexpected end of json
    unexpected token ~ json; invalid character ~ looking for beginning; codec cannot decode
    (cannot|failed to|error) (pars|decod|read|deserializ)\w* ~ (response|reply); incomplete (read|chunked|message body)
    (invalid|unexpected|malformed|empty|truncated|unreadable) (json )?(response|reply); chunked encoding
    (response|reply) ~ (truncated|cut off|not valid|not json); payload is not completed; output validation error
    invalid structured content
"""
# What Python and JavaScript say themselves. Hosts often report it without the exception's class.
_INTERPRETER = r"""
    has no attribute; is not (subscriptable|iterable|callable|a function); index out of range; indices must be
    not json serializable; values to unpack; cannot unpack; unsupported operand; not supported between; unhashable
    can only concatenate; division by zero; name § is not defined; cannot access local variable; not none type
    cannot read propert; cannot destructure; nil pointer; null pointer; argument must be; json object must be
    invalid literal for; cannot convert string to float; stop iteration; recursion error
"""
_ACCIDENT = (
    r"\b(?:Index|Attribute|Type|Name|UnboundLocal|ZeroDivision|Overflow|Reference)Error\b"
    r"(?![^\n]* must be |: fetch failed)"
)
# A key in capitals is an environment variable, and one with a space in it is a message.
_KEY = r"""(?:(['"])(?![A-Z][A-Z0-9_]+['"])[^\s'"]+\1|\d+)"""
# The call did not fit the function, so its body never started.
_BINDING = r"\(\) (?:missing \d+ required|got an unexpected keyword|got multiple values|takes )"
# Hosts name the model of a tool's arguments after the tool, and authors name theirs for what they hold.
_INPUT_MODEL = (
    r"call\[|[a-z]\w*+(?!\[)|\w*(?:Arguments|Args|Input|Param|Request|Schema|Settings|Config|Options|Create|Update)"
    r"|(?:Add|Book|Cancel|Delete|Edit|Fetch|Get|List|Pay|Read|Run|Search|Send|Set|Write)(?![a-z])"
)
_RESULT_MODEL = rf"validation errors? for (?:\w*(?:Response|Reply|Result|Output)\b|(?!{_INPUT_MODEL})\w)"


def broke_off(evidence: Evidence) -> bool:
    """Whether the failure is an accident in the tool's code, a reply that could not be read, or has no cause given."""
    text = clean(clip("\n".join(evidence.stated), _LIMIT))
    message = unwrapped(text)[1]
    if any(400 <= status < 500 for status in evidence.statuses or statuses_in(without_echoes(text))):
        return False
    whole = clean(clip("\n".join([text, *evidence.chain[1:]]), _LIMIT))
    if search(_UNREADABLE_REPLY, prose(without_echoes(whole))) or re.search(_RESULT_MODEL, whole):
        return True
    last = evidence.chain[0] if evidence.chain else re.split(r"\n {2,}[^\n]*", text)[-1]
    if _is_accident(last):
        return True
    if re.fullmatch(_KEY, message) and not evidence.chain:
        return True
    if len(evidence.chain) < 2 and re.fullmatch(_OPAQUE, message):
        return True
    # An accident that was being handled counts too, unless the tool put a cause of its own in its place.
    words = prose(without_echoes(last))
    refusal = decide(words, None) not in (None, bugs.EXCEPTION, bugs.SERVER) or search(r"unknown (?!error)", words)
    return not refusal and _is_accident(whole)


def _is_accident(text: str) -> bool:
    if re.search(_BINDING, text):
        return False
    bare = without_echoes(text)
    return bool(re.search(rf"\bKeyError(?:: |\(){_KEY}|{_ACCIDENT}", bare) or search(_INTERPRETER, prose(bare)))
