"""What the words of these files mean. The template's own come first; the others were seen in public files."""

import re
from typing import Literal

from acc_guard._records.pattern import signature_of_name
from acc_guard._records.severity import Severity
from acc_guard._workspace.labelled import Vocabulary

Kind = Literal["error", "learning", "request", "note"]

role_of = Vocabulary(
    {
        "id": "id, 编号",
        "logged": "logged, date, time, timestamp, created, 时间, 日期, 记录时间, 发生时间, 提出时间",
        "priority": "priority, severity, 优先级, 严重程度, 严重性",
        "status": "status, 状态",
        "area": "area, category, tags, 领域, 区域, 类别, 分类, 标签",
        "source": "source, 来源",
        "key": "pattern-key",
        "count": "recurrence-count, recurrences, recurrence, occurrences, 复现次数, 重复次数, 出现次数",
        "seen": "first-seen, last-seen",
        "resolved": "resolved, resolved at, resolved on, 解决时间",
        "replaced": "superseded, superseded by",
        "summary": "summary, what happened, what went wrong, what failed, problem, issue, symptom, symptoms, mistake, "
        "failure, description, title, discovery, finding, insight, observation, "
        "内容, 摘要, 概述, 总结, 问题, 问题描述, "
        "现象, 症状, 行为, 描述, 错误描述, 错误现象",
        "request": "requested capability, request, feature, capability, 请求, 需求, 功能, 需求描述",
        "error": "error, errors, error message, error output, exception, 错误, 错误信息, 报错, 报错信息",
        "context": "context, details, detail, situation, task, user context, 上下文, 场景, 背景, 详情, 详细",
        "cause": "root cause, cause, why, impact, tool, command, 根因, 根本原因, 原因, 原因分析, 本质, 影响, 命令",
        "resolution": "resolution, 解决记录",
        "notes": "notes, note, 备注, 说明",
        "fix": "fix, fixes, fix applied, fix approach, solution, mitigation, workaround, remedy, correction, "
        "action taken, "
        "解决, 解决方案, 解决方法, 解决办法, 修复, 修复方案, 修复方法, 修复动作, 修正, 修法, 处置, 处理",
        "lesson": "lesson, lessons, lesson learned, lessons learned, learning, do differently, what to do differently, "
        "do instead, next time, correct approach, prevention, rule, takeaway, "
        "教训, 经验, 经验教训, 可复用, 正确做法, 正确流程, 应该怎么做, "
        "预防, 预防措施, 避免方法, 规则, 改进, 改进措施",
        "suggestion": "suggested fix, suggested action, suggested actions, action, action items, "
        "recommendation, next steps, 建议, 建议修复, 修复建议, 建议操作, 建议行动",
        "metadata": "metadata, 元数据",
    }
).role

HEADER = frozenset({"id", "logged", "priority", "status", "area", "source", "key", "count", "seen", "resolved"})
"""Roles whose value is one line."""
ADVICE = ("resolution", "lesson", "fix", "suggestion", "aside")
"""Best first: what was done and what was learned, ahead of what was once proposed or said in passing."""
CONTENT = frozenset({"summary", "request", "error", *ADVICE})

_PREFIXES: dict[str, Kind] = {"ERR": "error", "LRN": "learning", "FEAT": "request", "FR": "request"}
STOCK_ID = re.compile(rf"\W*(?P<id>(?:{'|'.join(_PREFIXES)})-\d[A-Za-z0-9-]{{0,40}})\]?")
_OTHER_ID = re.compile(r"\W*\[(?P<id>[A-Z]{1,8}-\d[A-Za-z0-9-]{0,40})\]")
TEMPLATE = re.compile(r"YYYY-?MM|\b[A-Z]+-(?:XXX|NNN)\b")
STOCK_SECTION = re.compile(
    r"(?:\w+_){0,2}(?:formats?|templates?|definitions|legend|usage|examples?)|status(?:es)?|how_to_\w+|quick_reference"
    r"|skill_extraction_fields|resolving_entries|\w{0,4}(?:格式|模板|说明|示例)|状态(?:定义)?|解决条目"
)
_FILES: dict[Kind, re.Pattern[str]] = {
    "request": re.compile(r"feature_requests?(?:_|$)|功能(?:请求|需求)"),
    "error": re.compile(r"errors?(?:$|_md|_(?:learning_)?log|_\d|_archive|_错误)|错误(?:记录|日志)"),
    "learning": re.compile(r"(?:learnings|corrections)(?:_|$)|learning_log|学习(?:记录|日志)|经验教训"),
}
_PRIORITIES = {
    Severity.CRITICAL: re.compile(r"\W*(?:critical\b|p0\b|紧急|严重|致命)", re.IGNORECASE),
    Severity.WARNING: re.compile(r"\W*(?:high\b|p1\b|高)", re.IGNORECASE),
}
RESOLVED = re.compile(
    r"\W*(?:(?:resolved|fixed|solved|done|closed|completed?)(?![a-z])|已?(?:解决|修复|完成)(?!中))|✅\W*$",
    re.IGNORECASE,
)
WITHDRAWN = re.compile(
    r"super[sc]eded|won\W?t[\W_]?fix|(?:will )?not[\W_]fix\b|已被?(?:取代|替代)|废弃|作废|不予?修复"
    r"|^\W*(?:obsolete|outdated|deprecated|invalid|incorrect|wrong|rejected|retracted|withdrawn|duplicate|dismissed)",
    re.IGNORECASE,
)
WITHDRAWN_TITLE = re.compile(r"SUPERSEDED|[(\[（]\s*(?i:superseded|obsolete|retracted|已?废弃)|^~~.*~~$")
NO_ANSWER = re.compile(
    r"[\W_]*(?:|n/?a|none(?: yet| needed)?|tbd|todo|unknown|pending|not yet|无|暂无|待定|未知|待补充"
    r"|if identifiable, what might resolve this|specific fix or improvement to make)[\W_]*",
    re.IGNORECASE,
)


def id_in(title: str) -> tuple[str, str]:
    """An entry's id, if the title starts with one, and the rest of the title."""
    match = STOCK_ID.match(title) or _OTHER_ID.match(title)
    return (match["id"], title[match.end() :].strip(" \t:：-–—*")) if match else ("", title)


def kind_of_id(id_: str) -> Kind | None:
    return _PREFIXES.get(id_.partition("-")[0])


def kind_of_file(title: str) -> Kind | None:
    """By its title or its name."""
    name = signature_of_name(title[:200])
    return next((kind for kind, shape in _FILES.items() if shape.match(name)), None)


def severity_of(priority: str) -> Severity:
    """Agents call most things high, so only their "critical" is ours."""
    return next((severity for severity, shape in _PRIORITIES.items() if shape.match(priority)), Severity.NORMAL)
