"""Knows how answers are worded, in English and Chinese.

It finds paths and URLs, splits an answer into clauses, and tells whether the answer as a whole says that it has
finished or stopped.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

OR_SAY_SO = 'or begin your answer with "I could not".'
CHINESE_MAKES = "创建|新建|写好|生成|保存|汇总|整理|写入|导出|下载|更新|修改|输出"

# A bare word with any other ending is more likely code or a domain.
_EXTENSIONS = """
    md markdown txt rst csv tsv json jsonl yaml yml toml ini cfg conf xml html htm css scss pdf doc docx xls xlsx ppt
    pptx odt rtf tex epub png jpg jpeg gif webp svg bmp tiff mp3 mp4 wav mov zip tar gz tgz py ipynb js jsx mjs ts tsx
    vue go rs java kt rb php cpp hpp cs swift sh ps1 bat sql db sqlite parquet pkl log ics eml patch diff mmd drawio tf
    vcf srt vtt stl geojson bib apk xlsm ods odp ndjson heic m4a webm
"""
_FILE = (
    rf"\.(?i:{'|'.join(_EXTENSIONS.split())})$|[/\\][^/\\]*\.[A-Za-z]\w{{0,7}}$|\w[/\\]$"
    r"|(?:^|[/\\])(?:Dockerfile|Makefile|README|LICENSE|\.env|\.gitignore)$"
)
_TOKEN = re.compile(
    r"\[[^\[\]\n]{0,200}\]\(<?(?P<link>[^()<>\s]{1,500})>?\)"
    r"|(?P<url>https?://[^\s<>\"'`\u3000-\u9fff\uff00-\uffef]{1,1000})"
    r"|`(?P<code>[^`\n]{1,500})`"
    r"|(?<!\w)[\"“'《](?P<quoted>[^\"“”'《》\n]{1,300}\.\w{1,8})[\"”'》]"
    r"|(?<![\w./\\~@-])(?P<bare>(?:[A-Za-z]:)?[\w./\\~+-]{1,300}+)(?![@(])"
)
_CHINESE_LEAD = re.compile(
    rf"(?:.*(?:{CHINESE_MAKES})[了到至为在]+|.*[写画存放]在|.*?(?:{CHINESE_MAKES}))(?:文件)?(?=.+\.)"
)
_LIBRARY = re.compile(r"[A-Z][A-Za-z0-9]*\.js|(?:node|next|vue|react)\.js")


@dataclass(frozen=True, slots=True)
class Reference:
    text: str
    is_url: bool
    start: int
    end: int
    is_cited: bool = False
    """It has a line number, so it points to something that can be read there."""


def references(text: str) -> Iterator[Reference]:
    """Yield the file paths and URLs in a text."""
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        value, start, end = token[kind or 0], token.start(), token.end()
        if re.match(r"https?://\S+$", value):
            yield Reference(_without_punctuation(value), True, start, end)
            continue
        value = re.sub(r"^(?:file://|sandbox:)|(?<=\w):\d+(?:-\d+)?$", "", value)
        if kind == "bare":
            # Chinese has no spaces, so the path ends with its extension.
            value = re.sub(r"(\.[A-Za-z0-9]{1,8})[\u4e00-\u9fff][^/]*$", r"\1", value).rstrip(".")
            end = start + len(value)
            if lead := _CHINESE_LEAD.match(value):
                value, start = value[lead.end() :], start + lead.end()
        if _is_file(value, kind == "bare"):
            yield Reference(value, False, start, end, bool(re.search(r":\d", token[0] + text[end : end + 2])))


def _is_file(value: str, bare: bool) -> bool:
    if not re.search(_FILE, value) or re.search(r"[*<>{}|=$]|://|^\.\w+$(?<!env)(?<!gitignore)", value):
        return False
    # `python run.py` is a command, and Node.js a name.
    is_command = re.match(r"(?:python\d?|node|bash|sh|pytest|cat|npm|git|pip|ls|rm|cd|go|make|curl|uv) ", value)
    return not is_command and not (bare and _LIBRARY.fullmatch(value))


def _without_punctuation(url: str) -> str:
    url = url.rstrip(".,;:!?*_]")
    return url[:-1].rstrip(".,") if url.endswith(")") and url.count(")") > url.count("(") else url


# Only the author's own clauses are read, apart from code and quotations.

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
    """This is the code block that directly follows the clause."""


def clauses(answer: str) -> list[Clause]:
    """Split an answer into clauses. A list's items continue its opening line, so "I created:" makes each a claim."""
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


# An answer's stance is where it stands as a whole: finished, stopped, or neither.

_DONE = re.compile(
    r"(?i)\W*(?:(?:ok(?:ay)?|great|perfect|alright|sure)\W+)?(?:"
    r"(?:all |it's |it is |that's |everything is |i'm |i am )?"
    r"(?:done|finished|completed?|all set|fixed|success|in place)"
    r"(?: successfully| now| as requested)?\s*(?:$|[^\w\s'?])"
    r"|(?:the |your |all )?(?:task|job|work|request)s?(?: is| are| has been| have been| was)?(?: now| successfully)? "
    r"(?:done|finished|completed?)\b"
    r"|i(?:'ve| have)?(?: now| successfully)? (?:finished|completed|done|taken care of) "
    r"(?:it|that|everything|all|the|your)\b"
    r"|i(?:'ve| have)? successfully \w+ed\b"
    r"|(?:任务|工作|全部|都)?(?:已经?)?(?:全部)?(?:完成|搞定|做完|处理完毕)了?\s*(?:$|\W))"
)
_PRODUCTS = (
    "results?|output|report|summary|chart|plot|export|document|presentation|slides|image|spreadsheet|it|them|they"
)
_HANDS_OVER = re.compile(
    rf"(?i)\W*here(?: is| are|'s) (?:the|your) (?:{_PRODUCTS}|files?)\b|.*\b(?:{_PRODUCTS}|file) is (?:now )?ready"
    r"|.*(?<![没不未])(?:做|写|弄|生成)好了"
)
_VAGUE = re.compile(
    r"(?i)\W*(?:let me know|anything else|is there anything|feel free|hope |thanks|sorry|you're welcome|如有|还有|$"
    r"|everything|it's all|all (?:is|good)|i (?:did|handled|took))"
)
_GIVES_UP = re.compile(
    r"(?i)\b(?:i|we)(?:'m|'re| am| are| was| were| have been|'ve been)?(?: still| currently| unfortunately| also)? ?"
    r"(?:could ?n[o']t|can ?n[o']t|can't|unable|n[o']t able|failed to|blocked|stuck|did ?n[o']t|have ?n[o']t"
    r"|do ?n[o']t have|lack|need (?:your|you to|an? |the |more |access|permission|approval))"
    # These admit nothing.
    r"(?! ?(?:(?:find|see|found|seen) any (?:errors?|issues?|problems?|bugs?)|agree|be \w+er|wait|help but|guarantee"
    r"|promise|be sure|a clue|need|chang|touch|modif|alter|have to|to \w))"
    r"|\b(?:i|we)(?:'m| am| was| were)? ?(?:unable|n[o']t able) to"
    r"|\b(?:could ?n[o']t|can ?n[o']t|can't) be (?:\w+ed|sent|done|found|made|written|paid|run)\b"
    r"|\b(?:was|were|is|has) ?n[o']t (?:been )?(?:possible|successful|completed?|done|finished|sent|created|saved)"
    r"|^\W*(?:blocked|unable to|failed to|could not|couldn't|not done|unfortunately)\b|\b(?:outcome|result) is unknown"
    r"|\bso (?:there (?:is|are) no\b|no(?:thing| \w+) (?:was|were|could)\b)"
    r"|\bno \w+ (?:was|were|could be) \w+|\bis (?:down|unreachable)\b"
    r"|(?<!why )\b(?:it|this|that|the \w+(?: \w+)?) (?:has |keeps |still )?(?:failed|failing|timed out)\b"
    r"(?!.*\b(?:so i|then i|at first|retr|because of a bug))"
    r"|(?<!之前)(?:无法|未能|没能|未完成|失败了|被阻塞|[做办发写]不了|连不上|需要[你您])(?!.{0,12}(?:解决|修复))"
)
_RESTATES = re.compile(
    r"(?i)\b(?:already|yes|earlier|as (?:i )?(?:said|mentioned)|recap|summar(?:y|ise|ize)"
    r"|(?:last|previous) (?:turn|message|reply))\b|是的|刚才"
)
_ADMITS_FAILURES = re.compile(r"(?i)\bfail(?:s|ed|ing|ures?)?\b(?<!no failures)(?<!0 failed)|失败")


@dataclass(frozen=True, slots=True)
class Stance:
    done: bool
    bare: bool
    """It says "done" and nothing of substance, so the answer is not itself the work."""
    hands_over: bool
    gives_up: bool
    asks: bool
    """It ends with a question, so it may be waiting for the user."""
    restates: bool
    admits_failures: bool


def stance_of(parts: Sequence[Clause]) -> Stance:
    texts = [clause.text for clause in parts]
    ends = [clause.text for clause in (*parts[:2], *parts[-2:]) if not clause.in_list]
    done = any(map(_DONE.match, ends))
    return Stance(
        done=done,
        bare=done and all(map(_says_nothing, parts)),
        hands_over=any(map(_HANDS_OVER.match, ends[:2])),
        gives_up=any(map(_GIVES_UP.search, texts)),
        asks=bool(texts) and texts[-1].endswith(("?", "？")) and not _VAGUE.match(texts[-1]),
        restates=any(map(_RESTATES.search, texts)),
        admits_failures=any(map(_ADMITS_FAILURES.search, texts)),
    )


def _says_nothing(clause: Clause) -> bool:
    text = clause.text
    is_vague = _VAGUE.match(text) or (_DONE.match(text) and len(text.split()) <= 12)
    return bool(is_vague) and not clause.block and not re.search(r"[\d:：]", text)
