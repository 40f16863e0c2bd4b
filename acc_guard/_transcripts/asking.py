"""A model's opinion of one exchange."""

from dataclasses import dataclass, replace

from acc_guard._failures import inert
from acc_guard._failures.redact import redact
from acc_guard._llm import Models
from acc_guard._records.turn import CORRECTION, NO_CORRECTION, Turn
from acc_guard._transcripts import corrections

SCHEMA = "correction-reply"

_MAX_TEXT = 2000
_MAX_MITIGATION = 200
_QUESTION = """\
Does the user correct the assistant: say that it was wrong, misunderstood, left something out or confused them, or \
that its work still fails? A new request, an answer to its question, a change of mind and praise are no corrections.
The kinds of mistake:
{names}

Write a JSON object with the keys "is_correction" (true or false), "name" (the kind) and "mitigation" (what the \
assistant should do next time). Output only JSON."""


@dataclass(frozen=True, slots=True)
class Opinion:
    is_correction: bool
    name: str = ""
    """One of ``corrections.NAMES``, for a correction."""
    mitigation: str = ""
    """One short line, redacted and inert, since it may reach a briefing."""

    def applied_to(self, turn: Turn) -> Turn:
        if not self.is_correction:
            return replace(turn, status=NO_CORRECTION, judge="model")
        return replace(turn, status=CORRECTION, judge="model", name=self.name or turn.name, mitigation=self.mitigation)


def opinion(models: Models, assistant_text: str, user_text: str) -> Opinion | None:
    """None when no model gave a usable reply."""
    names = "\n".join(f"- {name}: {meaning}" for name, meaning in corrections.NAMES.items())
    texts = {
        "The assistant said": redact(assistant_text, limit=_MAX_TEXT),
        "The user replied": redact(user_text, limit=_MAX_TEXT),
    }
    reply = models.ask(_QUESTION.format(names=names), SCHEMA, texts)
    if reply is None:
        return None
    if not reply["is_correction"]:
        return Opinion(False)
    return Opinion(True, reply["name"], inert.line(redact(reply.get("mitigation") or ""), _MAX_MITIGATION))
