"""What people call an entry's fields, and how they spell the short ones."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from acc_guard._records.severity import Severity
from acc_guard._workspace.times import time_in

SEVERITY_SIGNS = {Severity.CRITICAL: "🔴 High", Severity.WARNING: "🟡 Medium", Severity.NORMAL: "🟢 Low"}
STATUS_SIGNS = {"fixed": "✅ Fixed", "pending": "⚠️ Pending", "open": "❌ Not fixed"}

_LABELS = {
    "date": "date|when|date (found|logged|noted)|(发现|发生|记录)?(日期|时间)",
    "severity": "severity( level)?|priority|严重(程度|性|级别|等级|度)|优先级|级别|等级",
    "symptoms": "symptoms?|what happened|(problem )?description|problem"
    "|(问题|错误|故障)?(现象|症状|表现|描述)(描述)?|问题",
    "whys": "(root cause )?(5|five) ?whys?( analysis| chain)?|whys|why chain|(5|五) ?(whys?|个为什么|问) ?(分析)?法?",
    "cause": "(root )?causes?( analysis)?|why|rca|(根本原因|根因|原因)(分析)?",
    "fix": "fix(es)?( applied)?|solutions?|resolution|remedy|(修复|解决)(方案|方法|办法|措施)?",
    "prevention": "preventions?( rules?| measures?)?|preventive (measures?|actions?)|how to (prevent|avoid)"
    "|(预防|防范|防止)(措施|规则|机制|方法|再犯|复发)?",
    "status": "(current )?status|state|(当前|修复|处理)?状态",
}
_FIELD = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _LABELS.items()))
_ASIDE = re.compile(r"[(（][^()（）]*[)）]")
_WORD = re.compile(r"[^\W_]+")

# Words outrank signs, and a denial outranks the word that it denies.
_SEVERITIES = (
    ("critical", r"\b(?:high|critical|severe|urgent|major|blocker|p0|p1)\b|高|(?<!不)严重|紧急"),
    ("warning", r"\b(?:medium|moderate|warning|p2)\b|中等?|一般"),
    ("normal", r"\b(?:low|minor|normal|trivial|p3|p4)\b|低|轻微"),
    ("critical", "🔴"),
    ("warning", "[🟡🟠]"),
    ("normal", "🟢"),
)
_STATUSES = (
    (
        "open",
        r"\b(?:(?:not (?:yet )?|un)(?:fixed|resolved|solved|done)|(?:re)?open(?:ed)?)\b|[未没](?:修复|解决|完成|处理)",
    ),
    (
        "pending",
        r"\b(?:pending|in[-_ ]progress|investigating|monitoring|(?:partly|partially|being|to be) (?:fixed|resolved))\b"
        r"|待(?:验证|修复|解决|处理|观察|定)|(?:进行|处理|修复|观察)中|部分(?:修复|解决)",
    ),
    ("fixed", r"\b(?:fixed|resolved|solved|done|closed)\b|已(?:修复|解决|完成|关闭)"),
    ("open", "❌"),
    ("pending", "[⚠⏳🔄]"),
    ("fixed", "[✅✔]"),
)
_DENIED = re.compile(r"(?:\bnot|\bnever|n['’]t)\b[\w ]{0,12}\Z", re.IGNORECASE)
_CHINESE_DATE = re.compile(r"(\d{4}) ?[年.] ?(\d\d?) ?[月.] ?(\d\d?) ?日?")
_ONLY_A_TIME = re.compile(r"[-\d/:.+ TZ*`]*(?:UTC)?")
_OPEN = re.compile(r"[\W_]*(?:open|unknown|tbd|todo|n/a|none(?: yet)?|未知|待定|待补充|暂无|无)[\W_]*|[-?？.…—]+", re.I)


def field_of(label: str) -> str | None:
    """Without regard to emoji, case, a remark in brackets or a second language after a slash."""
    for part in _ASIDE.sub(" ", label).casefold().split("/"):
        if match := _FIELD.fullmatch(" ".join(_WORD.findall(part))):
            return match.lastgroup
    return None


def is_open(text: str) -> bool:
    """Whether it only holds the place of an answer."""
    return len(text) < 30 and bool(_OPEN.fullmatch(text))


def short_value(field: str, text: str) -> tuple[datetime | str | None, bool]:
    """A date, severity or status, or None; and whether that is all that the text says."""
    if field == "date":
        return _date(text)
    rows = _SEVERITIES if field == "severity" else _STATUSES
    for group in (rows[:3], rows[3:]):
        found = [(match, value) for value, words in group if (match := re.search(words, text, re.IGNORECASE))]
        found = [(match, value) for match, value in found if not _DENIED.search(text[: match.start()])]
        if found:
            match, value = min(found, key=lambda each: each[0].start())
            return value, not _WORD.search(text[: match.start()] + text[match.end() :])
    return None, not text


def _date(text: str) -> tuple[datetime | None, bool]:
    plain = _CHINESE_DATE.sub(r"\1-\2-\3", text)
    if moment := time_in(plain):
        return moment, bool(_ONLY_A_TIME.fullmatch(plain))
    for layout in ("%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y"):
        with suppress(ValueError):
            return datetime.strptime(" ".join(_WORD.findall(text)), layout).replace(tzinfo=UTC), True
    return None, not text
