"""Removes secrets from text."""

import re
from collections.abc import Mapping


def is_secret_name(name: str) -> bool:
    return bool(re.search(r"(?i)(api_?key|password|token|secret|authorization)$", name))


def printable(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def redact(text: str, *, arguments: Mapping[str, object] | None = None, limit: int = 16000) -> str:
    text = text[:limit]
    for name, value in (arguments or {}).items():
        if isinstance(value, str) and len(value) > 3 and is_secret_name(str(name)):
            text = text.replace(value, "[REDACTED]")
    return re.sub(r"(?i)\bsk-[\w-]{8,}|(?:(?<=key=)|(?<=token=)|(?<=bearer ))[^\s&'\"]+", "[REDACTED]", text)
