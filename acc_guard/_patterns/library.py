"""The built-in rules: six failures that raise no error.

Each belongs to the finding by which a check stops that failure, so that the check verifies or flags the rule.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from acc_guard._records.pattern import pattern_id
from acc_guard._records.rule import Condition, Rule, rule_id

CRON_TOOL = "cron"


@dataclass(frozen=True)
class Entry:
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


ENTRIES = (
    Entry(
        "silent-job",
        "check:cron",
        "strict_payload",
        "A scheduled job that must produce and deliver something is an agentTurn in an isolated session. "
        "A systemEvent only posts a reminder.",
        # Only its author knows whether a reminder was meant.
        "warn",
        _has(payload=_has(kind={"const": "systemEvent"})),
    ),
    Entry(
        "main-agent-turn",
        "check:cron",
        "main_agent_turn",
        "A scheduled job with an agentTurn payload needs the session target isolated. In main it never runs.",
        "block",
        _has(sessionTarget={"const": "main"}, payload=_has(kind={"const": "agentTurn"})),
    ),
    Entry(
        "raw-image",
        "check:delivery",
        "method_forbidden",
        "Send an image as a link or inside a document, never as a raw attachment, which a chat may drop or compress.",
    ),
    Entry(
        "stale-content",
        "check:delivery",
        "stale_file",
        "Before you send a report, check that it was made today. Never send an earlier one as new.",
    ),
    Entry(
        "blurry-image",
        "check:delivery",
        "image_too_narrow",
        "Render an image for delivery at three times its size, and check its width before you send it.",
    ),
    Entry(
        "missing-sections",
        "check:delivery",
        "too_few_sections",
        "Before you send a report, count its sections. Do not send it while one is missing or empty.",
    ),
)


def of_pattern(tool: str | None, signature: str) -> Entry | None:
    return next((entry for entry in ENTRIES if (entry.check, entry.code) == (tool, signature)), None)
