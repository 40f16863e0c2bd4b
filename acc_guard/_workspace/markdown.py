"""Reads Markdown as agents and people write it: its front matter, sections and labelled values, and our own marks.

A line in a code fence or a comment is never a heading, a label or a mark.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from acc_guard._failures.untrusted import JOINERS, clean
from acc_guard._records.codec import digest
from acc_guard._records.episode import Episode
from acc_guard._records.pattern import signature_of_name

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

    from acc_guard._workspace.writing import Lines


class Section(NamedTuple):
    level: int
    """The heading's level, or 0 for what stands before the first heading."""
    title: str
    line: int
    """The heading's line, counted from 1."""
    body: str
    """The text up to the next heading of any level."""


def sections(text: str, tokens: "list[Token] | None" = None) -> list[Section]:
    """Split a text at its headings. Only ``#`` makes one, since these files put ``---`` right under an entry."""
    tokens, lines = tokens or tokens_of(text), text.split("\n")
    heads = [
        (len(token.markup), tokens[index + 1].content, token.map[0])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    return [
        Section(level, title, start + 1, "\n".join(lines[start + 1 : end]))
        for (level, title, start), (_, _, end) in pairwise([(0, "", -1), *heads, (0, "", len(lines))])
    ]


def lines_within(tokens: "list[Token]", *kinds: str) -> set[int]:
    """Return the lines, counted from 0, of the blocks of these kinds."""
    return {number for token in tokens if token.type in kinds and token.map for number in range(*token.map)}


def fenced_lines(text: str) -> set[int]:
    """Return the lines of the text's code fences, counted from 0."""
    return lines_within(tokens_of(text), "fence") if "```" in text or "~~~" in text else set()


def left_open(text: str, *, comments: bool = True) -> int | None:
    """Return the line, counted from 0, of a fence or comment that is never closed."""
    if not ("```" in text or "~~~" in text or (comments and "<!--" in text)):
        return None
    last = tokens_of(text + "\n\n# end")[-1]
    return last.map[0] if last.map and (last.type == "fence" or (comments and last.type == "html_block")) else None


def open_fence(text: str) -> int | None:
    return left_open(text, comments=False)


def with_fence_closed(text: str) -> str:
    if (start := open_fence(text)) is None:
        return text
    opening = text.split("\n")[start].lstrip()
    return f"{text}\n{opening.removesuffix(opening.lstrip(opening[0]))}"


def table_rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each table row's line, counted from 0, and its cells by the titles of their columns."""
    header: list[str] = []
    cells: list[str] = []
    line, in_head = 0, False
    for token in tokens_of(text) if "|" in text else []:
        if token.type in ("thead_open", "thead_close"):
            in_head = token.type == "thead_open"
        elif token.type == "tr_open" and token.map:
            line, cells = token.map[0], []
        elif token.type == "inline":
            cells.append(token.content)
        elif token.type == "tr_close" and in_head:
            header = cells.copy()
        elif token.type == "tr_close":
            yield line, dict(zip(header, cells, strict=True))


def tokens_of(text: str) -> "list[Token]":
    """Return the tokens of the text's blocks, tables among them. Inline markup is not parsed."""
    return parser_without("lheading", tables=True).parse(text)


@cache
def parser_without(*rules: str, tables: bool = False) -> "MarkdownIt":
    """Return a parser of blocks alone, with these rules turned off. A look-up of evidence never loads one."""
    from markdown_it import MarkdownIt

    return MarkdownIt().enable(["table"] * tables).disable([*rules, "inline"])


# Front matter. No YAML parser reads it, since Anima and agents leave values unquoted that YAML refuses.

_YAML = re.compile(r"^(?:([\w\"'][^:\n]{0,40}):(?!\S)((?:[ \t]*(?:\n- .*)+|.*)(?:\n+[ \t\]].*)*)|#.*)", re.MULTILINE)


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """Return the fields of the front matter by their names in lower case, and the text with blank lines for them.

    Two rules around some prose look the same, so the first name must be one word, and a line that is no YAML stays.
    """
    lines = text.split("\n") if re.match(r"---\s*\n[^\s:]+ ?:", text) else []
    if not (end := _after_front_matter(lines)):
        return {}, text
    head = "\n".join(lines[1 : end - 1])
    found = {name.strip().lower(): value.strip() for name, value in _YAML.findall(head) if name}
    return found, "\n".join(["", _YAML.sub(lambda match: "\n" * match[0].count("\n"), head), "", *lines[end:]])


def listed(value: str) -> tuple[str, ...]:
    """Return the items of a list that is written as JSON, as JSON without quotes, or one to a line."""
    parts = re.split("[,，、\n]", value.strip("[]"))
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(value), list | None):
            parts = [str(item) for item in items or () if isinstance(item, str | int | float)]
    return tuple(dict.fromkeys(filter(None, (part.strip().removeprefix("- ").strip("\"'` #") for part in parts))))


def _after_front_matter(lines: list[str]) -> int:
    if len(lines) < 3 or lines[0].rstrip() != "---" or not re.match(r"[\w\"'][^:]*:(?:\s|$)", lines[1]):
        return 0
    return next((index + 1 for index in range(2, len(lines)) if lines[index].rstrip() in ("---", "...")), 0)


# Labelled values, such as ``**Fix**: ...``, ``**Fix:** ...`` or ``- Fix: ...``.

_LABEL = re.compile(
    r" ?(?P<bullet>[-*+][ \t]+)?(?:[^\w\s*`#|>\[(\"'-]{1,3} ?)?"
    r"(?:(?:\*\*|__)(?P<bold>[^*\n]+?)"
    r"(?:(?:\*\*|__)(?: ?[(（][^()（）]{0,40}[)）])? ?[:：]|[:：] ?(?:\*\*|__)|(?P<alone>\*\*$))"
    r"|(?P<plain>[^\W\d][\w /()'’#-]{0,40})(?::(?=\s|$|[^\x00-\x7f])|：))[ \t]*"
)
_RULE = re.compile(r" {0,3}(?:-{3,}|\*{3,}|_{3,})")
_COMMENT = re.compile(r" {0,3}<!--")
_REMARK = re.compile(r"[(（][^()（）]*[)）]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FENCE = re.compile(r"\s*(`+|~{3,})[\w+-]*")


class Field(NamedTuple):
    role: str
    """What the label means, or "" for a label that the reader does not know."""
    label: str
    """The label as it is written, or "" for text that has none."""
    text: str


class Vocabulary:
    def __init__(self, labels: Mapping[str, str]) -> None:
        """``labels`` gives each role's labels, with commas between them."""
        self._roles = {signature_of_name(one): role for role, many in labels.items() for one in many.split(",")}
        self.role = lru_cache(maxsize=1024)(self._role)

    def _role(self, label: str) -> str:
        """Return a label's role, whatever its case, emoji, number and remarks: "2. Fix (tried twice) ✅" is "Fix"."""
        bare = _REMARK.sub("", label[:200]).lstrip("0123456789.、 ")
        names = (signature_of_name(part) for part in (bare, *re.split(r"[^\w\s'’-]| - | and ", bare)))
        whole, first = next(names), next(filter(None, names), "")
        return self._roles.get(whole) or self._roles.get(first, "")


def plain(text: str) -> str:
    """Remove what a paste from a terminal or a web page leaves in a line, where it hides a heading or a label."""
    return unicodedata.normalize("NFC", _COLOUR.sub("", text)).replace("\xa0", " ")


def fields(body: str, role_of: Callable[[str], str], *, one_line: Container[str] = ()) -> list[Field]:
    """Return the labelled values of a :func:`tidy` text. Each runs to the next label, unless it is ``one_line``."""
    found = (field._replace(text=field.text.strip()) for _, field in whole_fields(body, role_of, one_line))
    return [field for field in found if field.label or field.text]


def whole_fields(
    body: str,
    role_of: Callable[[str], str],
    short: Container[str],
    ends_list: Callable[[str, str], bool] = lambda *_: False,
) -> list[tuple[int, Field]]:
    """Return each field with its first line's index and all its blanks. The first is the text above any label.

    ``ends_list`` says of a bullet's role and value whether it is a field even in the list under another label.
    """
    found: list[tuple[str, str, list[str], int]] = [("", "", [], 0)]
    fenced, in_list = fenced_lines(body), True
    for number, line in enumerate(body.split("\n")):
        match = None if number in fenced else _LABEL.match(line)
        label = (match["bold"] or match["plain"]).strip() if match else ""
        role = role_of(label) if label else ""
        is_free = in_list or found[-1][0] in short
        if match and _starts_field(match, role, is_free or ends_list(role, line[match.end() :])):
            found.append((role, label, [line[match.end() :]], number))
            in_list = bool(match["bullet"])
        elif found[-1][0] in short and line.strip() and any(found[-1][2]):
            found.append(("", "", [line], number))
        else:
            found[-1][2].append(line)
    return [(number, Field(role, label, "\n".join(lines))) for role, label, lines, number in found]


def _starts_field(match: re.Match[str], role: str, in_list: bool) -> bool:
    if match["bullet"] and not in_list:
        return False  # A list under a label is that label's value.
    if match["alone"]:
        return bool(role)
    return bool(role or match["bold"] or (match["bullet"] and len(match["plain"].split()) <= 3))


def tidy(body: str) -> str:
    """Remove trailing blanks and, outside fences, comments and horizontal rules."""
    kept, fenced, in_comment = [], fenced_lines(body), False
    for number, line in enumerate(body.split("\n")):
        if in_comment or (number not in fenced and _COMMENT.match(line)):
            _, end, line = line.partition("-->")
            in_comment = not end
        kept.append("" if number not in fenced and _RULE.fullmatch(line.rstrip()) else line.rstrip())
    return "\n".join(kept).strip("\n")


def unfenced(text: str) -> str:
    """Remove the marks of a fence that the text starts with, or of a code span that is all of it."""
    first, *rest = text.split("\n")
    if rest and (fence := _FENCE.fullmatch(first)):
        end = next((number for number, line in enumerate(rest) if line.strip() == fence[1]), len(rest))
        return "\n".join(rest[:end] + rest[end + 1 :]).strip("\n")
    return text[1:-1] if text.count("`") == 2 and text[0] == text[-1] == "`" else text


def by_label(found: Iterable[Field]) -> dict[str, str]:
    """Return the fields' texts by their labels. A label that repeats keeps each value."""
    texts: dict[str, list[str]] = {}
    for field in found:
        if field.text:
            texts.setdefault(field.label or "Text", []).append(field.text)
    return {label: "\n".join(each) for label, each in texts.items()}


# Escaping that reads back exactly, unlike that of ``_failures/escape.py``, and leaves backslashes alone.

_REFERENCE = re.compile(r"&(?:#(\d{1,7})|(lt|gt|amp));")
_NAMED = {"lt": "<", "gt": ">", "amp": "&"}
_NAMES = {char: name for name, char in _NAMED.items()}
_MARKUP = re.compile(
    r"&(?=(?:#\d+|lt|gt|amp);)|<(?=[!/?|A-Za-z])|(?<=--)>|\[(?=\s*(?:/\s*)?acc-guard)|\](?=[(:])|\A | \Z", re.IGNORECASE
)
# A list may start, since people write steps; a heading, quotation, fence, rule or table may not, even inside it.
_BLOCK_START = re.compile(r"\A(?:(?=[-=_*|: ]+\Z)|(?:(?:[-+*]|\d{1,9}[.)]) +)*+(?=[#>]|```|~~~|[-=_*|: ]+\Z))")


def escape(text: str) -> str:
    """Return the text as one line that opens no tag, link or block, and cannot pass for the guard's own words."""
    safe = _MARKUP.sub(lambda match: reference(match[0]), text)
    if not safe.isprintable():
        joiners = JOINERS if clean(safe) == safe else ""
        safe = "".join(char if char.isprintable() or char in joiners else reference(char) for char in safe)
    start = _BLOCK_START.match(safe)
    return safe[: start.end()] + escape_first(safe[start.end() :]) if start else safe


def escape_first(line: str) -> str:
    """Write an escaped line's first character as a reference, so that the parser takes it for plain text."""
    return line if not line or _REFERENCE.match(line) else reference(line[0]) + line[1:]


def reference(char: str) -> str:
    return f"&{_NAMES.get(char) or f'#{ord(char)}'};"


def tidied(text: str) -> str:
    """Remove what pasting from a terminal or a web page leaves behind. Escaped text has none of it."""
    return clean(text).replace("\xa0", " ")


def unescape(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        return _NAMED.get(match[2]) or (chr(int(match[1])) if int(match[1]) <= sys.maxunicode else match[0])

    return _REFERENCE.sub(character, text)


# Our marked block in somebody else's file.

BEGIN, END = "<!-- acc-guard:begin -->", "<!-- acc-guard:end -->"


def find_block(lines: "Lines") -> tuple[int, int]:
    """Return the lines of our block as the bounds of a slice, or with no block the empty slice where one belongs.

    Raises ValueError, naming the line, when the markers do not make exactly one block.
    """
    marks = [(index, line.strip()) for index, line in enumerate(lines.text) if line.strip() in (BEGIN, END)]
    code = _code(lines.text[: marks[-1][0] + 1]) if marks else set()
    marks = [(index, mark) for index, mark in marks if index not in code]
    if not marks:
        return (place := _top(lines)), place
    (start, first), *rest = marks
    if first == END:
        raise ValueError(f"line {start + 1}: {END} has no {BEGIN} line before it")
    if not rest or rest[0][1] == BEGIN:
        raise ValueError(f"line {start + 1}: {BEGIN} has no {END} line of its own")
    if len(rest) > 1:
        index, mark = rest[1]
        raise ValueError(f"line {index + 1}: a second {mark}, after the block that starts on line {start + 1}")
    return start, rest[0][0] + 1


def _code(text: list[str]) -> set[int]:
    # With HTML on, a fence right under <details> would not count as one.
    # With it off, only a heading ends a list as a marker does.
    parser, start = parser_without("html_block"), _after_front_matter(text)
    tokens = parser.parse("\n" * start + "\n".join(text[start:]).replace(BEGIN, "#").replace(END, "#"))
    return lines_within(tokens, "fence", "code_block")


def _top(lines: "Lines") -> int:
    """Return the line under the title. A file that outgrows OpenClaw's limit keeps its head, and agents append."""
    start = _after_front_matter(lines.text)
    first = next((index for index in range(start, len(lines.text)) if lines.text[index].strip()), None)
    if first is not None and lines.text[first].startswith("# ") and lines.has_end(first):
        return first + 1
    return start


# The comment that tells our own text, which may be overwritten, from one that a person has changed.

_CHECKSUM_OPENING = "<!-- Written by `acc-guard sync`; do not edit. "


def with_checksum(lines: Sequence[str]) -> list[str]:
    """Return the lines under a first one that holds their checksum. Blank lines and outer blanks do not count."""
    return [f"{_CHECKSUM_OPENING}{digest(_filled_lines(lines), length=8)} -->", *lines]


def is_intact(lines: Sequence[str]) -> bool:
    words = _filled_lines(lines)
    return words == with_checksum(words[1:])


def has_checksum(text: str) -> bool:
    return text.startswith(_CHECKSUM_OPENING)


def _filled_lines(lines: Sequence[str]) -> list[str]:
    return [line.strip() for line in "\n".join(lines).split("\n") if line.strip()]


# The comment that ends each of our entries in the self-heal log, and names its episode.

_ID = r"[0-9A-Za-z-]{1,64}"
_EPISODE_COMMENT = "<!-- acc-guard:episode {} -->"
EPISODE_MARK = re.compile(_EPISODE_COMMENT.format(f"({_ID})"))
EPISODE_MARK_LINE = re.compile(rf"^{EPISODE_MARK.pattern}\s*$", re.MULTILINE)


def mark_of(episode: Episode) -> str:
    return _EPISODE_COMMENT.format(id_of(episode))


def id_of(episode: Episode) -> str:
    """Return an id for the episode that is safe in a comment. An export that was edited by hand can bring any text."""
    return episode.id if re.fullmatch(_ID, episode.id) else f"{episode.at:%Y%m%dT%H%M%S%f}-{digest(episode.id)}"
