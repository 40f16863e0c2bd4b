"""What makes a rule's condition fit to be stored."""

from acc_guard import _user_schema
from acc_guard._failures.redact import REDACTED, redact
from acc_guard._records.rule import EVERY_TOOL, Condition

MAX_CONDITION = 10_000
ACTIONS = ("warn", "block")


def fault_of(condition: Condition) -> str | None:
    """Why it cannot be used."""
    if condition.action not in ACTIONS:
        return f"the action must be {' or '.join(ACTIONS)}"
    if not condition.tool.strip():
        return "the tool's name is empty"
    if condition.tool != EVERY_TOOL and any(sign in condition.tool for sign in "*?,"):
        return "a rule is for one tool, or with * alone for all; a name is no pattern or list"
    if condition.contains is not None and not condition.contains.strip():
        return "the text to look for is empty"
    if condition.argument is not None and not condition.argument.strip():
        return "the argument's name is empty"
    if condition.schema is not None and not condition.schema:
        return "an empty schema would match every call"
    if condition.tool == EVERY_TOOL and condition.contains is None and not condition.schema and not condition.argument:
        return "it would match every call of every tool"
    if len(str(condition)) > MAX_CONDITION:
        return f"it is longer than {MAX_CONDITION:,} characters"
    if condition.schema is not None and (fault := _user_schema.fault_of(condition.schema)):
        return f"the schema: {fault}"
    # JSON Schema passes over a word that it does not know, so `{"force": true}` would match every call.
    if condition.schema is not None and (word := _user_schema.unknown_keyword(condition.schema)):
        return f'the schema: {word!r} is no keyword of JSON Schema; an argument goes under "properties"'
    if any(REDACTED in redact(text, limit=MAX_CONDITION) for text in _texts([condition.contains, condition.schema])):
        return "it holds a secret, and rules are stored and shown; match a part that is not secret, such as its prefix"
    return None


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) else []
