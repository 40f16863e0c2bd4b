"""Makes a rule from a pattern or an instruction, holds the built-in rules, and closes the patterns that have cleared.

Every scope reads a rule, so no scope's words become a rule's wording unless the operator approves them.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from acc_guard import _clock
from acc_guard._failures.patterns import lazy_regex
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import asks
from acc_guard._memory.reminders import PROGRAM
from acc_guard._memory.repository import Repository
from acc_guard._memory.rules import fault_of
from acc_guard._memory.sentences import sentences
from acc_guard._records.codec import OWNER
from acc_guard._records.errors import InputError
from acc_guard._records.fix import TIERS, Fix
from acc_guard._records.pattern import (
    EVERY_TOOL,
    Condition,
    Pattern,
    Rule,
    best_fix,
    lacking,
    pattern_id,
    rule_id,
    spelt_as,
)

CRON_TOOL = "cron"
MAX_TEXT = 1000


@dataclass(frozen=True)
class BuiltInRule:
    """Represents a rule for a failure that raises no error.

    It belongs to a check's finding, so the check verifies or flags it.
    """

    name: str
    check: str
    code: str
    text: str
    action: str | None = None
    job: dict[str, Any] | None = None
    """The schema of the jobs that break it, where a call's arguments alone can tell."""

    @property
    def id(self) -> str:
        return rule_id(pattern_id(self.check, self.code))

    def rule(self, now: datetime, cron_tool: str = CRON_TOOL) -> Rule:
        condition = None
        if self.action and self.job:
            # A tool takes the job's fields, or the job as its argument `job`.
            condition = Condition(tool=cron_tool, action=self.action, schema={"anyOf": [self.job, _has(job=self.job)]})
        return Rule(
            id=self.id, text=self.text, tool=self.check, signature=self.code, condition=condition, created_at=now
        )


def _has(**fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields)}


BUILT_IN_RULES = (
    BuiltInRule(
        "silent-job",
        "check:cron",
        "strict_payload",
        "A scheduled job that must produce and deliver something is an agentTurn in an isolated session. "
        "A systemEvent only posts a reminder.",
        # Only its author knows whether a reminder was meant.
        "warn",
        _has(payload=_has(kind={"const": "systemEvent"})),
    ),
    BuiltInRule(
        "main-agent-turn",
        "check:cron",
        "main_agent_turn",
        "A scheduled job with an agentTurn payload needs the session target isolated. In main it never runs.",
        "block",
        _has(sessionTarget={"const": "main"}, payload=_has(kind={"const": "agentTurn"})),
    ),
    BuiltInRule(
        "raw-image",
        "check:delivery",
        "method_forbidden",
        "Send an image as a link or inside a document, never as a raw attachment, which a chat may drop or compress.",
    ),
    BuiltInRule(
        "stale-content",
        "check:delivery",
        "stale_file",
        "Before you send a report, check that it was made today. Never send an earlier one as new.",
    ),
    BuiltInRule(
        "blurry-image",
        "check:delivery",
        "image_too_narrow",
        "Render an image for delivery at three times its size, and check its width before you send it.",
    ),
    BuiltInRule(
        "missing-sections",
        "check:delivery",
        "too_few_sections",
        "Before you send a report, count its sections. Do not send it while one is missing or empty.",
    ),
)


def _built_in_for(tool: str | None, signature: str) -> BuiltInRule | None:
    return next((entry for entry in BUILT_IN_RULES if (entry.check, entry.code) == (tool, signature)), None)


def resolved_but_open(patterns: Iterable[Pattern]) -> list[Pattern]:
    """Return the patterns that have become resolved by staying quiet, and have not been closed yet."""
    return [pattern for pattern in patterns if pattern.resolved_at and not pattern.closed_at]


def close_patterns(
    repository: Repository, patterns: Iterable[Pattern], *, agent: str, lesson: str | None = None
) -> list[Pattern]:
    """Close the patterns and return those that were. Each gets one event, even if two processes close it at once."""
    cleared = []
    for pattern in patterns:
        if (closed := repository.resolve(pattern, lesson=lesson)) and closed.resolved_at:
            cleared.append(closed)
            if not pattern.closed_at:
                days = max((closed.resolved_at - closed.last_seen).days, 0)
                repository.add_event_about("pattern_resolved", closed, agent=agent, days_clear=days)
    return cleared


def hardened(pattern: Pattern, repository: Repository, text: str | None, condition: Condition | None) -> Rule:
    """Return the pattern's rule, not yet stored. Hardening approves the owner's own mitigation or hint as wording."""
    owners = repository.operator.pattern(pattern.id) or pattern
    wording = (
        text if text is not None else repository.written_lesson(owners) or owners.mitigation or _from_evidence(owners)
    )
    if wording is None and (hint := best_fix(pattern)):
        raise _unshared(hint, "give the rule's wording with --text")
    if wording is None:
        raise InputError(f"pattern {pattern.id} has no fix or lesson yet; give the rule's wording with --text")
    return Rule(
        id=rule_id(pattern.id),
        text=as_wording(wording),
        tool=pattern.tool,
        signature=owners.signature,
        condition=condition,
        created_at=_clock.current.now(),
    )


def rule_from(id_: str, text: str, condition: Condition | None) -> Rule:
    """Return the rule of the instruction or notebook entry with this id, not yet stored."""
    return Rule(id=rule_id(id_), text=as_wording(text), condition=condition, created_at=_clock.current.now())


_NAMED = lazy_regex(
    r"(?i:(?:ever )?(?P<verb>use|using|run|running|call|execute|pass|用)? ?)"
    rf"(?:`(?P<code>[^`]+)`|(?P<bare>{PROGRAM}(?: [a-z]+)??(?: -[\w=-]+)*)"
    r"|(?P<value>(?=\S*[\d_./@-]\w)[\w./@:-]{4,}\w))"
    r"(?i:(?: again| any ?more| here| directly| from now on| in this \w+)*)"
    r"(?P<rest> +(?:on|in|for|to|with|without|unless|until|before|after|when|if|against)\b.*)?[.!。\s]*"
)
_WITH_A_FLAG = lazy_regex(r"(?i)\balways (?:run|use|call) `(?P<command>[^`]+)` with `(?P<flag>-[^`]+)`")
_PUSH = lazy_regex(
    r"(?i)(?:ever )?(?:git )?(?P<force>force[- ])?push(?:ing)?(?: directly| straight)?"
    r"(?: to (?:the )?`?(?P<branch>main|master|(?<=`)[\w./-]+|[\w./-]+(?= branch))`?(?: branch)?)?(?![^\s.!])"
)


def drafted_condition(text: str, *, limited: bool = False) -> Condition | None:
    """Return a condition for the command or value that an instruction rules out, if it names just one.

    It blocks only a command that is ruled out everywhere. A value may also be in a call that searches for it, and no
    condition can test an "unless", so those warn. A condition would match an exception too, so one with any gets none.
    It is ``limited`` if its message makes an exception elsewhere, and then warns too.
    """
    topic, text, proviso = asks.parts(text)
    if proviso or re.search(r"(?i)\b(?:but|except|apart from|other than)\b|[除但]", text) or asks.is_permission(text):
        return None
    needed = _WITH_A_FLAG.search(text)
    first = next((each for each in sentences(text) if _WITH_A_FLAG.search(each) or asks.wanted_and_not(each)[1]), "")
    wanted, unwanted = asks.wanted_and_not(first)
    if (push := _PUSH.match(unwanted)) and (push["force"] or push["branch"]):
        words = filter(None, ("git push", push["force"] and "--force", push["branch"]))
        unwanted = f"`{' '.join(words)}`{unwanted[push.end() :]}"
    named = _NAMED.fullmatch(unwanted)
    is_limited = re.search(r"(?i)\b(?:for|in|on|when|if|unless)\b(?! this\b)", _bare(first))
    action = "warn" if limited or topic or is_limited or (named and named["rest"]) else "block"
    condition: Condition | None
    if needed:
        command, schema = needed["command"], lacking(needed["flag"])
        condition = Condition(tool=EVERY_TOOL, action=action, argument="command", command=command, schema=schema)
    elif not named:
        return None
    elif named["bare"] or (named["code"] and _is_command(named["code"], named["verb"] or "")):
        condition = _against_command(named["bare"] or named["code"], wanted, action)
    else:
        value = named["code"] or named["value"]
        # The call that does as it is told must not match.
        condition = (
            None if value.lower() in wanted.lower() else Condition(tool=EVERY_TOOL, action="warn", contains=value)
        )
    return None if condition is None or fault_of(condition) else condition


def _against_command(command: str, wanted: str, action: str) -> Condition | None:
    """Return a condition that spares what is wanted. To a rule, `python3` is `python`, so only spelling parts them."""
    from acc_guard._shell.matching import runs

    condition = Condition(tool=EVERY_TOOL, action=action, command=command)
    instead = re.sub(r"(?i)^.*?(?:\b(?:use|run|prefer) |用 ?)|`", "", wanted).strip()
    if fault_of(condition) or not runs(instead, command):
        return condition
    spelt = spelt_as(command)
    return None if re.search(spelt["pattern"], instead) else replace(condition, argument="command", schema=spelt)


def _bare(sentence: str) -> str:
    return re.sub(r"(?i)`[^`]*`|from now on|in (?:the )?future", "", sentence)


def _is_command(code: str, verb: str) -> bool:
    return verb.lower() in ("run", "running", "execute") or bool(re.match(rf"{PROGRAM}(?: |$)|[a-z]+ (?:\w+ )?-", code))


def as_wording(text: str) -> str:
    """Return a rule's text, redacted and on one line. Raise InputError if it is empty or too long."""
    if len(text) > MAX_TEXT:
        raise InputError(f"a rule is at most {MAX_TEXT:,} characters long, and this has {len(text):,}")
    if not (wording := printable(redact(text))):
        raise InputError("the rule's text is empty")
    return wording


def mistake_of(pattern: Pattern, action: str) -> Condition | None:
    """Return a condition for the calls that the pattern's best fix had to change, if the fix shows them exactly."""
    fix = best_fix(pattern)
    if fix is None or len(fix.changes) != 1 or not (change := fix.changes[0]).exact or change.is_withheld:
        return None
    if change.op in ("rename", "swap", "drop"):
        return Condition(tool=fix.tool, action=action, argument=change.name)
    if change.op == "replace":
        if fix.scope != OWNER:
            raise _unshared(fix, "name the faulty calls with --command, --contains or --schema")
        return Condition(tool=fix.tool, action=action, argument=change.name, schema={"const": change.old})
    return None


def _unshared(hint: Fix, otherwise: str) -> InputError:
    return InputError(
        f"fix {hint.id} holds a value that only its own scope may read; "
        f"run `acc-guard fixes approve {hint.id}` first, or {otherwise}"
    )


def _from_evidence(pattern: Pattern) -> str | None:
    if entry := _built_in_for(pattern.tool, pattern.signature):
        return entry.text
    if (fix := best_fix(pattern)) is None:
        return None
    return f"If `{fix.tool}` fails, {fix}." if fix.ops <= TIERS else f"When you call `{fix.tool}`, {fix}."
