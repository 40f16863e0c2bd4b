"""Makes the signature: one string for all failures with one cause.

The text is reduced to what it states, freed of what hosts wrap around it, redacted, stripped of values, and hashed.
This is a stored format. It shares no table with the classifier, so that a better rule re-keys nothing. Any change that
alters a signature needs a new VERSION, also one to ``untrusted.parse`` or ``untrusted.visible_text``.
"""

import ast
import hashlib
import json
import re
from collections.abc import Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any
from urllib.parse import quote, quote_plus

from acc_guard._failures.patterns import compiler, table
from acc_guard._failures.redact import redact
from acc_guard._failures.untrusted import (
    EXIT_KEYS,
    STATUS_KEYS,
    clip,
    is_page,
    leaves,
    parse,
    read_or_default,
    text_of,
    visible_text,
    without_joiners,
)

VERSION = 1

# Of a payload, only the fields that state the failure count.

# These keys are in lower case, without underscores, and in the order in which they are read.
_CAUSE_KEYS = (
    *("errcode", "errorcode", "code", "status", "errortype", "type", "error", "errors", "err", "exception"),
    *("errormessage", "errormessages", "errordescription", "errmsg", "errormsg", "message", "msg", "reason"),
    *("detail", "details", "cause", "stderr"),
)
_OUTPUT_KEYS = (
    *("title", "description", "loc", "param", "field"),
    *("stdout", "output", "content", "text", "body", "result", "response", "data"),
)
_LABELS = ("errcode", "errorcode", "code", "status", "errortype", "type")
_EMPTY_WORDS = frozenset({"error", "failed", "failure", "fail", "text", "about:blank"})


def status_in(payload: Any) -> int | None:
    """Return the HTTP status of 400 or more that the payload, or the error inside it, carries."""
    for _ in range(4):
        if not isinstance(payload, dict):
            break
        for key in STATUS_KEYS:
            value = payload.get(key)
            if str(value)[:4].isdecimal() and len(str(value)) == 3 and 400 <= int(value or 0) <= 599:
                return int(value or 0)
        payload = payload.get("error") or payload.get("response")
    return None


def exit_code_in(payload: Any) -> int | None:
    """Return the exit code that the payload carries."""
    codes = (payload.get(key) for key in EXIT_KEYS) if isinstance(payload, dict) else ()
    return next((code for code in codes if type(code) is int), None)


def statement(payload: Any) -> str:
    """Return the parts of a JSON-like value that state the failure, without the ids and echoed input around them."""
    if isinstance(payload, str):
        payload = parse(payload)
    text = _stated(payload, 0)
    if not text and isinstance(payload, dict | list) and payload and exit_code_in(payload) is None:
        text = "" if status_in(payload) else json.dumps(payload, ensure_ascii=False, sort_keys=True)
    if status := status_in(payload):
        text = f"HTTP {status}: {text}".removesuffix(": ")
    if code := exit_code_in(payload):
        text = f"{text}\nExit code {code}".lstrip()
    return text


def _stated(value: Any, depth: int) -> str:
    if depth > 6 or value is None or isinstance(value, bool):
        return ""
    if isinstance(value, str):
        value = parse(value)
    if isinstance(value, list):
        return "\n".join(filter(None, (_stated(item, depth + 1) for item in value[:10])))
    if not isinstance(value, dict):
        return visible_text(value) if isinstance(value, str) and is_page(value) else str(value).strip()
    fields = {name.lower().replace("_", ""): item for name, item in value.items()}
    parts = _stated_fields(fields, _CAUSE_KEYS, depth)
    # Test runners print their failures on stdout, beside whatever warning went to stderr.
    if "stdout" in fields:
        parts = _stated_fields(fields, ("stdout",), depth) | parts
    elif parts.keys() <= set(_LABELS):
        parts |= _stated_fields(fields, _OUTPUT_KEYS, depth)
    else:
        parts |= _stated_fields(fields, ("loc", "param", "field"), depth)
    if not parts and depth:
        # Errors by field name: {"email": ["is invalid"]}.
        named = ((name, _stated(item, depth + 1)) for name, item in sorted(value.items()))
        return "\n".join(f"{name}: {text}" for name, text in named if text and text.lower() not in _EMPTY_WORDS)
    texts = list(dict.fromkeys(parts.values()))
    return ("\n" if any("\n" in text for text in texts) or "stdout" in fields else ": ").join(texts)


def _stated_fields(fields: dict[str, Any], keys: tuple[str, ...], depth: int) -> dict[str, str]:
    parts = {}
    for key in keys:
        text = _stated(fields.get(key), depth + 1)
        if key in _LABELS and text.lstrip("-").isdecimal():
            text = "" if status_in({"code": text}) else f"code {text}"
        if text and text.lower() not in _EMPTY_WORDS:
            parts[key] = text
    return parts


# Hosts wrap a tool's error in words of their own, which are no part of its cause.

_MAX_DEPTH = 8
_NAME = r"['\"`]?[\w.:/-]{1,200}?['\"`]?"
# Each matches a whole text, and its group is what was wrapped.
_WRAPPINGS = (
    r"<tool_use_error>(.*)</tool_use_error>",  # Claude Code
    r"(.*)\n Please fix your mistakes\.",  # LangGraph
    rf"Error executing tool {_NAME} with kwargs [^\n]* with error:\n(.*)\n Please fix the error and try again\.",
    rf"Tool {_NAME} failed after \d+ attempts? with (.*)\. Please try again\.",  # LangChain's retries
    rf"Error (?:executing|calling) tool(?: {_NAME})?: (.*)",  # MCP servers
    r"MCP error -32603: (.*)",
    r"An error occurred while running the tool\. Please try again\. (.*)",  # OpenAI Agents
    r"(.*)\n\nFix the errors and try again\.",  # Pydantic AI
    r"Traceback \(most recent call last\):\r?\n(?: [^\n]*+\n)++(?:(?:[a-z_]\w*+\.)++(?=[A-Z]))?(.*)",
    r"(?i:error):\s(.*)",
)
_CLASS = r"(?:\w{1,40}\.){0,5}(\w{0,60}(?:Error|Exception)):\s(.*)"
_STRING = r"""(?P<quote>['"])(?:(?!(?P=quote))[^\\\n]|\\[\\'nrtxuU]){0,8000}+(?P=quote)"""
_REPR = rf"(?P<name>[A-Z]\w{{0,80}})\((?:(?:(?P<errno>\d{{1,5}}), )?(?P<string>{_STRING}),?)?\)"


def unwrapped(text: str) -> tuple[list[str], str]:
    """Return the exception classes that an error's text opens with, outermost first, and the message behind them."""
    classes = []
    for _ in range(_MAX_DEPTH):
        text = _as_printed(text.strip())
        if found := next(filter(None, (re.fullmatch(each, text, re.DOTALL) for each in _WRAPPINGS)), None):
            text = found[1]
        elif found := re.fullmatch(_CLASS, text, re.DOTALL):
            classes.append(found[1])
            text = found[2]
        else:
            break
    return classes, text


def _as_printed(text: str) -> str:
    """Rewrite an exception's ``repr`` as the last line of a traceback, and leave any other text as it is."""
    if not (found := re.fullmatch(_REPR, text)):
        return text
    name, errno, string = found.group("name", "errno", "string")
    # A KeyError prints its key with the quotes.
    message = string if name == "KeyError" or not string else read_or_default(lambda: ast.literal_eval(string), string)
    message = f"[Errno {errno}] {message}" if errno else (message or "").strip()
    return f"{name}: {message}" if message else name


# The signature is the hash of what is left once values and noise are gone.

_LIMIT = 8000
_MAX_LINES = 6
_VALUE = "<value>"
_VAGUE_CLASSES = frozenset({"Exception", "ValueError", "RuntimeError", "ToolError", "ToolException"})
_WORD = r"[\u3040-\u9fff]{1,2}|[^\W\d]+"
_WORDS_OF_A_CAUSE = 3

_REASONS = (
    "bad|unauthori|payment|forbidden|not |method|proxy|request|conflict|gone|precondition|payload|content|unsupported"
    "|unprocessable|locked|too |unavailable|internal|service|gateway|client error|server error|overloaded|invalid"
)
# A number that names the failure stays; every other number is a value.
_CODE = (
    r"(?i:(?<![a-z])(?:status(?:[ _]?code)?|http(?:/\d(?:\.\d)?)?|returned|responded(?: with)?|response|failed with)"
    r"|Error|Exception|error|^)[\"']?[ :=(\['\"]{0,4}[1-5]\d\d(?![\w]|\.\d)"
    r"|(?i:errno|winerror|sqlstate|code|exit status|signal|curl:|ERROR(?= \d{4} \()"
    r"|ORA)[\"']?[ :=(\[-]{1,4}\d{1,7}(?![\w-]|\.\d)"
    rf"|(?<![\w./#-])[45]\d\d(?= \(?(?i:{_REASONS}))(?<!(?i:id ).{{3}})"
    r"|(?:(?<=: )|(?<=\()|(?<=\[))[45]\d\d(?=[)\]]|$)"
    r"|(?<![\w-])(?:TS|CS|E)\d{4}(?!\w)"
)
_SEGMENT = r"[\w.@%+~=$\[\]\u0080-\u2fff\u4e00-\u9fff-]"
_MASKS = {
    "url": r"(?<![\w+])[A-Za-z][\w+]{1,20}://[^\s'\"<>\u3000-\u303f\uff00-\uffef]*[^\s'\"<>.,:;)\u3000-\u303f\uff00-\uffef]",
    "email": r"(?<![\w.+-])[\w.+-]{1,64}+@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5}",
    "time": (
        r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun), \d\d? \w{3} \d{4}(?: [\d:]{8} \w{3})?"
        r"|(?<![\w/])\d{4}[-/]\d\d?[-/]\d\d?(?:[T ]\d\d[:-]\d\d(?:[:-]\d\d)?(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?)?"
        r"|(?<![\w/])\d\d?/\d\d?/\d{2,4}"
    ),
    "code": _CODE,
    "path": (
        r"(?<!\w)[A-Za-z]:[\\/][^\s'\"<>|:]*"
        rf"|(?<![\w/<.@~-])(?:~|\.\.?)?(?:/{_SEGMENT}++)++/?(?:\?[^\s'\"]*)?"
        rf"|(?<![\w/.@%+~=$\[\]-])[\w.-]++(?:(?:/[\w.-]++){{2,}}+|/[\w-]++\.\w{{1,5}})"
    ),
    "host": (
        r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}|localhost)(?::\d{1,5})?|\[[0-9a-f:]{2,39}\]:\d{1,5}"
        r"|(?<=host=')[^'\s]+"
    ),
    "id": (
        r"(?<![A-Za-z0-9])(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|0x[0-9a-fA-F]+"
        r"|(?=[a-f]{0,63}\d)(?=\d{0,63}[a-f])[0-9a-f]{6,}+"
        r"|(?=[A-Z]{0,30}\d)(?=\d{0,30}[A-Z])(?!SHA|AES|RFC|ISO|UTF)[A-Z0-9]{6,}+"
        r"|(?=[A-Za-z]{0,40}\d{1,40}[A-Za-z]{1,40}\d|[A-Za-z]{1,40}\d{4})(?!\d+(?:ms|[hms])\d)[A-Za-z0-9]{8,}+"
        r"|(?<=[a-z]_)(?=[a-z0-9]{0,30}[A-Z])[A-Za-z0-9]{14,}+|tmp[a-z0-9_]{8})(?![A-Za-z0-9])"
        r"|(?<![\w*-])[\w-]*+\*{3,}+\w+"
    ),
    "n": (
        r"(?<![A-Za-z0-9])(?:\d++(?:[.,:]\d++)*+(?:ms|[hms](?![A-Za-z]))?)++"
        r"(?: ?(?:[KMGT]i?B|seconds?|minutes?|hours?)\b)?"
    ),
}
# What differs from one occurrence to the next and says nothing of the cause.
_NOISE = (
    r"(?i:(?:request|trace|correlation|activity|ray|host)[ _-]?id)[\"']?[:=] ?[\"']?[\w.:/+=-]+",
    r"input_value=[^\n]{0,400}?, input_type=\w+",
    r"(?s:\n\nFailed validating .*)",
    r"(?m:^[ \t]*For (?:more|further) information[^\n]*)",
    r"(?m:^\[(?:SQL|parameters): [^\n]*)",
    r"(?m:^[ |]*File \"[^\n]*(?:\n[ |]{4}[^\n]*)*)",
    r"(?m:^[ \t]+at [^\n]*)",
    r"Traceback \(most recent call last\):",
)
_ERROR_LINE = r"(?i)error|exception|fail|fatal|panic|denied|refused|invalid|cannot|not found|exit code|^E  |错误|失败"
# Words that errors are made of. As an argument's value, one is removed only where it is quoted.
_COMMON_WORDS = table("""
    access account address all already and api any are argument arguments attribute auth available bad body but call
    can cannot channel client closed code column command connect connection content could create data database date
    default delete denied directory does empty error errors exception exceeded exist exists exit expected expired fail
    failed failure false fatal fetch field file for forbidden format found from gateway get got has host http https
    index input int integer internal invalid issue item json key large limit line list long many message method
    missing model module must name network none not null number object open operation option order out output page
    parameter path payment permission port post process property put query quota rate read record refused remote
    request requests required reset resource response result retry search send server service should status str string
    such syntax table text the this time timed timeout token too tool true type unable unauthorized unavailable
    unexpected unknown update url user valid validation value was with write you your
""")
_MASK = tuple(f"(?P<{name}>{pattern})" for name, pattern in _MASKS.items())
_any_of = compiler(re.ASCII | re.MULTILINE)


def mask_values(text: str) -> str:
    """Return the text with URLs, paths, addresses, times, ids and numbers replaced by their kind. Error codes stay."""
    return _any_of(*_MASK).sub(
        lambda match: match[0] if match.lastgroup == "code" else f"<{match.lastgroup}>", clip(text, 16000)
    )


def signature_of(text: str, arguments: Mapping[str, object] | None = None) -> str:
    """Return sixteen hex digits that are equal for failures with one cause, whatever their secrets and values."""
    classes, message = unwrapped(statement(text_of(text)))
    text = without_joiners(redact(statement(message), arguments=arguments, limit=_LIMIT))
    text = mask_values(_without_arguments(re.sub("|".join(_NOISE), " ", text), arguments))
    # One mark for every kind of value, so that order 12 and order "abc" fail alike.
    text = re.sub(rf"""[#@]?(?:<(?:value|{"|".join(_MASKS)})>|\[REDACTED\])""", "\0", text)
    text = re.sub(r"""["'`]?\0(?:["'`/:,.\\ _-]{0,4}\0)*+["'`]?""", "\0", text)
    # The repr of an OSError lacks the file's name.
    text = _significant_lines(re.sub(r"\A(\[Errno \d+\] [^:\n]+): \0\Z", r"\1", text))
    # Many hosts record a message without its class, so a class counts only where the message says too little.
    if len(re.findall(_WORD, text)) < _WORDS_OF_A_CAUSE:
        text = ": ".join([*(name for name in classes if name not in _VAGUE_CLASSES), text])
    return hashlib.sha256(f"{VERSION}\n{text}".encode()).hexdigest()[:16]


def _significant_lines(text: str) -> str:
    """Return the distinct lines as one line. Of a long output, only the last lines that speak of an error are kept."""
    lines = list(dict.fromkeys(filter(None, (" ".join(line.split()).strip(" :=_-") for line in text.splitlines()))))
    if len(lines) > _MAX_LINES:
        # In a long output the progress lines vary from run to run.
        lines = ([line for line in lines if re.search(_ERROR_LINE, line)] or lines)[-2 * _MAX_LINES :]
    return " ".join(lines)


def _without_arguments(text: str, arguments: object) -> str:
    values = {text_of(value).strip() for _, value in leaves(arguments) if _is_echoed(value)}
    values |= {found[1] for value in values if (found := re.match(r"\w{2,10}://([\w.-]{4,253})", value))}
    spellings = {spelling for value in values if 0 < len(value) <= _LIMIT for spelling in _spellings(value)}
    present = sorted((value for value in spellings if value in text), key=lambda value: (-len(value), value))
    patterns = [_occurrence(value, text) for value in present[:100]]
    if not patterns:
        return text
    # URLs and paths are masked whole later; a value cut out of one would leave its pieces behind.
    whole = "|".join(_MASKS[name] for name in ("url", "email", "path"))
    spans = [match.span() for match in re.finditer(whole, text, re.ASCII)]

    def replace(match: re.Match[str]) -> str:
        inside = any(start <= match.start() and match.end() <= end for start, end in spans)
        return match[0] if inside else _VALUE

    return re.sub("|".join(patterns), replace, text)


def _is_echoed(value: object) -> bool:
    # Numbers are masked anyway. Any other object is left alone: printing it may take long.
    return issubclass(type(value), str | PurePath | Enum)


def _spellings(value: str) -> set[str]:
    if len(value) > 500:
        return {value, repr(value)[1:-1]}
    data = value.encode(errors="replace")
    return {value, repr(value)[1:-1], json.dumps(value)[1:-1], quote(data), quote_plus(data)}


def _occurrence(value: str, text: str) -> str:
    """Return the pattern for the places where the text echoes this value, as opposed to using the same word."""
    literal = re.escape(value)
    if value.isdecimal():
        # Numbers are masked anyway, unless they are the status.
        return "(?!)"
    if any(f"{opening}{value}{closing}" in text for opening, closing in ("''", '""', "``", "“”", "‘’")):
        # Followed by a colon and a value, a quoted word is a key.
        return rf"""(?<=["'`“‘]){literal}(?=["'`”’])(?!["']: ?["'{{\[\d])"""
    words = re.findall(r"[a-z]+|[^a-z\s]", value.lower())
    if all(word in _COMMON_WORDS or word.isdecimal() for word in words) or (len(value) < 3 and value.isascii()):
        return rf"(?<=[a-z]: ){literal}$" if len(value) < 3 else "(?!)"
    return rf"(?<![A-Za-z0-9_]){literal}(?![A-Za-z0-9_])" if len(value) > 1 else "(?!)"
