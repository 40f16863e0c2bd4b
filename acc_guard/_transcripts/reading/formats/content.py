"""The parts that messages of every format share. Any field may hold anything."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from acc_guard._records.codec import Json
from acc_guard._transcripts.reading.records import Broken, parse

_TEXT_BLOCKS = ("text", "input_text", "output_text", "")
_MAX_NAME = 200
# As seconds this is the year 5138, and as milliseconds 1973.
_MILLISECONDS = 1e11


def name(value: object) -> str:
    """An id, a role or a type."""
    if isinstance(value, str):
        return value[:_MAX_NAME]
    return str(value)[:_MAX_NAME] if type(value) is int else ""


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def blocks(content: object) -> list[Json]:
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def texts(content: object) -> list[str]:
    if isinstance(content, str):
        return [content]
    found = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            kind = block.get("type", "")
            block = block.get("text") if kind in _TEXT_BLOCKS else block.get("refusal")
            # The Assistants API wraps a text once more.
            block = block.get("value") if isinstance(block, dict) else block
        if isinstance(block, str):
            found.append(block)
    return found


def text(content: object) -> str:
    return "\n".join(texts(content)).strip()


def result_text(content: object) -> str:
    """A tool may also return plain data."""
    if isinstance(content, str):
        return content
    if content is None or (isinstance(content, list) and all("type" in table(block) for block in content)):
        return "\n".join(texts(content))
    try:
        return json.dumps(content, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return ""


def arguments(value: object) -> Mapping[str, Any]:
    """Arguments that are no object are kept as they came, so that two such calls can still be compared."""
    if isinstance(value, str) and value.strip():
        parsed = parse(value.encode(errors="replace"))
        value = value if isinstance(parsed, Broken) else parsed
    return value if isinstance(value, dict) else {"input": value} if value else {}


def moment(value: object) -> datetime | None:
    """From ISO 8601, which is UTC unless it says otherwise, or from seconds or milliseconds since 1970."""
    try:
        if isinstance(value, str):
            at = datetime.fromisoformat(value)
            return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return datetime.fromtimestamp(value / 1000 if value > _MILLISECONDS else value, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None
