"""Defines the text of ``--help``, and the fields of the JSON objects that several commands print.

The fields are public: a release may add one, and never removes or renames one.
"""

import re
import textwrap
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterable

from acc_guard._cli.commands import COMMANDS, Entry

OBJECTS = {
    "pattern": """id, tool, signature, category, severity (normal, warning or critical), count, healed, escalated,
        refused, first_seen, last_seen, example, next_action, contexts, mitigation, proposal (the same, if only a model
        has said it), lesson, resolved_at, regressions, resolved_before, failed_lesson, rules [<rule>]""",
    "fix": """id, tool, signature, category, scope, pattern (an id), status (applied, hint, suspended, lapsed or
        revoked), description (its wording may change, so a program reads changes), changes [{op, name, value, old,
        exact}], when, declared, approved, approvable, wins, losses, updated""",
    "rule": """id, text, status, tool, pattern (an id), condition {tool, action, argument, command, contains, schema,
        description}, created_at, passes, verified_at, flagged_at, blocked, matched_at""",
    "problem": """id, number, title, date, severity, symptoms, whys (at least five, of which an open one is empty), fix,
        prevention, status, notes, pattern, draft, updated""",
    "episode": """id, kind, at, agent, scope, task, objective, tool, signature, category, outcome, attempts [{action,
        detail, ok, error}], evidence, rule, text, data, source""",
    "write": "id, tool, summary, state (unknown, running, done or rejected), at, conversation (empty outside any)",
    "item": "id, kind, text, source, at, tags, grade, scope (left out for the owner's)",
    "proposal": "id (the draft rule's), pattern, text, command",
    "turn": "id, at, agent, scope, assistant_text, user_text, status, judge, name, mitigation, path, line",
    "counts": "patterns, fixes, rules, problems, episodes, deliveries, totals, turns, instructions, cues, facts, "
    "traces, growth",
    "finding": "level, code, message, remedy, fixed",
    "file": "path, status (written, unchanged, absent or failed), backup, notes, error",
    "skip": "path, place, reason",
    "place": "path, line, session (null except in a database, where line is the event's number)",
    "sums": "total, repeats, by_outcome {healed, escalated, reported}, by_category",
}
_PURPOSE = "Check an agent's work, and manage what acc-guard remembers of its failures."
_WIDTH = 79


def help_for(parser: ArgumentParser, entry: Entry | None) -> str:
    """Return the help of one command, or the overview of all when ``entry`` is None."""
    parser.formatter_class = RawDescriptionHelpFormatter
    if entry is None:
        listings = (_listing(group, entries) for group, entries in groups().items())
        parser.usage = "%(prog)s COMMAND [options]"
        parser.description = _joined(_PURPOSE, _example("acc-guard status"), *listings)
        parser.epilog = "`acc-guard COMMAND --help` says more."
        return parser.format_help()
    command, family = entry.load(), [each for each in COMMANDS if each.name == entry.name]
    details = map(_wrapped, command.details.split("\n\n"))
    parser.description = _joined(f"{entry.summary}.", _example(command.example), *details)
    parser.epilog = _joined(_json_help(command.json_fields), entry.subcommand and _listing("subcommands", family))
    return parser.format_help()


def groups() -> dict[str, list[Entry]]:
    return {entry.group: [each for each in COMMANDS if each.group == entry.group] for entry in COMMANDS}


def _json_help(fields: str) -> str:
    """Return a command's fields, followed by those of every object that they refer to."""
    paragraphs = [fields]
    for paragraph in paragraphs:
        definitions = (f"<{name}>: {OBJECTS[name]}" for name in dict.fromkeys(re.findall(r"<(\w+)>", paragraph)))
        paragraphs += [each for each in definitions if each not in paragraphs]
    return fields and "\n".join(["fields of --json:", *(_wrapped(each, "  ") for each in paragraphs)])


def _example(line: str) -> str:
    return f"example:\n  {line}"


def _listing(title: str, entries: Iterable[Entry]) -> str:
    return "\n".join([f"{title}:", *(f"  {entry.words:<19}{entry.summary}" for entry in entries)])


def _wrapped(text: str, indent: str = "") -> str:
    line = " ".join(text.split())
    return textwrap.fill(line, _WIDTH, initial_indent=indent, subsequent_indent=2 * indent, break_on_hyphens=False)


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
