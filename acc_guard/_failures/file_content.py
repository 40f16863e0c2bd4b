"""Tells an error that a file holds from the failure of the tool that reads it."""

import re
from collections.abc import Mapping

from acc_guard._failures.returned import is_failure

_MAX_TEXT = 2000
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


def has_failed(tool: str, result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether a result that nothing has flagged reports the failure of this call."""
    return is_failure(result) and not is_file_content(tool, result, arguments)


def is_file_content(tool: str, result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether a text that reads like an error is what the tool has read from a file or a log."""
    if not _shows_a_file(tool) or (text := _text_of(result)) is None or re.match(_OF_THE_HOST, text):
        return False
    # Each frame of a traceback names a file, and only its last line says what went wrong.
    said = (text.rpartition("\n")[2] if text.startswith("Traceback") else text)[:_MAX_TEXT]
    paths = (value for value in arguments.values() if isinstance(value, str) and re.search(r"[./\\]\w", value))
    names = [re.split(r"[/\\]", path.rstrip("/\\"))[-1][:255] for path in paths]
    if any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", said) for name in names):
        return False
    is_of_another_file = bool(names and re.search(_PATH, said))
    return is_of_another_file or not re.search(_OF_READING, said)


def _shows_a_file(tool: str) -> bool:
    """Return whether the tool's name says that it returns the content of a file or a log."""
    return bool(re.search(_FILE_READER, re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", tool[-80:]).lower()))


def _text_of(result: object) -> str | None:
    """Return None for a result with fields of its own, such as an exit code, since no file gives those."""
    if isinstance(result, list) and result:
        result = result[0]
    if isinstance(result, dict) and result.get("type") == "text":
        result = result.get("text")
    if isinstance(result, bytes):
        result = result.decode(errors="replace")
    return result.strip() if isinstance(result, str) else None
