"""Tells whether a value that a tool returned is an error or a result.

This file reads fields, and ``error_texts`` reads texts. Both run on every successful call, so each path first tries to
say "no" with a look-up or two. ``read_data`` then excuses an error that the tool has only read.
"""

import re
from collections.abc import Mapping, Set
from functools import cache
from typing import Any

from acc_guard._failures.error_texts import is_complaint, is_error_text, may_be_error
from acc_guard._failures.untrusted import EXIT_KEYS, STATUS_KEYS, attribute, fields_of, parse

_FLAGS = ("ok", "success", "succeeded", "successful")
_ERROR_FLAGS = ("isError", "is_error")
_ERRORS = ("error", "errors", "Error", "error_message", "errorMessage", "errcode", "error_code")
# The signature reads STATUS_KEYS and is a stored format, so further names go here.
_STATUSES = frozenset(
    (
        *STATUS_KEYS,
        *("httpCode", "http_code", "httpStatusCode", "http_status_code", "responseCode", "response_code"),
        *("StatusCode", "statuscode"),
    )
)
_HTTP_STATUSES = _STATUSES - {"status", "code"}
_DECIDING = frozenset((*_FLAGS, *_ERROR_FLAGS, *_ERRORS, *EXIT_KEYS, *_STATUSES, "content", "type"))
_DECIDING_BUT_STATUS = _DECIDING - {"status"}
# The fields of an error or of an HTTP response. A status beside any other field belongs to a record.
_ENVELOPE = frozenset(
    (
        *_DECIDING,
        *("message", "msg", "reason", "detail", "details", "title", "instance", "body", "text", "data", "headers"),
        *("method", "path", "timestamp", "request_id", "requestId", "traceId", "statusText", "documentation_url"),
        *("retry_after", "result", "object", "param", "more_info", "hint"),
        *("errmsg", "error_msg", "errorType", "stackTrace", "extensions"),
    )
)
ERROR_FIELDS = _ENVELOPE | {"stdout", "stderr", "output", "url", "error_type", "retryable", "traceback"}
_NO_ERROR = frozenset({"", "none", "null", "false", "0", "ok", "success", "no error"})
_SCALARS = frozenset({type(None), bool, int, float})
_SUSPECT_WORDS = frozenset({"error", "failed", "failure", "fail", "text"})
_SUCCESS_WORDS = frozenset(
    spelt for word in ("success", "succeeded", "ok", "completed") for spelt in (word, word.title(), word.upper())
)
_WRAPPED = ("result", "data", "output", "response", "body", "structuredContent")
_IDENTITY = r"id|ID|uuid|(?!request|trace|correlation|session|execution|sandbox|tool_?[cC]all)\w+(?:_id|Id)"
_FEW_FIELDS = 24
_MAX_JSON = 65_536
_MAX_BLOCKS = 4


def is_failure(result: object) -> bool:
    """Return whether a returned value reports that the call itself failed."""
    try:
        if type(result) is str:
            return may_be_error(result) and _text_failed(result)
        if type(result) is dict:
            if len(result) <= _FEW_FIELDS and _DECIDING_BUT_STATUS.isdisjoint(result):
                status = result.get("status")
                # Most records have no status, or a word such as "shipped".
                if status is None or (type(status) is str and status[:1] not in "eEfF45"):
                    return status in _SUCCESS_WORDS and _wraps_failure(result)
            return _fields_failed(result)
        return type(result) not in _SCALARS and _other_failed(result)
    except Exception:  # noqa: BLE001 - a result that cannot be read is the tool's to keep
        return False


def carries_data(result: object) -> bool:
    """Return whether a failed result holds more than its error, such as the items that were sent before it."""
    fields = _as_fields(result)
    return any(value for name, value in fields.items() if name in ("data", "result") or name not in ERROR_FIELDS)


def echoes_argument(result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether what looks like the error is the caller's own text, handed back."""
    said = _as_fields(result).get("error", result)
    return isinstance(said, str) and any(type(value) is str and value == said for value in arguments.values())


def _as_fields(result: object) -> Mapping[Any, Any]:
    if isinstance(result, str):
        result = parse(result) if result.lstrip()[:1] == "{" and len(result) <= _MAX_JSON else None
    return result if isinstance(result, dict) else {}


def fields_in(result: object) -> Mapping[Any, Any]:
    """Return the fields of a dict, an object or JSON text, also from inside a message or its one text block."""
    for _ in range(_MAX_BLOCKS):
        if isinstance(result, list) and len(result) == 1:
            result = result[0]
        fields = fields_of(result) or _as_fields(result)
        is_message = "tool_call_id" in fields or isinstance(fields.get("content"), list)
        if fields.get("type") == "text":
            result = fields.get("text")
        elif is_message and not states_failure(fields):
            result = fields.get("content")
        else:
            return fields
    return {}


def states_failure(fields: Mapping[Any, Any]) -> bool:
    """Return whether a flag or a code says that the call failed, as an `error` field alone does not."""
    get = fields.get
    return (
        any(get(name) is False for name in _FLAGS)
        or any(get(name) is True for name in _ERROR_FLAGS)
        or any(_is_error_status(get(name)) for name in _STATUSES)
        or (any(get(name) for name in EXIT_KEYS) and _has_streams(fields))
    )


def says_success(fields: Mapping[Any, Any]) -> bool:
    get = fields.get
    return (
        any(get(name) is True for name in _FLAGS)
        or any(get(name) is False for name in _ERROR_FLAGS)
        or (isinstance(status := get("status"), str) and status in _SUCCESS_WORDS)
        or any(get(name) == 200 for name in _STATUSES)
    )


def has_identity(fields: Mapping[Any, Any]) -> bool:
    """Return whether the fields describe one thing, such as a job, and not the request that was just made."""
    return "jsonrpc" not in fields and any(isinstance(name, str) and re.fullmatch(_IDENTITY, name) for name in fields)


def wrapped_in(fields: Mapping[Any, Any]) -> list[Any]:
    return [fields[name] for name in _WRAPPED if fields.get(name)]


def _has_streams(fields: Mapping[Any, Any]) -> bool:
    return "stdout" in fields or "stderr" in fields


def _wraps_failure(fields: Mapping[Any, Any]) -> bool:
    """Return whether a wrapper that says "success" holds the reply of a step that failed."""
    for name in _WRAPPED:
        if name in fields and _is_failed_reply(fields[name]):
            # What a program that succeeded has printed is data, and so is the last result of a job.
            return says_success(fields) and not has_identity(fields) and not any(key in fields for key in EXIT_KEYS)
    return False


def _is_failed_reply(inner: object) -> bool:
    if type(inner) is str and inner[:40].lstrip()[:1] != "{":
        # Any other text may be the content of a file.
        return is_complaint(inner)
    if not isinstance(inner, dict | str | list) or not is_failure(inner):
        return False
    fields = fields_in(inner)
    return bool(fields) and (_has_streams(fields) or not has_identity(fields))


def _text_failed(text: str) -> bool:
    start = text[:40].lstrip()
    if start[:1] in "[(" and (pair := re.match(r"""[\[(]\s*[fF]alse,\s*["']""", text[:40])):
        return is_error_text(text[pair.end() :].rstrip("\"'])\n"))
    if not start.startswith(("{", "[{", "[\n")) or not text[-40:].rstrip().endswith(("}", "]")):
        return is_error_text(text)
    # Of all lists, only one of text blocks or of one bare error can fail.
    if start[0] == "[" and "text" not in text[:60] and "error" not in text[:60]:
        return False
    if len(text) > _MAX_JSON:
        return _fields_failed(_outer_fields(text))
    # Parsing costs more than the whole budget.
    return (
        _failing_pair().search(text) is not None
        and not isinstance(data := parse(text, copy=False), str)
        and is_failure(data)
    )


@cache
def _failing_pair() -> re.Pattern[str]:
    """Return a pattern that matches at the colon of any field that could make JSON, or a dict's repr, a failure."""
    return re.compile(
        r""":(?:(?<=ok.:)|(?<=cess.:)|(?<=ceeded.:)|(?<=ssful.:))\s*[fF]"""
        r"""|:(?:(?<=rror.:)|(?<=rrors.:)|(?<=r_message.:)|(?<=rMessage.:))\s*+(?![nNfF]|\[\]|""|'')"""
        r"""|:(?:(?<=ode.:)|(?<=tatus.:))\s*["']?(?:-\d|[1-9](?!00\b)|[45]00|(?i:error|fail))"""
        r"""|:(?<=text.:)|:(?<=\\":)(?:(?<=rror..:)|\s*f|(?:(?<=ode..:)|(?<=tatus..:))\s*[-1-9\\])"""
        r"""|:(?:(?<=result.:)|(?<=output.:))\s*["'](?:bwrap|sandbox|Sandbox|The sandbox|Tool )"""
    )


def _outer_fields(text: str) -> dict[str, object]:
    """Return the scalar fields at the start and the end of JSON that is too long to parse."""
    fields: dict[str, object] = {}
    opening, closing = text[:400].lstrip()[1:].split(","), text[-400:].rstrip()[:-1].split(",")
    for parts in (opening, reversed(closing)):
        for part in parts:
            if not isinstance(field := parse(f"{{{part.strip()}}}"), dict):
                break
            fields.update(field)
    if re.match(r'\s*\{\s*"error": ?"[^"]', text[:40]):
        fields["error"] = True
    # A program's exit code may lie between two long streams.
    if '"stdout"' in text[:400] and (code := re.search(r'"(?:exit|return)_?[cC]ode": ?(-?\d{1,9})', text[-_MAX_JSON:])):
        fields["exit_code"] = int(code[1])
    return fields


def _fields_failed(fields: Mapping[Any, Any]) -> bool:
    names = (
        _DECIDING.intersection(fields) if len(fields) <= _FEW_FIELDS else {name for name in _DECIDING if name in fields}
    )
    succeeded = suspect = False
    for name in names:
        value = fields[name]
        if name in _FLAGS:
            if value is False:
                return True
            succeeded |= value is True
        elif name in EXIT_KEYS and type(value) is int:
            if value:
                return True
            succeeded = True
        elif name in _ERROR_FLAGS and value is True:
            return True
        elif type(value) is str and name not in _ERRORS:
            suspect |= value.lower() in _SUSPECT_WORDS if 3 < len(value) < 8 else value[:1] in ("4", "5")
        elif value is not None and not (type(value) is int and value in (0, 200)):
            suspect = True
    if suspect and not succeeded and _implies_failure(fields, names):
        return True
    if suspect and succeeded and fields.keys() <= _ENVELOPE and _says_otherwise(fields, names):
        return True
    return _wraps_failure(fields)


def _says_otherwise(fields: Mapping[Any, Any], names: Set[str]) -> bool:
    """Return whether an HTTP status, or a reply in a text block, contradicts a flag of success beside it."""
    if not names.isdisjoint(EXIT_KEYS):
        return False
    return any(_is_error_status(fields[name]) for name in names & _HTTP_STATUSES) or (
        isinstance(content := fields.get("content"), list) and _is_failed_reply(content)
    )


def _implies_failure(fields: Mapping[Any, Any], names: Set[str]) -> bool:
    get = fields.get
    # WeChat, DingTalk and their like answer HTTP 200, with 0 as the code of success.
    if type(get("errcode")) is int and "errmsg" in fields:
        return bool(get("errcode"))
    if any(_holds_error(get(name)) for name in names if name in _ERRORS):
        # GraphQL and batch calls list errors beside what did succeed.
        return "error" in fields or (not get("data") and fields.keys() <= _ENVELOPE)
    status = get("status")
    if isinstance(status, str) and status.lower() == "error":
        return True
    if isinstance(status, str) and status.lower() in ("failed", "failure", "fail"):
        return fields.keys() <= _ENVELOPE
    if any(_is_error_status(get(name)) for name in names if name in _STATUSES):
        return fields.keys() <= _ENVELOPE or ("headers" in fields and "url" in fields)
    if get("type") == "text" and len(fields) <= 4:
        return isinstance(text := get("text"), str) and is_failure(text)
    # Half of MCP servers leave isError unset on an error.
    return isinstance(content := get("content"), list) and _blocks_failed(content)


def _holds_error(value: object) -> bool:
    if isinstance(value, str):
        return value[:20].strip().lower() not in _NO_ERROR
    if isinstance(value, dict):
        # Figures alone are a measurement of errors.
        said = any(type(item) not in (int, float) and item for item in value.values()) or "code" in value
        return said and str(value.get("code", "set")).lower() not in _NO_ERROR
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], str | dict)
    return value is True or isinstance(value, BaseException)


def _is_error_status(value: object) -> bool:
    if isinstance(value, str) and len(value) == 3 and value.isdecimal():
        value = int(value)
    return isinstance(value, int) and 400 <= value <= 599


def _blocks_failed(blocks: Any) -> bool:
    if not 0 < len(blocks) <= _MAX_BLOCKS:
        return False
    texts = []
    for block in blocks:
        kind, text = (
            (block.get("type"), block.get("text"))
            if type(block) is dict
            else (attribute(block, "type"), attribute(block, "text"))
        )
        if kind != "text" or not isinstance(text, str):
            return False
        texts.append(text)
    return is_failure(texts[0]) and (len(texts) == 1 or sum(map(len, texts)) < 2000)


def _other_failed(result: Any) -> bool:
    kind = type(result)
    if kind is list:
        if len(result) == 1 and type(result[0]) is dict and "error" in result[0]:
            return result[0].keys() <= _ENVELOPE and _fields_failed(result[0])
        return (
            bool(result) and type(result[0]) not in _SCALARS and type(result[0]) is not str and _blocks_failed(result)
        )
    if kind is tuple:
        if len(result) == 2 and result[0] is False:
            return is_failure(result[1])
        # LangChain's (content, artifact).
        return len(result) == 2 and type(result[0]) is list and _blocks_failed(result[0])
    if isinstance(result, BaseException):
        return True
    if isinstance(result, str):
        return is_failure(str.__str__(result))
    if isinstance(result, bytes):
        return len(result) < 2000 and is_failure(result.decode("utf-8", "replace"))
    if isinstance(result, Mapping):
        return _fields_failed(result)
    return _object_failed(result)


def _object_failed(result: object) -> bool:
    if type(code := attribute(result, "returncode", "exit_code")) is int:
        return code != 0
    if (
        isinstance(status := attribute(result, "status_code", "status"), int)
        and attribute(result, "headers") is not None
    ):
        return status >= 400
    if attribute(result, "tool_call_id") is not None:
        return status == "error" or is_failure(attribute(result, "content"))
    if isinstance(flag := attribute(result, *_ERROR_FLAGS), bool):
        return flag or _blocks_failed(attribute(result, "content") or ())
    return (fields := fields_of(result)) is not None and _fields_failed(fields)
