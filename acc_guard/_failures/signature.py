"""Signatures."""

import hashlib
import re
from collections.abc import Mapping

from acc_guard._failures.redact import redact

VERSION = 1


def mask(text: str) -> str:
    return re.sub(r"\b(?![45]\d\d\b)\d+", "<n>", re.sub(r"https?://[^\s'\"]+", "<url>", text))


def signature_of(text: str, arguments: Mapping[str, object] | None = None) -> str:
    text = mask(redact(text, arguments=arguments))
    for value in (arguments or {}).values():
        if isinstance(value, str) and len(value) > 1:
            text = text.replace(value, "<v>")
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
