"""What a template leaves behind when nobody fills it in. Code is never looked at."""

import re
from collections.abc import Iterator
from itertools import islice

from acc_guard._checks.delivery.document import Block, Document
from acc_guard._records.verdict import Finding, error, warning

_LISTED = 5
_SLOT = r"(?:date|name|title|summary|content|text|value|number|amount|company|client|customer|recipient|author)"
_ORDER = (
    rf"(?:(?:insert|fill in|your)[ _][^\[\]<>@\n]{{1,60}}|[a-z][a-z ]{{0,50}} goes here"
    r"|(?:add|enter|write) [a-z ]{1,50} here"
    rf"|placeholder[^\[\]<>\n]{{0,60}}|(?:{_SLOT}[ _]){{1,2}}(?:{_SLOT}|here))"
)
_BLANK = r"date|name|(?:month|quarter)(?:,? year)?|year|amount|company|recipient"
_ANYWHERE = re.compile(
    "|".join(
        (
            r"\{\{[ -]{0,3}[\w.#$\u3040-\u9fff][^{}\n]{0,100}\}\}(?<!\\\})",  # Jinja, Mustache
            r"\{%-? ?(?:if|for|end\w+|block|include)\b[^{}\n]{0,100}%\}|<%=[^<>\n]{1,100}%>",
            # In capitals it is an environment variable, unless it names a part of a letter.
            rf"\$\{{(?:(?=\w*(?-i:[a-z]))[a-z_][\w.]{{1,60}}|{_SLOT}(?:_{_SLOT})?)\}}(?![/$^_])",
            # str.format; not a route's /{id} or TeX's x_{max}.
            r"(?<![a-z/\\_^{}$=\]])\{(?:[a-z][a-z\d_.]{2,40}|[\u4e00-\u9fff][\w\u4e00-\u9fff]{1,20})(?::[\w.,%-]{1,12})?\}(?![/{}])",
            r"%\([a-z_]{2,40}\)[sd]",
            # Not a link, an index or a citation.
            rf"(?<![a-z\]])\[(?:{_ORDER}|tbd|x{{2,5}}|{_BLANK}|yyyy-mm-dd|object Object)\](?![(\[])",
            r"(?<![a-z\]])\[(?:(?:你的|您的|公司|客户|项目|产品|部门)?(?:姓名|名字|名称)|日期|金额|月份|年份|收件人)\](?![(\[:：])",
            rf"<(?:{_ORDER}|todo|tbd)>",
            r"\blorem ipsum dolor\b",
            r"[\[【<（(](?:待填写?|待补充|占位符?|(?:请|在此|此处)(?:填写|填入|输入|插入)[^\]】>）)\n]{0,30})[\]】>）)]",
        )
    ),
    re.I | re.A,
)
_OPENERS = re.compile(r"(?i)[{<\[%【（(]|lorem")
# An X for each digit. A masked number keeps some of its own, and "$X" alone is a variable.
_CROSSED = re.compile(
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
        listed = ", ".join(islice(found, _LISTED)) + (" and more" if len(found) > _LISTED else "")
        remedy = "Put the real content in their place. If one is meant to be shown, mark it as code."
        yield error("placeholder", f"{name}: it has unfilled placeholders: {listed}", remedy)
    # "Venue: TBD" may be the truth.
    elif value := next((block.text for block in document.blocks if _OPEN_VALUE.search(block.text[-20:])), None):
        yield warning("open_value", f'{name}: it leaves a value open: "{value[-60:]}".', "Fill it in if it is known.")


def _unfilled(document: Document) -> Iterator[str]:
    blocks = [*(Block("cell", value) for _, value in document.fields), *document.blocks]
    in_task_list = False
    for index, block in enumerate(blocks):
        text = block.text
        if _OPENERS.search(text):
            yield from (match[0] for match in _ANYWHERE.finditer(_TEX.sub(" ", text)))
        if "x" in text or "X" in text:
            yield from (match[0] for match in _CROSSED.finditer(text))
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
    """Whether the line, its label or its table's head says that it shows how a date is written."""
    block = blocks[index]
    around = blocks[max(index - 1, 0) : index + 1] if block.role == "cell" else [block]
    if block.role == "cell":
        around += [other for other in blocks[max(index - 200, 0) : index] if other.mark == "header"]
    return block.mark == "header" or any(_ABOUT_FORMAT.search(other.text) for other in around)


def _stands_for_content(blocks: list[Block], index: int, kind: str) -> bool:
    """A lone TODO is a stub, unless it is a status in a table or heads a list."""
    block, follows = blocks[index], blocks[index + 1].role if index + 1 < len(blocks) else "heading"
    if block.role == "line":
        return follows == "heading" or block.text.lower() != "todo"
    is_all_there_is = index > 0 and blocks[index - 1].role == follows == "heading"
    if kind == "JSON":
        return is_all_there_is and not re.search(r"(?i)stat|type|kind|column|label|tag", blocks[index - 1].text)
    return block.role == "item" and is_all_there_is
