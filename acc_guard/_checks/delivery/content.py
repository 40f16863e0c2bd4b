"""Checks what a document holds: it must have no unfilled placeholder, and the sections of its policy.

A false alarm stops a delivery, so placeholders are never sought in code.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from acc_guard._checks.delivery.artifact import ASIDE, BOLD, CODE, LABEL, Block, Document
from acc_guard._checks.delivery.markup import with_chat_headings
from acc_guard._checks.delivery.policy import Policy
from acc_guard._records.verdict import Finding, error, warning

# Placeholders are what a template leaves behind when nobody fills it in.

_MAX_LISTED = 5
_SLOT = r"(?:date|name|title|summary|content|text|value|number|amount|company|client|customer|recipient|author)"
_INSTRUCTION = (
    rf"(?:(?:insert|fill in|your)[ _][^\[\]<>@\n]{{1,60}}|[a-z][a-z ]{{0,50}} goes here"
    r"|(?:add|enter|write) [a-z ]{1,50} here"
    rf"|placeholder[^\[\]<>\n]{{0,60}}|(?:{_SLOT}[ _]){{1,2}}(?:{_SLOT}|here))"
)
_BLANK = (
    r"date|(?:[a-z']{2,20} ){0,2}(?:name|address)|phone(?: number)?|(?:month|quarter)(?:,? year)?|year|amount|company"
    r"|recipient"
)
_PLACEHOLDER = re.compile(
    "|".join(
        (
            r"\{\{[ -]{0,3}[\w.#$\u3040-\u9fff][^{}\n]{0,100}\}\}(?<!\\\})",  # Jinja, Mustache
            r"\{%-? ?(?:if|for|end\w+|block|include)\b[^{}\n]{0,100}%\}|<%=[^<>\n]{1,100}%>",
            # In capitals it is an environment variable, unless it names a part of a letter.
            rf"\$\{{(?:(?=\w*(?-i:[a-z]))[a-z_][\w.]{{1,60}}|{_SLOT}(?:_{_SLOT})?)\}}(?![/$^_])",
            # str.format; not a route's /{id} or TeX's x_{max}. One word in capitals may be a code, such as {EUR}.
            rf"(?<![a-z/\\_^{{}}$=\]])(?=\{{(?:[\w.]{{0,40}}(?-i:[a-z_\u4e00-\u9fff])|(?:{_SLOT}|{_BLANK}|total|url)\b))"
            r"\{(?:[a-z][a-z\d_.]{2,40}|[\u4e00-\u9fff][\w\u4e00-\u9fff]{1,20})(?::[\w.,%-]{1,12})?\}(?![/{}])",
            r"%\([a-z_]{2,40}\)[sd]",
            # Not a link, an index or a citation.
            rf"(?<![a-z\]])\[(?:{_INSTRUCTION}|tbd|x{{2,5}}|{_BLANK}|yyyy-mm-dd|object Object)\](?![(\[])",
            r"(?<![a-z\]])\[(?:(?:你的|您的|公司|客户|项目|产品|部门)?(?:姓名|名字|名称)|日期|金额|月份|年份|收件人)\](?![(\[:：])",
            rf"<(?:{_INSTRUCTION}|todo|tbd)>",
            r"\blorem ipsum dolor\b",
            r"[\[【<（(](?:待填写?|待补充|占位符?|(?:请|在此|此处)(?:填写|填入|输入|插入)[^\]】>）)\n]{0,30})[\]】>）)]",
        )
    ),
    re.I | re.A,
)
_OPENERS = re.compile(r"(?i)[{<\[%【（(]|lorem")
# An X for each digit. A masked number keeps some of its own, and "$X" alone is a variable.
_X_FOR_DIGITS = re.compile(
    r"(?<![\w.%-])(?:(?:X{4}|20XX) ?年|X{1,2} ?月 ?X{1,2} ?[日号]|(?:XX+(?:\.X+)?|X\.X+) ?(?:%(?!\w)|[万亿元]))"
    r"|(?<=月)XX日|[$€£¥￥](?:X+(?:[,.]X+)+|XX+)[KMB]?(?![\w$])|(?<![\w-])20(?:\d\d|XX)[-/](?:\d\d|XX)[-/]XX(?!\w)",
    re.I | re.A,
)
_DATE_MASK = re.compile(
    r"(?:^|[:：] ?|\b(?:on|[Aa]s of|for|by) )(YYYY[-/.]MM[-/.]DD|MM/DD/YYYY|DD/MM/YYYY|YYYY年MM月DD日)(?![A-Za-z])"
)
_ABOUT_FORMAT = re.compile(r"(?i)format|pattern|\b(?:use|iso|type|expects?)\b|格式")
_TEX = re.compile(
    r"\$(?=[^\s$\d{])(?=[^$\n]{0,300}(?:\\[a-zA-Z]|[_^]\{))[^$\n]{1,300}(?<! )\$|\\[a-z]{2,20}\{[^\s]{1,200}\}"
)
_NOTE_TO_SELF = re.compile(
    r"\b(?:TODO|FIXME|TBD)\b[:：]? ?(?i:fill\b|insert\b|(?:write|add|complete|finish|replace) "
    r"(?:me|this|(?:the |a |real |actual )?(?:section|summary|content|text|numbers|figures|data|details))\b)"
    r"|\[TODO[:\]]"
)
_STUB = re.compile(
    r"(?i)[\[(<]?(?:todo|tbd|fixme|placeholder|xxx+|to be (?:written|filled in)|待填写?|待补充)[\])>.。]{0,3}"
)
_OPEN_VALUE = re.compile(r"(?:^|[:：] ?)(?:TBD|XXX?%?|待填写|待补充)\.?$|[:：] ?TODO$")
_TASK_LIST = re.compile(r"(?i)to.?do|action|next|task|backlog|待办|计划")


def check_placeholders(name: str, document: Document) -> Iterator[Finding]:
    if found := dict.fromkeys(islice(_unfilled(document), 100)):
        listed = ", ".join(islice(found, _MAX_LISTED)) + (" and more" if len(found) > _MAX_LISTED else "")
        remedy = "Put the real content in their place. If one is meant to be shown, mark it as code."
        yield error("placeholder", f"{name}: it has unfilled placeholders: {listed}", remedy)
    # "Venue: TBD" may be the truth.
    elif value := next((block.text for block in document.blocks if _OPEN_VALUE.search(block.text[-20:])), None):
        yield warning("open_value", f'{name}: it leaves a value open: "{value[-60:]}".', "Fill it in if it is known.")


def _unfilled(document: Document) -> Iterator[str]:
    blocks = [*(Block("cell", value) for _, value in document.fields), *document.blocks]
    in_task_list = False
    for index, block in enumerate(blocks):
        text = block.text.replace("\xa0", " ")
        if _OPENERS.search(text):
            yield from (match[0] for match in _PLACEHOLDER.finditer(_TEX.sub(" ", text)))
        if "x" in text or "X" in text:
            yield from (match[0] for match in _X_FOR_DIGITS.finditer(text))
        if "YYYY" in text and (mask := _DATE_MASK.search(text)) and not _explains_format(blocks, index):
            yield mask[1]
        if block.role == "heading":
            in_task_list = bool(_TASK_LIST.search(text))
            if "YYYY-MM-DD" in text and index == len(document.fields):
                yield "YYYY-MM-DD"
        elif _STUB.fullmatch(text):
            if _stands_for_content(blocks, index, document.format):
                yield text
        elif not in_task_list and block.role != "item" and (note := _NOTE_TO_SELF.search(text)):
            yield note[0]


def _explains_format(blocks: list[Block], index: int) -> bool:
    """Return whether the line, its label or its table's head says that it shows how a date is written."""
    block = blocks[index]
    around = blocks[max(index - 1, 0) : index + 1] if block.role == "cell" else [block]
    if block.role == "cell":
        around += [other for other in blocks[max(index - 200, 0) : index] if other.mark == "header"]
    return block.mark == "header" or any(_ABOUT_FORMAT.search(other.text) for other in around)


def _stands_for_content(blocks: list[Block], index: int, kind: str) -> bool:
    """Return whether a lone TODO takes the place of content. It does not as a status in a table or atop a list."""
    block, follows = blocks[index], blocks[index + 1].role if index + 1 < len(blocks) else "heading"
    if block.role == "line":
        return follows == "heading" or block.text.lower() != "todo"
    is_all_there_is = index > 0 and blocks[index - 1].role == follows == "heading"
    if kind == "JSON":
        return is_all_there_is and not re.search(r"(?i)stat|type|kind|column|label|tag", blocks[index - 1].text)
    return block.role == "item" and is_all_there_is


# Sections are found by building an outline of the headings.

_NUMBERING = re.compile(r"^(?:(?:section|part|chapter) )?(?:(?:\d+|[ivx]{1,4}|[a-h]|[一二三四五六七八九十]+) )+")
_CJK = re.compile(r"[\u3040-\u9fff]")
_MAX_TITLES_LISTED = 8


@dataclass
class _Section:
    title: str
    level: int
    is_filled: bool = False
    parts: list["_Section"] = field(default_factory=list)


def check_sections(name: str, blocks: list[Block], policy: Policy) -> Iterator[Finding]:
    findings = list(_section_findings(name, blocks, policy))
    # Weaker signs of a heading are tried last, so that they cannot spoil an outline that will do.
    if findings and _count_filled(chat := with_chat_headings(blocks)) >= _count_filled(blocks):
        findings = list(_section_findings(name, chat, policy))
    yield from findings


def _count_filled(blocks: list[Block]) -> int:
    return len(_filled_titles(_main_sections(_outline(blocks)[0])))


def _filled_titles(sections: list[_Section]) -> list[str]:
    """Return the titles of the sections that have content. A repeated title counts once."""
    return list({_title_words(section.title): section.title[:40] for section in sections if section.is_filled}.values())


def _section_findings(name: str, blocks: list[Block], policy: Policy) -> Iterator[Finding]:
    root, every = _outline(blocks)
    main = _main_sections(root)
    # "Daily summary" as the title is not the section "Summary".
    title = every[0] if every and every[0].parts and main and every[0] is not main[0] else None
    named = [(section, _title_words(section.title)) for section in every] if policy.sections else []
    for wanted in policy.sections:
        words = _title_words(wanted)
        found = [section for section, own in named if own == words] or [
            section
            for section, own in named
            if section is not title and section.level != LABEL and _title_holds(own, words)
        ]
        if not found:
            yield error(
                "section_missing",
                f'{name}: it has no section "{wanted}".',
                f'Add a heading "{wanted}" with its content.',
            )
        elif not any(section.is_filled for section in found):
            yield error(
                "section_empty",
                f'{name}: the section "{wanted}" is empty.',
                "Write it, even if only to say that there is nothing to report.",
            )
    filled = _filled_titles(main)
    if len(filled) < policy.min_sections:
        listed = f" ({', '.join(filled[:_MAX_TITLES_LISTED])})" if filled else ""
        yield error(
            "too_few_sections",
            f"{name}: it has {len(filled)} of {policy.min_sections} sections with content{listed}.",
            f"Write {policy.min_sections - len(filled)} more, each under its own heading."
            if filled
            else 'Start each section with a heading on a line of its own, such as "## Summary" (<h2> in HTML, a '
            "heading style in Word), and put its content below.",
        )


def _outline(blocks: list[Block]) -> tuple[_Section, list[_Section]]:
    root = _Section("", ASIDE - 1)
    around, every = [root], []
    for block in blocks:
        if block.role == "heading":
            while around[-1] is not root and (
                around[-1].level >= block.level or ASIDE in (around[-1].level, block.level)
            ):
                around.pop()
            every.append(section := _Section(block.text, block.level))
            if block.level != ASIDE:
                around[-1].parts.append(section)
            around.append(section)
        # A bold line may be a statement as well as a heading, so it fills the real section above it.
        is_content = (
            block.level >= BOLD
            if block.role == "heading"
            else CODE in block.text or any(map(str.isalnum, block.text)) or not block.text.isascii()
        )
        if is_content and block.mark != "header":
            for outer in around:
                outer.is_filled = outer.is_filled or block.role != "heading" or outer.level < BOLD
    return root, every


def _main_sections(root: _Section) -> list[_Section]:
    """Return the sections at the top level under the title. Subsections do not make up for a missing section."""
    sections = _without_labels(root.parts)
    while len(sections) == 1 and sections[0].parts:
        sections = _without_labels(sections[0].parts)
    # A title with the sections under it, and an appendix of the title's rank.
    if len(sections) == 2 and len(inner := [part for part in sections[0].parts if part.level < BOLD]) > 2:
        return [*inner, sections[1]]
    return sections


def _without_labels(sections: list[_Section]) -> list[_Section]:
    """Return the sections with the strongest kind of heading, since a bold byline above real ones is no section."""
    for weakest in (BOLD, LABEL):
        if stronger := [section for section in sections if section.level < weakest]:
            return stronger
    return sections


def _title_words(title: str) -> str:
    text = unicodedata.normalize("NFKC", title[:300]).casefold().replace("&", " and ").replace("'", "").replace("’", "")
    words = " ".join(re.findall(r"[^\W_]+", text))
    return _NUMBERING.sub("", words) or text


def _title_holds(title: str, wanted: str) -> bool:
    return wanted in title if _CJK.search(wanted) else f" {wanted} " in f" {title} "
