"""Escapes text that nobody has reviewed, so that it stays mere text in a prompt or a Markdown file."""

import json
import re

from acc_guard._failures.redact import printable
from acc_guard._failures.untrusted import shortened

OUR_MARK = re.compile(r"\[(?=\s*+/?\s*+acc-guard)", re.IGNORECASE)
_TAG = re.compile(r"<(?=[!/?|A-Za-z])")
_CLOSING_TAG = re.compile(r"<(?=[!/?|])")
_COMMENT_END = re.compile(r"(?<=--)>")
_LINK = re.compile(r"(?<=\])(?=[(:])")
_BLOCK_START = re.compile(r"^(?:\d{1,9}(?=[.)](?: |$))|(?=[#>|=]|[-+*_](?:[-+*_ ]|$)(?<!\*\*)|\*{3}|```|~~~))")


def line(text: str, limit: int | None = None) -> str:
    """Return one line that opens no tag or comment, and cannot pass for the guard's own words."""
    flat = OUR_MARK.sub("(", _short(text, limit))
    return _COMMENT_END.sub("&gt;", _TAG.sub("&lt;", flat))


def advice(text: str) -> str:
    """Escape a person's sentence as ``line`` does, but keep a placeholder such as <branch> readable."""
    return _COMMENT_END.sub("&gt;", _CLOSING_TAG.sub("&lt;", OUR_MARK.sub("(", printable(text))))


def quoted(text: str, limit: int | None = None) -> str:
    """Return the escaped line in double quotes, which nothing in it can close."""
    return json.dumps(line(text, limit), ensure_ascii=False)


def markdown(text: str, limit: int | None = None) -> str:
    """Return one line that starts no heading, list, fence or table, and makes no link or image."""
    return _BLOCK_START.sub(r"\g<0>\\", _LINK.sub(r"\\", line(text, limit)), count=1)


def cell(text: str, limit: int | None = None) -> str:
    """Return the escaped line as a cell of a Markdown table."""
    return _LINK.sub(r"\\", line(text, limit).replace("\\", "\\\\").replace("|", "\\|"))


def _short(text: str, limit: int | None) -> str:
    flat = printable(text)
    return flat if limit is None else shortened(flat, limit)
