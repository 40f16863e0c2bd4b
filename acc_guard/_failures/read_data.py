"""Tells whether an error in a result is only what the tool has read: the content of a file, or a field of a record."""

import re
from collections.abc import Mapping
from typing import Any

from acc_guard._failures.patterns import table
from acc_guard._failures.returned import ERROR_FIELDS, fields_in, has_identity, says_success, states_failure, wrapped_in

_MAX_FILE_TEXT = 2000
_FILE_READER = (
    r"(?:^|__)(?:read|cat|tail)$|(?:^|_)(?:file|log)_read(?:er)?(?:_tool)?$"
    r"|(?:^|_)(?:read|get|view|cat|open|tail|show)_?(?:(?!and_)[a-z]+_){0,2}(?:log)?(?:file|log)s?"
    r"(?:_(?:contents?|text|lines?|tail|range|chunk|tool))?$"
)
_OF_THE_HOST = r"Error (?:executing|calling|invoking) tool|MCP error|<tool_use_error>"
_OF_READING = (
    r"(?i)\b(?:file|directory|folder|path|parameter|argument|offset|line range|ENOENT|EACCES|EISDIR|ENOTDIR)\b"
    r"|(?:FileNotFound|IsADirectory|Permission|UnicodeDecode)Error|(?:permission|access) denied|codec can't decode"
    r"|\b(?:logs? (?:not found|does not exist)|no (?:such )?logs?\b|(?:read|open|fetch|get)\w* (?:the )?logs?\b)"
    r"|^(?:error: )?(?:404:? )?not found\W*$|文件|目录|路径"
)
_PATH = r"(?<![\w:/])(?:[\w.~-]*[/\\])+[\w.-]+|(?<=['\"`])[\w-]+\.\w+(?=['\"`])"


def is_file_content(tool: str, result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether a text that reads like an error is what the tool has read from a file or a log."""
    if not _shows_a_file(tool) or (text := _bare_text_of(result)) is None or re.match(_OF_THE_HOST, text):
        return False
    # Each frame of a traceback names a file, and only its last line says what went wrong.
    said = (text.rpartition("\n")[2] if text.startswith("Traceback") else text)[:_MAX_FILE_TEXT]
    paths = (value for value in arguments.values() if isinstance(value, str) and re.search(r"[./\\]\w", value))
    names = [re.split(r"[/\\]", path.rstrip("/\\"))[-1][:255] for path in paths]
    if any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", said) for name in names):
        return False
    is_of_another_file = bool(names and re.search(_PATH, said))
    return is_of_another_file or not re.search(_OF_READING, said)


def _shows_a_file(tool: str) -> bool:
    """Return whether the tool's name says that it returns the content of a file or a log."""
    return bool(re.search(_FILE_READER, re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", tool[-80:]).lower()))


def _bare_text_of(result: object) -> str | None:
    """Return the result's text, or None if it has fields of its own, such as an exit code, which no file gives."""
    if isinstance(result, list) and result:
        result = result[0]
    if isinstance(result, dict) and result.get("type") == "text":
        result = result.get("text")
    if isinstance(result, bytes):
        result = result.decode(errors="replace")
    return result.strip() if isinstance(result, str) else None


# A record's `error` field is about the job or the order, and not about the call that fetched it.

_STAGES = table("""
    bounced canceled cancelled completed crashed done errored failed failure finished pending queued retrying running
    stopped succeeded terminated
""")
_ABOUT_THE_CALL = ERROR_FIELDS | {"suggestion"}
_MAX_WRAPPERS = 3


def is_record(result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether a result describes a thing that has an error. For a write, that error is still the call's own."""
    fields = fields_in(result)
    for _ in range(_MAX_WRAPPERS):
        if says_success(fields) and not states_failure(fields) and (inner := wrapped_in(fields)):
            fields = fields_in(inner[0])
    if states_failure(fields):
        return False
    is_named = has_identity(fields) or "name" in fields
    if _is_stage(fields.get("state")) or (is_named and _is_stage(fields.get("status"))):
        return True
    # An error reply often repeats what was asked, and that is no data.
    asked = [value for value in arguments.values() if isinstance(value, str | int)]
    own = [name for name, value in fields.items() if name not in _ABOUT_THE_CALL and value and value not in asked]
    return is_named and len(own) >= 2


def _is_stage(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in _STAGES
