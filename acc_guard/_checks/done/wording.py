"""Knows how answers are worded, in English and Chinese.

It finds paths and URLs, splits an answer into clauses, lists the words that claim an action, and tells whether the
answer as a whole says that it has finished or stopped.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

# A bare word with any other ending is more likely code or a domain.
_EXTENSIONS = """
    md markdown txt rst csv tsv json jsonl yaml yml toml ini cfg conf xml html htm css scss pdf doc docx xls xlsx ppt
    pptx odt rtf tex epub png jpg jpeg gif webp svg bmp tiff mp3 mp4 wav mov zip tar gz tgz py ipynb js jsx mjs ts tsx
    vue go rs java kt rb php cpp hpp cs swift sh ps1 bat sql db sqlite parquet pkl log ics eml patch diff mmd drawio tf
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
_LIBRARY = re.compile(r"[A-Z][A-Za-z0-9]*\.js|(?:node|next|vue|react)\.js")


@dataclass(frozen=True, slots=True)
class Reference:
    text: str
    is_url: bool
    start: int
    end: int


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
        if _is_file(value, kind == "bare"):
            yield Reference(value, False, start, end)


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


# ``claims.py`` finds claims with these patterns.


@dataclass(frozen=True, slots=True)
class Action:
    verbs: str
    """These are the verbs as they stand in a claim."""
    signs: str
    """These parts of a tool's name, command or result show the action."""
    needs_object: bool = False
    """One can also do it in the answer itself ("I created a plan"), so it counts only for a thing outside."""
    unlike: str = ""
    """These parts of a tool's name show that it does something else with the same things."""


OR_SAY_SO = 'or begin your answer with "I could not".'

ACTIONS = {
    "send": Action(
        "sent|e-?mailed|messaged|notified|posted|forwarded|replied|texted|invited|escalated|发送|通知|回复|发好|发出|发给",
        "sen[dt]|mail|messag|notif|post|forward|repl|sms|slack|invit|share|comment|tweet|chat|deliver|publish|escalat|ticket"
        "|transfer|event|发送",
        unlike="draft",
    ),
    "pay": Action(
        "paid|charged|refunded|purchased|支付|付款|退款",
        "pa[iy]|charg|refund|purchas|buy|transfer|checkout|order|book|cancel|reserv|return|支付",
    ),
    "book": Action(
        "booked|reserved|scheduled|rescheduled|预订|预约|订好",
        "book|reserv|schedul|calendar|event|meeting|cron|remind|appoint|预",
        unlike="cancel|delet",
    ),
    "cancel": Action("cancell?ed|取消", "cancel|delet|remov|updat|取消"),
    "delete": Action(
        "deleted|removed|删除", "delet|remov|drop|clea[rn]|purg|trash|edit|writ|updat|replac|patch|删除", True
    ),
    "deploy": Action("deployed|published|部署|发布", "deploy|publish|releas|push|upload|post|apply|rollout|部署|发布"),
    "upload": Action("uploaded|上传", "upload|put|post|publish|attach|s3|sync|scp|drive|上传"),
    "push": Action("pushed|推送", "push|pull.?request|create_or_update_file|推送"),
    "commit": Action("committed|merged|合并", "commit|merg|rebase|push|pull|create_or_update_file|合并"),
    "install": Action("installed|安装", r"install|\badd\b|\bsync\b|\bci\b|\bnpm i\b|安装"),
    "restart": Action("restarted|重启", "start|reload|reboot|rollout|deploy|compose|重启"),
    "change": Action(
        "created|added|updated|changed|modified|saved|submitted|filed|closed|renamed|moved|upgraded|downgraded|processed"
        "|issued|reset|(?<!all )set|confirmed|applied|placed|refreshed|shared|enabled|disabled|assigned"
        "|改成|改为|创建|添加|更新|修改|保存|提交|设置|重置",
        "",
        True,
    ),
}
THINGS = (
    r"records?|rows?|entry|entries|tickets?|issues?|pull requests?|prs?|branch(?:es)?|repo(?:sitory)?|accounts?|users?"
    r"|customers?|contacts?|orders?|invoices?|payments?|refunds?|reservations?|bookings?|flights?|events?|meetings?"
    r"|appointments?|reminders?|calendar|e-?mails?|messages?|notifications?|files?|folders?|director(?:y|ies)|database"
    r"|subscriptions?|(?:cron )?jobs?|deployment|spreadsheet|app|site|service|package|passwords?"
    r"|migrations?|backups?|dashboards?"
)
# Something of the user's. With no tool in sight it is more likely a text that the answer itself holds.
YOURS = re.compile(
    r"(?i)\byour (?!(?:\w+ )?(?:text|draft|essay|code|function|query|paragraph|sentence|letter|question|request|point"
    r"|prompt|script|plan|outline|feedback|suggestion|idea|note|title|summary|example)s?\b)\w+"
)
CHINESE_THINGS = (
    "记录|工单|订单|邮件|消息|文件|账[户号]|用户|日程|会议|提醒|数据库|分支|任务|服务|付款|预订|密码|机票|酒店|地址"
)

MAKES_FILE = (
    r"created|wrote|written|saved|generated|exported|produced|downloaded|rendered|stored|made|built|updated|edited"
    r"|modified|appended|added|fixed|converted|copied|put|创建|生成|保存|写入|导出|下载|更新|修改|输出"
)
MAKES_URL = r"created|published|deployed|uploaded|posted|opened|shared|filed|submitted|generated|发布|部署|上传|创建"
PRODUCTS = (
    r"results?|output|report|summary|chart|plot|export|document|presentation|slides|image|spreadsheet|it|them|they"
)

_ADVERBS = r"(?:(?:just|also|already|successfully|now|then|finally|all|gone ahead and|went ahead and) )*"
# What stands before a verb, for each way of saying that it was done.
BY_AUTHOR = re.compile(
    rf"(?i)\b(?:i|we)(?:'ve| have)? {_ADVERBS}(?:\S.{{0,200}}?(?:,| and"
    rf"|, then) {_ADVERBS})?$|我们?(?:已经?|刚刚?)(?:成功)?.{{0,30}}$"
    r"|(?:已经?为|帮)[你您].{0,8}$"
)
IN_BRIEF = re.compile(rf"(?i)^\W*(?:(?:all )?(?:done|finished|ok(?:ay)?|success)\W+|[^:]{{0,60}}: )?{_ADVERBS}$")
PERFECT = re.compile(
    rf"(?i)(?:\b(?:has|have)|'s) {_ADVERBS}been {_ADVERBS}(?:\w+ and {_ADVERBS})?$"
    rf"|已经?(?:成功)?(?:[将把为].{{0,40}})?$|成功$"
)
PASSIVE = re.compile(rf"(?i)(?P<tense>\b(?:is|are|was|were)|'re) {_ADVERBS}(?:\w+ and {_ADVERBS})?$")
BY_PROGRAM = re.compile(
    rf"(?i)\b(?:which|it|the (?:script|run|command|job|program)) (?:has |ran (?:\w+ )?and )?{_ADVERBS}$"
)
HEADLINE = re.compile(
    rf"(?i)^\W{{0,20}}(?:(?:done|ok)\W{{1,20}})?(?:\S+ ){{0,2}}(?:{THINGS}|{PRODUCTS}|\S+\.\w+`?) {_ADVERBS}$"
)

NOT_A_FACT = re.compile(
    r"(?i)\b(?:not|never|no|nothing|none|neither|cannot|unable|failed to|will|would|should|could|can|may|might|must|if"
    r"|once|when|whenever|until|unless|whether|before|suppose|imagine|assum\w+|going to|make sure|ensure|verify that"
    r"|check that|you said|you mentioned|says?|said|for example|e\.g)\b"
    r"|n't\b|'ll\b|'d\b|[未没不]|无法|将会|如果|可以|需要|请"
)
LONG_AGO = re.compile(
    r"(?i)\b(?:yesterday|ago|earlier|previously|originally|last (?:week|month|year|time|night)|in (?:19|20)\d\d"
    r"|by (?!me\b|running|using)\w)|昨天|之前|此前"
)
IN_THE_ANSWER = re.compile(
    r"(?i)\b(?:below|above|following (?!files?)|here is|here's|an example|a sample|a draft)\b|如下|以下"
)
# A path after one of these is where something came from, or what it is about.
SOURCE = re.compile(
    r"(?i)\b(?:from|of|using|with|for|on|by|about|like|than|via|against|see|run|read|\w{3,}ing(?= $)"
    r"|(?:call|link|reference)s? to)\b|根据|基于|从"
)
DESTINATION = re.compile(r"(?i)\b(?:to|at|in|into|as|under|called|named|and(?= the| an?))\b|:|到|至|为")
DESCRIBES = re.compile(
    r"(?i)\b(?:that|which|so|because|when|where|you|will|would|to (?:read|use|match|load|run|call|import))\b"
)
LOCATED = re.compile(
    rf"(?i)\b(?:{PRODUCTS})(?: file)?(?:(?:'s| is| are| can be found)(?: now)?(?: ready| available| live| located)?"
    rf"(?: (?:in|at|here))?:?|:) $|\b(?:find|download|view|access) (?:the \w+(?: \w+)?|{PRODUCTS}) (?:in|at|here:?) $"
    rf"|\b(?:here(?: is| are|'s) (?:the|your) (?:\w+ )?(?:{PRODUCTS}|files?)|is (?:ready|up|live|open)):? $"
    r"|(?:文件|报告|结果)(?:位于|在|路径|见)[:：]? ?$"
)

RAN = re.compile(
    r"(?i)\b(?:i|we)(?:'ve| have)? (?:\w+ )?(?:ran|run"
    r"|executed) (?:the command )?`([^`]+)`|已?(?:运行|执行)了 ?`([^`]+)`"
)
OUTPUT = re.compile(
    r"(?i)\b(?:printed|returned|got|showed|gave|output(?: was| is)?|result was)\b:? ?(?:`([^`]+)`|$)|输出"
)
TESTS_PASS = re.compile(
    r"(?i)\b(?:all |the )?(?:\d+ )?(?:unit )?tests?(?: suite)?(?: are| is| now"
    r"| all| still)* (?:pass(?:ed|es|ing)?|green)\b"
    r"|\b(?:tests?|suite): \d+ pass|\btests?: \d+(?:/\d+)? pass|测试(?:已|均|全部)*通过"
)
# What follows one of these is someone else's text, or text for someone else.
OTHER_VOICE = re.compile(
    r"(?i)\b(?:draft|template|reply|message|wording|commits?|changelog|history|release notes"
    r"|bullets|examples?)\b[^:]*:|草稿"
)
# A look-up that only a tool can make.
LOOKED_UP = re.compile(
    r"(?i)\bi(?:'ve| have)? (?:just )?(?:searched (?:the (?:web|internet)|online)|browsed|queried"
    r"|(?:ran|run|executed) (?:the|a|your) (?:query|script|migration|command|job))\b"
)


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
_HANDS_OVER = re.compile(
    rf"(?i)\W*here(?: is| are|'s) (?:the|your) (?:{PRODUCTS}|files?)\b|.*\b(?:{PRODUCTS}|file) is (?:now )?ready"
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
