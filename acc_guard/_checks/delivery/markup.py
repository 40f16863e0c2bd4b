"""Reads HTML as a Document, and Markdown and SVG by way of HTML. It also finds the headings of unmarked text."""

import re
import textwrap
import unicodedata
from collections import Counter
from functools import cache
from html.parser import HTMLParser
from typing import Any, Literal
from urllib.parse import unquote

from acc_guard._checks.delivery.artifact import BOLD, CODE, CODE_STYLE, Block, Document, Unfit

# Parsing costs by the piece of markup, not by the byte.
_MAX_MARKDOWN = 2_000_000
_MAX_MARKS = 50_000
_MAX_TOKENS = 150_000
_MAX_TAGS = 300_000
_ENDLESS_TAG = re.compile(r"""(?:"[^"]*+"|'[^']*+'|[^>"'\s/]++|[\s/]++){5000}""")
_MAX_NESTING = 40
_FRONT_MATTER = re.compile(r"\s{0,20}(---|\+\+\+)[ \t]*\n(?=[\w\"#-])(.{0,20000}?)\n(?:\1|\.\.\.)[ \t]*(?:\n|$)", re.S)
_FIELD = re.compile(r"""(?m)^["']?(\w[\w -]{0,40}?)["']? {0,9}[:=：](.*)""")
_EMBEDDED = re.compile(r";base64,[A-Za-z0-9+/=]+")
# Writers leave out the space that CommonMark demands, above all in Chinese.
_TIGHT_HEADING = re.compile(r"(?m)^(#{2,6}(?=[^#\s])|#(?=[^\x00-\x7f]))[\xa0\u3000]?")
_TIGHT_BOLD = re.compile(r"(?m)^\*\*([^*\n]{1,80}[:：])\*\*(?=\S)")
_WRAPPED = re.compile(r"(?is)(`{3,9}|~{3,9}) ?(?:markdown|md) *\n(.*)\n[ \t]*\1")
# CommonMark shows neither as an image, but editors do.
_SPACED_IMAGE = re.compile(r"""(?i)(!\[[^\[\]\n]{0,200}\]\()([^()<>"\n]{1,300}\.(?:png|jpe?g|gif|webp))(?=\)| ")""")
_WIKI_IMAGE = re.compile(r"(?i)!\[\[([^\[\]<>|\n]{1,300}\.(?:png|jpe?g|gif|webp))(?:\|[^\[\]\n]{0,100})?\]\]")
_HEADINGS = {f"h{level}": level for level in range(1, 7)} | {"summary": 6}
_ROLES: dict[str, Literal["item", "cell"]] = {"li": "item", "dd": "item", "td": "cell", "th": "cell"}
_BREAKS = re.compile(r"p|br|div|hr|tr|[uod]l|dt|table|pre|section|article|header|footer|blockquote|body|title")
_KINDS = {
    **dict.fromkeys(("code", "pre", "kbd", "samp", "tt", "svg", "math"), "code"),
    **dict.fromkeys(("script", "style", "template"), "unseen"),
    **dict.fromkeys(("b", "strong"), "bold"),
    **dict.fromkeys(("i", "em"), "italic"),
    **dict.fromkeys(("ol", "ul"), "list"),
}
_MEDIA = frozenset({"img", "canvas", "video", "audio", "iframe", "object", "embed"})
_NEED_END_TAGS = ("body", "head", "title", "style", "script", "table", "ul", "ol", "div", "section", *_HEADINGS)
_UNFINISHED_TAG = re.compile(r"</?(?:[a-zA-Z!][^<>]*)?")
_NOT_TAGS = re.compile(r"insert|your|placeholder|todo|tbd|fill|(?=\w+_\w)\w+")
_SVG_TEXT = re.compile(r"(?s)<!--.*?(?:-->|$)|<(text|foreignObject)\b(?:(?!</?\1\b).)*+(?:</\1>)?")
_CDATA = re.compile(r"<!\[CDATA\[|\]\]>")
_WITHIN_A_LINE = ("tspan", "a", "span", "b", "i")


def read_html(text: str) -> Document:
    if text.count("<") > _MAX_TAGS:
        raise Unfit("too_large", f"it has more than {_MAX_TAGS:,} tags")
    reader = _HtmlReader(Document("HTML", source=text))
    document = reader.read(text)
    if reader.breaks_off(text):
        raise Unfit("cut_short", "the HTML breaks off before its end")
    return document


def read_svg(text: str) -> Document:
    if "</svg" not in text and not re.search(r"<svg\b[^<>]*/>", text):
        raise Unfit("cut_short", "the SVG breaks off before its end")
    # A plot may have more shapes than a page may have tags, so only its texts are parsed.
    texts = "".join(dict.fromkeys(found[0] for found in _SVG_TEXT.finditer(text) if found[1]))
    return Document("SVG", source=text, fields=read_html(f"<svg>{_CDATA.sub('', texts)}</svg></html>").fields)


def read_markdown(text: str, *, indents_code: bool = True) -> Document:
    document, body = Document("Markdown", source=text), _EMBEDDED.sub(";base64,", text)
    if len(body) > _MAX_MARKDOWN or sum(map(body.count, "\n[*_`<&\\")) > _MAX_MARKS:
        raise Unfit("too_large", "it has more Markdown than can be checked")
    body = _unwrapped(body)
    if (matter := _FRONT_MATTER.match(body)) and (fields := _FIELD.findall(matter[2])) and "\n\n#" not in matter[2]:
        document.fields, body = [(key, value.strip(" \t\"'")) for key, value in fields], body[matter.end() :]
    body = _WIKI_IMAGE.sub(r"![](<\1>)", _SPACED_IMAGE.sub(lambda image: f"{image[1]}<{image[2].strip()}>", body))
    body = _TIGHT_BOLD.sub(r"**\1** ", _TIGHT_HEADING.sub(r"\1 ", body))
    return _HtmlReader(document).read(_as_html(body, indents_code))


def _unwrapped(text: str) -> str:
    """Remove a fence around the whole report, or the indent of a Python string. Neither makes the report code."""
    text = textwrap.dedent(text)
    wrapped = _WRAPPED.fullmatch(text.strip())
    if wrapped and not re.search(rf"(?im)^{wrapped[1]} ?(?:markdown|md)\b", wrapped[2]):
        text = textwrap.dedent(wrapped[2])
    # The first line may stand right after the opening quotes.
    first, _, rest = text.partition("\n")
    if not first.startswith(("```", "~~~")) and re.search(r"(?m)^#{2,6} ", flush := textwrap.dedent(rest)):
        return f"{first}\n{flush}"
    return text


class _BoundedTokens(list[Any]):
    """Bounds the parser's tokens: a small table can make thousands, and past its depth it silently drops text."""

    def append(self, token: Any) -> None:
        if len(self) >= _MAX_TOKENS:
            raise Unfit("too_large", "it has more Markdown than can be checked")
        if token.level >= _MAX_NESTING - 1:
            raise Unfit("too_deep", "it is nested too deeply")
        super().append(token)


def _as_html(markdown: str, indents_code: bool) -> str:
    from markdown_it.rules_core import StateCore

    parser = _markdown_parser(indents_code)
    state = StateCore(markdown, parser, {})
    state.tokens = _BoundedTokens()
    parser.core.process(state)
    return str(parser.renderer.render(state.tokens, parser.options, state.env))


@cache
def _markdown_parser(indents_code: bool) -> Any:
    from markdown_it import MarkdownIt

    parser: Any = MarkdownIt("commonmark", {"breaks": True, "maxNesting": _MAX_NESTING}).enable("table")
    if not indents_code:
        parser.disable("code")
    parser.validateLink = lambda _: True  # Nothing is shown or followed, and a file: image must be seen.
    parser.render("*a*")  # Its rule tables are built on first use, which is not safe across threads.
    return parser


class _HtmlReader(HTMLParser):
    """Reads HTML into blocks. It counts open tags and keeps no stack, so depth costs nothing."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._text: list[str] = []
        self._bold: list[str] = []
        self._role: Literal["line", "item", "cell"] = "line"
        self._level = 0
        self._past_bold = self._is_upright = self._runs_on = self._is_numbered = False
        self._mark: Literal["", "header", "number"] = ""
        self._open = Counter[str]()
        self._within = Counter[str]()
        self._has_ended = self._draws_prose = False
        self._drawn: list[str] = []

    def breaks_off(self, html: str) -> bool:
        """Return whether the page that was read stops inside a tag, or inside an element that writers always close."""
        if self._has_ended:
            return False
        in_tag = "<" in html and _UNFINISHED_TAG.fullmatch(html, html.rindex("<"))
        in_comment = html.rfind("<!--") > html.rfind("-->")
        lacks_body = self._open["html"] and "head" in self._open
        return bool(in_tag or in_comment or lacks_body) or any(self._open[tag] > 0 for tag in _NEED_END_TAGS)

    def read(self, html: str) -> Document:
        # The parser asserts on an unknown "<![", and its close() is quadratic on unfinished tags.
        self.feed(html.replace("<![", "<!-[") + "\n<p>")
        self._end_line()
        # The labels of a drawing neither date the document nor head a section.
        self._document.fields += (("aside", line) for line in "".join(self._drawn).split("\n") if line.strip())
        return self._document

    def parse_starttag(self, i: int) -> int:
        # The parser's own pattern takes memory for each attribute.
        if _ENDLESS_TAG.match(self.rawdata, i):
            raise Unfit("too_large", "a tag in it has thousands of attributes")
        return super().parse_starttag(i)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag in ("text", "foreignobject"):
            self._draws_prose = not CODE_STYLE.search(" ".join(given.values()))
        if _KINDS.get(tag) == "code" or tag in _MEDIA:
            self.handle_data(CODE)
        if tag == "img" and given.get("src") and not (self._within["code"] or self._within["unseen"]):
            self._document.links.append(given["src"])
        elif tag == "meta" and "name" in given:
            self._document.fields.append((given["name"], given.get("content", "")))
        elif _NOT_TAGS.fullmatch(tag):
            self.handle_data(self.get_starttag_text() or "")
        if tag in ("a", "img") and "{{" in (address := unquote(given.get("href") or given.get("src", ""))):
            self.handle_data(f"{address} ")
        self._track_tag(tag, 1)

    def handle_endtag(self, tag: str) -> None:
        if tag == "title" and not self._within["code"]:
            self._document.fields.append(("title", "".join(self._text)))
            self._text.clear()
        self._track_tag(tag, -1)

    def handle_data(self, data: str) -> None:
        if self._draws_prose and self._within["code"] == self._open["svg"] > 0 and not self._within["unseen"]:
            self._drawn.append(re.sub(r"\s+", " ", data))
        if self._within["unseen"] or (self._within["code"] and not self._level):
            return
        self._text.append(data.replace("{", "(") if self._within["code"] else data)
        self._is_upright = self._is_upright or (not self._within["italic"] and any(map(str.isalpha, data)))
        if self._within["bold"] and not self._past_bold:
            self._bold.append(data)
        elif any(map(str.isalpha, data)):  # A number or an emoji may stand before a bold heading.
            self._past_bold = True

    def _track_tag(self, tag: str, step: int) -> None:
        self._open[tag] += step
        if self._draws_prose and tag not in _WITHIN_A_LINE:
            self._drawn.append("\n")
            self._draws_prose = step > 0 or tag not in ("text", "foreignobject")
        self._has_ended = self._has_ended or (step < 0 and tag in ("body", "html"))
        if tag in ("ol", "ul") and not self._within["list"]:
            self._is_numbered = tag == "ol"
        if kind := _KINDS.get(tag):
            self._within[kind] = max(self._within[kind] + step, 0)
        if tag in _HEADINGS:
            self._end_line()
            self._level = _HEADINGS[tag] if step > 0 else 0
        elif tag in _ROLES:
            self._end_line()
            self._role = _ROLES[tag] if step > 0 else "line"
            is_numbered = tag == "li" and self._is_numbered and self._within["list"] == 1
            self._mark = "" if step < 0 else "header" if tag == "th" else "number" if is_numbered else ""
        elif _BREAKS.fullmatch(tag) and self._level:
            self._text.append(" ")
        elif _BREAKS.fullmatch(tag):
            self._end_line()
            self._runs_on = tag == "br"

    def _end_line(self) -> None:
        text = "".join(self._text)
        if self._level and text.strip():
            self._document.blocks.append(Block("heading", " ".join(text.split()), self._level))
        elif text.strip():
            blocks = self._document.blocks
            self._document.add_line(self._role, text, "".join(self._bold))
            blocks[-1] = blocks[-1]._replace(
                mark=self._mark or ("" if self._is_upright else "italic"), runs_on=self._runs_on
            )
            self._mark = "header" if self._mark == "header" else ""
        self._text, self._bold, self._past_bold, self._is_upright = [], [], False, False


# In chat messages and plain text, a heading is a short line that stands out.

_MAX_HEADING_LENGTH = 50
_MAX_HEADING_WORDS = 5
_NUMBERED = re.compile(r"\d\d?(?:[.)] |[、）]|\.(?!\d)|\ufe0f?\u20e3)")
_RULED = re.compile(r"([=~━─═—-])\1+[^=]+?\1{2,}")
_STATEMENT = re.compile(r"[.!。！,，;；]$|[:：] ?\S|\d%")
_TITLE = re.compile(r"(?i)\b(?:report|daily|weekly|digest|briefing)\b|[日周月早晚简]报|报告|\d{4}")


def with_chat_headings(blocks: list[Block]) -> list[Block]:
    """Return the blocks, with the lines of the first style that recurs turned into headings."""
    if sum(block.role == "heading" and block.level < BOLD for block in blocks) > 1:
        return blocks
    styled: dict[str, list[int]] = {}
    for index, block in enumerate(blocks):
        if (style := _style(block)) and not (index == 0 and _TITLE.search(block.text)):
            styled.setdefault(style, []).append(index)
    found = [_headings(blocks, style, lines) for style, lines in styled.items()]
    chosen = set(max(found, key=lambda lines: min(len(lines), 2), default=[]))
    return [Block("heading", block.text, BOLD) if index in chosen else block for index, block in enumerate(blocks)]


def _style(block: Block) -> str | None:
    if block.mark == "number" or (block.role == "line" and _NUMBERED.match(block.text)):
        return "number"
    if block.role != "line" or not _is_short(block.text):
        return None
    if _RULED.fullmatch(block.text):
        return "ruled"
    if unicodedata.category(block.text[0]) == "So":
        return "emoji"
    return "italic" if block.mark == "italic" else "capitals" if block.text.isupper() else None


def _is_short(text: str) -> bool:
    if len(text) > _MAX_HEADING_LENGTH or _STATEMENT.search(text):
        return False
    return 0 < len(re.findall(r"[^\W\d_]+", text)) <= _MAX_HEADING_WORDS


def _headings(blocks: list[Block], style: str, lines: list[int]) -> list[int]:
    among = set(lines)
    if style == "number":
        # The items of a list follow one another; most sections have something between them.
        short = [index for index in lines if _is_short(blocks[index].text)]
        filled = sum(index + 1 not in among and index + 1 < len(blocks) for index in short)
        return short if filled > max(len(lines) / 2, 1) else []
    # Where blank lines set headings apart, a line within a paragraph is content, unless it follows the title.
    first = 1 if 0 not in among else 0
    if len(opening := [index for index in lines if index == first or not blocks[index].runs_on]) > 1:
        return opening
    return [index for index in lines if not {index - 1, index + 1} & among]
