"""Reads what an error payload states: a returned dict, a response body, or the JSON text of either.

Signatures are made from ``statement``, so a change to what it returns needs a new ``signature.VERSION``.
"""

import ast
import json
import re
from typing import Any

from acc_guard._failures.foreign import MAX_TEXT, attempt, plain

EXIT_KEYS = ("exit_code", "exitCode", "returncode", "return_code", "returnCode", "exit_status", "exitcode")
STATUS_KEYS = ("status_code", "statusCode", "http_status", "httpStatus", "HTTPStatusCode", "status", "code")

# Lower case, without underscores, in the order in which they are read.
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
_MARKUP = re.compile(r"\s{0,20}<(?:!doctype|html|head|body|title|\?xml|!--)", re.IGNORECASE)
_UNSEEN = re.compile(r"<(script|style|svg)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(r"<[^<>]*+>")


def parse(text: str, *, copy: bool = True) -> Any:
    """The dict or list that the text spells as JSON or as a Python literal; else the text. A copy is bounded."""
    body = text.strip()
    if len(body) > MAX_TEXT or body[:1] + body[-1:] not in ("{}", "[]"):
        return text
    value = attempt(lambda: json.loads(body, strict=False), None)
    # Escapes are left to the JSON reader: on an invalid one the Python parser warns.
    if value is None and len(body) < 20_000 and "'" in body[:4] and not re.search(r"""\\[^\\nrt'"xu]""", body):
        value = attempt(lambda: ast.literal_eval(body), None)
    if not isinstance(value, dict | list):
        return text
    return plain(value) if copy else value


def visible_text(page: str) -> str:
    """What a reader sees of an HTML page, on one line."""
    return " ".join(_TAG.sub(" ", _UNSEEN.sub(" ", page)).split())


def is_page(text: str) -> bool:
    """Whether the text is an HTML or XML document."""
    return _MARKUP.match(text) is not None


def status_in(payload: Any) -> int | None:
    """The HTTP status of 400 or more that the payload, or the error inside it, carries."""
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
    """The exit code that the payload carries."""
    codes = (payload.get(key) for key in EXIT_KEYS) if isinstance(payload, dict) else ()
    return next((code for code in codes if type(code) is int), None)


def statement(payload: Any) -> str:
    """The parts of a JSON-like value that state the failure, without the ids and echoed input around them."""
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
    parts = _parts(fields, _CAUSE_KEYS, depth)
    # Test runners print their failures on stdout, beside whatever warning went to stderr.
    if "stdout" in fields:
        parts = _parts(fields, ("stdout",), depth) | parts
    elif parts.keys() <= set(_LABELS):
        parts |= _parts(fields, _OUTPUT_KEYS, depth)
    else:
        parts |= _parts(fields, ("loc", "param", "field"), depth)
    if not parts and depth:
        # Errors by field name: {"email": ["is invalid"]}.
        named = ((name, _stated(item, depth + 1)) for name, item in sorted(value.items()))
        return "\n".join(f"{name}: {text}" for name, text in named if text and text.lower() not in _EMPTY_WORDS)
    texts = list(dict.fromkeys(parts.values()))
    return ("\n" if any("\n" in text for text in texts) or "stdout" in fields else ": ").join(texts)


def _parts(fields: dict[str, Any], keys: tuple[str, ...], depth: int) -> dict[str, str]:
    parts = {}
    for key in keys:
        text = _stated(fields.get(key), depth + 1)
        if key in _LABELS and text.lstrip("-").isdecimal():
            text = "" if status_in({"code": text}) else f"code {text}"
        if text and text.lower() not in _EMPTY_WORDS:
            parts[key] = text
    return parts
