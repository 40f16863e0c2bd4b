"""An answer as clauses in its author's own voice, apart from code and quotations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from acc_guard._checks.done.references import references

_MAX_CLAUSE = 1000
_AT_EACH_END = 300
_BREAK = re.compile(
    r"(?<=[.!?])\s+(?![a-z])|(?<=[。！？；])|;\s|\n|,?\s(?=(?:but|however|although|though)\b)|，(?=但|不过)"
)
_ASIDE = re.compile(r"\*\*|(?<!\w)__(?=\w+\s)|^\[[ xX]\]\s*")


@dataclass(frozen=True, slots=True)
class Clause:
    text: str
    in_list: bool = False
    block: str | None = None
    """The code block that directly follows it."""


def clauses(answer: str) -> list[Clause]:
    """A list's items continue the line that introduces them: "I created:" makes each item a claim."""
    found: list[Clause] = []
    lead, quoted, listed, heading = "", 0, 0, False
    for token in _parser().parse(answer):
        quoted += {"blockquote_open": 1, "blockquote_close": -1}.get(token.type, 0)
        listed += {"list_item_open": 1, "list_item_close": -1}.get(token.type, 0)
        heading = token.type == "heading_open" or (heading and token.type != "heading_close")
        if token.type in ("fence", "code_block") and found and not quoted and not found[-1].block:
            found[-1] = Clause(found[-1].text, found[-1].in_list, token.content)
        elif token.type == "inline" and not quoted and not token.content.startswith("[ ]"):
            parts = list(_split(token.content))
            if listed and parts:
                parts[0] = f"{lead} {parts[0]}".strip()
            elif parts:
                lead = parts[-1].rstrip(":：") + ":" if heading or parts[-1].endswith((":", "：")) else ""
                lead = "" if next(references(lead), None) else lead
            found += [Clause(part, bool(listed)) for part in ([] if heading else parts)]
    return found if len(found) <= 2 * _AT_EACH_END else found[:_AT_EACH_END] + found[-_AT_EACH_END:]


def _split(text: str) -> Iterator[str]:
    text = _ASIDE.sub("", text.replace("’", "'"))
    # A path on a line of its own belongs to the words before it.
    text = re.sub(r"([:：])[ \t]*\n", r"\1 ", text)
    return (part.strip()[:_MAX_CLAUSE] for part in _BREAK.split(text) if part.strip())


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False}).disable(["inline", "text_join"])
    parser.parse("a")  # Its rule tables are built on first use, which is not safe across threads.
    return parser
