"""A Markdown file as its sections. A line in a code fence or a comment is no heading."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from acc_guard._records.codec import digest
from acc_guard._records.episode import Episode
from acc_guard._records.pattern import signature_of_name
from acc_guard._workspace.writing import Lines

# A Markdown file as its sections. A line in a code fence or a comment is no heading.


@dataclass(frozen=True)
class Section:
    level: int
    """0 for what stands before the first heading."""
    title: str
    line: int
    """The heading's, from 1."""
    body: str
    """Up to the next heading of any level."""


def sections(text: str) -> list[Section]:
    """Only ``#`` makes a heading: these files put ``---`` right under an entry's last line."""
    tokens, lines = tokens_of(text), text.split("\n")
    starts = [(0, "", -1)] + [
        (len(token.markup), tokens[index + 1].content, token.map[0])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    ends = [start for _, _, start in starts[1:]] + [len(lines)]
    return [
        Section(level, title, start + 1, "\n".join(lines[start + 1 : end]))
        for (level, title, start), end in zip(starts, ends, strict=True)
    ]


def fenced_lines(text: str) -> set[int]:
    """The lines of its code fences, from 0."""
    tokens = tokens_of(text) if "```" in text or "~~~" in text else []
    return {number for token in tokens if token.type == "fence" and token.map for number in range(*token.map)}


def left_open(text: str, *, comments: bool = True) -> int | None:
    """The line, from 0, of a fence or comment that would swallow whatever came after the text."""
    if not ("```" in text or "~~~" in text or (comments and "<!--" in text)):
        return None
    last = tokens_of(text + "\n\n# end")[-1]
    return last.map[0] if last.map and (last.type == "fence" or (comments and last.type == "html_block")) else None


def open_fence(text: str) -> int | None:
    return left_open(text, comments=False)


def table_rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line, from 0, and its cells by the titles of their columns."""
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


def tokens_of(text: str) -> list[Token]:
    """Of its blocks, tables among them. Inline markup is not parsed."""
    return _parser().parse(text)


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt().enable("table").disable(["lheading", "inline"])


# Labelled values in Markdown, as agents write them: ``**Fix**: ...``, ``**Fix:** ...`` or ``- Fix: ...``.

_LABEL = re.compile(
    r" ?(?P<bullet>[-*+][ \t]+)?(?:[^\w\s*`#|>\[(\"'-]{1,3} ?)?"
    r"(?:(?:\*\*|__)(?P<bold>[^*\n]{1,120}?)(?:(?:\*\*|__) ?[:：]|[:：] ?(?:\*\*|__)|(?P<alone>\*\*$))"
    r"|(?P<plain>[^\W\d][\w /()'’#-]{0,40})(?::(?=\s|$|[^\x00-\x7f])|：))[ \t]*"
)
_RULE = re.compile(r" {0,3}(?:-{3,}|\*{3,}|_{3,})")
_COMMENT = re.compile(r" {0,3}<!--")
_REMARK = re.compile(r"[(（][^()（）]*[)）]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FENCE = re.compile(r"\s*(`+|~{3,})[\w+-]*")


class Field(NamedTuple):
    role: str
    """Empty for a label that the reader does not know."""
    label: str
    """Empty for text that has none."""
    text: str


class Vocabulary:
    def __init__(self, labels: Mapping[str, str]) -> None:
        """``labels`` gives each role's labels, with commas between them."""
        self._roles = {signature_of_name(one): role for role, many in labels.items() for one in many.split(",")}
        self.role = lru_cache(maxsize=1024)(self._role)

    def _role(self, label: str) -> str:
        """Whatever its case, emoji, number and remarks: "2. Fix (tried twice) ✅ APPLIED" is "Fix"."""
        bare = _REMARK.sub("", label[:200]).lstrip("0123456789.、 ")
        names = (signature_of_name(part) for part in (bare, *re.split(r"[^\w\s'’-]| - | and ", bare)))
        whole, first = next(names), next(filter(None, names), "")
        return self._roles.get(whole) or self._roles.get(first, "")


def plain(text: str) -> str:
    """Without what a paste from a terminal or a web page leaves in a line, where it hides a heading or a label."""
    return unicodedata.normalize("NFC", _COLOUR.sub("", text)).replace("\xa0", " ")


def fields(body: str, role_of: Callable[[str], str], *, one_line: Iterable[str] = ()) -> list[Field]:
    """A value runs to the next label, but for the roles in ``one_line``. ``body`` is :func:`tidy` already."""
    found: list[tuple[str, str, list[str]]] = [("", "", [])]
    fenced, in_list, short = fenced_lines(body), True, set(one_line)
    for number, line in enumerate(body.split("\n")):
        match = None if number in fenced else _LABEL.match(line)
        label = (match["bold"] or match["plain"]).strip() if match else ""
        role = role_of(label) if label else ""
        if match and _starts_field(match, role, in_list or found[-1][0] in short):
            found.append((role, label, [line[match.end() :]]))
            in_list = bool(match["bullet"])
        elif found[-1][0] in short and line.strip() and any(found[-1][2]):
            found.append(("", "", [line]))
        else:
            found[-1][2].append(line)
    made = (Field(role, label, "\n".join(lines).strip()) for role, label, lines in found)
    return [field for field in made if field.label or field.text]


def _starts_field(match: re.Match[str], role: str, in_list: bool) -> bool:
    if match["bullet"] and not in_list:
        return False  # A list under a label is that label's value.
    if match["alone"]:
        return bool(role)
    return bool(role or match["bold"] or (match["bullet"] and len(match["plain"].split()) <= 3))


def tidy(body: str) -> str:
    """Without trailing blanks, and outside fences without comments and horizontal rules."""
    kept, fenced, in_comment = [], fenced_lines(body), False
    for number, line in enumerate(body.split("\n")):
        if in_comment or (number not in fenced and _COMMENT.match(line)):
            _, end, line = line.partition("-->")
            in_comment = not end
        kept.append("" if number not in fenced and _RULE.fullmatch(line.rstrip()) else line.rstrip())
    return "\n".join(kept).strip("\n")


def unfenced(text: str) -> str:
    """The text without the marks of a fence that it starts with, or of a code span that is all of it."""
    first, *rest = text.split("\n")
    if rest and (fence := _FENCE.fullmatch(first)):
        end = next((number for number, line in enumerate(rest) if line.strip() == fence[1]), len(rest))
        return "\n".join(rest[:end] + rest[end + 1 :]).strip("\n")
    return text[1:-1] if text.count("`") == 2 and text[0] == text[-1] == "`" else text


def by_label(found: Iterable[Field]) -> dict[str, str]:
    """For keeping what has no place of its own. A label that repeats keeps each value."""
    texts: dict[str, list[str]] = {}
    for field in found:
        if field.text:
            texts.setdefault(field.label or "Text", []).append(field.text)
    return {label: "\n".join(each) for label, each in texts.items()}


# Finding our marked block in somebody else's Markdown file.

BEGIN, END = "<!-- acc-guard:begin -->", "<!-- acc-guard:end -->"


def find(lines: Lines) -> tuple[int, int]:
    """The block's lines, as the bounds of a slice. With no block, the empty slice where one belongs.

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
    parser, start = MarkdownIt().disable(["html_block", "inline"]), _after_front_matter(text)
    tokens = parser.parse("\n" * start + "\n".join(text[start:]).replace(BEGIN, "#").replace(END, "#"))
    return {i for token in tokens if token.type in ("fence", "code_block") and token.map for i in range(*token.map)}


def _top(lines: Lines) -> int:
    """Under the title. A file that outgrows OpenClaw's limit keeps its head, and an agent appends at the end."""
    start = _after_front_matter(lines.text)
    first = next((index for index in range(start, len(lines.text)) if lines.text[index].strip()), None)
    if first is not None and lines.text[first].startswith("# ") and lines.has_end(first):
        return first + 1
    return start


def _after_front_matter(text: list[str]) -> int:
    if len(text) < 3 or text[0].rstrip() != "---" or not re.match(r"[\w\"'][^:]*:(?:\s|$)", text[1]):
        return 0
    return next((index + 1 for index in range(2, len(text)) if text[index].rstrip() in ("---", "...")), 0)


# The comment that ends each of our entries in the self-heal log, and names its episode.

_ID = r"[0-9A-Za-z-]{1,64}"
_CYCLE_MARK_COMMENT = "<!-- acc-guard:episode {} -->"
MARK = re.compile(_CYCLE_MARK_COMMENT.format(f"({_ID})"))
MARK_LINE = re.compile(rf"^{MARK.pattern}\s*$", re.MULTILINE)


def mark_of(episode: Episode) -> str:
    return _CYCLE_MARK_COMMENT.format(id_of(episode))


def id_of(episode: Episode) -> str:
    """An export that was edited by hand can bring any text as an id."""
    return episode.id if re.fullmatch(_ID, episode.id) else f"{episode.at:%Y%m%dT%H%M%S%f}-{digest(episode.id)}"
