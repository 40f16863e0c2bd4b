"""docs/limits.md states the figures that the code holds."""

import importlib
import re
from pathlib import Path

_UNITS = {"": 1, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20}
_SOURCES = {
    "Settings file or delivery policy": "_config.files:MAX_BYTES",
    "Dotted key in either": "_config.files:MAX_KEY_PARTS",
    "Settings' nesting": "_config.settings:_MAX_DEPTH",
    "File that names the agent": "_config.identity:_HEAD_BYTES",
    "JSON Schema in a rule or a policy": "_schemas:MAX_DEPTH",
    "Rule's text": "_memory.hardening:MAX_TEXT",
    "Rule's condition": "_memory.rules:MAX_CONDITION",
    "File for `--schema`": "_cli.rule_options:_MAX_SCHEMA_BYTES",
    "Error's text, as taken from a tool": "_failures.untrusted:MAX_TEXT",
    "Error's text, for its class": "_failures.classify:_WINDOW",
    "Error's text, for its signature": "_failures.signature:_LIMIT",
    "Failure's message": "_failures.classify:_MAX_MESSAGE",
    "Exception's chain of causes": "_failures.evidence:_MAX_CHAIN",
    "Hosts' wrappings around an error": "_failures.signature:_MAX_DEPTH",
    "Error that is an object": "_failures.untrusted:_MAX_NODES,_MAX_ITEMS,_MAX_DEPTH",
    "Returned JSON text": "_failures.returned:_MAX_JSON",
    "Returned HTML": "_failures.error_texts:_MAX_PAGE",
    "Arguments, for inferring an effect": "_healing.effects.command_lines:MAX_VALUES _healing.effects:_MAX_CHARACTERS",
    "Tool's name, for the same": "_healing.effects.names:_MAX_NAME",
    "Shell command": "_shell.parser:_MAX_NESTING _healing.effects.shell:_MAX_DEPTH,_MAX_OPTIONS",
    "Shell command's output, for its mistake": "_failures.commands:_MAX_OUTPUT,_MAX_LINE,_MAX_STEPS",
    "Earlier calls, for noticing a loop": "_healing.progress:WINDOW",
    "Arguments, for recognising a repeat": "_healing.tool:_MAX_DEPTH,_MAX_NODES",
    "Result that the ledger keeps": "_healing.writes.results:_MAX_RESULT",
    "Command or script, for signs of an outside effect": "_shell.invocations:MAX_TEXT",
    "JSON text in an argument": "_healing.parameters:_MAX_JSON_TEXT",
    "Context or mitigation": "_memory.patterns:MAX_TEXT",
    "File for `check done`": "_cli.commands.checks:_MAX_ANSWER_BYTES",
    "Answer": "_checks.done.contract:READ_AT_EACH_END _checks.done.wording:_AT_EACH_END,_MAX_CLAUSE",
    "Claims of one kind in an answer": "_checks.done.contract:_MAX_CLAIMS",
    "Checklist": "_checks.done.checklist:_MAX_LINES",
    "Evidence for an answer": "_healing.task:MAX_CALLS _guard.check_done:_MAX_TEXT",
    "Artifact on standard input": "_cli.commands.checks:_MAX_DELIVERY_BYTES",
    "Artifact": "_checks.delivery.policy:Policy.max_bytes",
    "Text, CSV, HTML or JSON artifact": "_checks.delivery.formats:MAX_TEXT _checks.delivery.markup:_MAX_TAGS",
    "Markdown artifact": "_checks.delivery.markup:_MAX_MARKDOWN,_MAX_MARKS,_MAX_TOKENS,_MAX_NESTING",
    "JSON artifact's nesting": "_checks.delivery.data:_MAX_JSON_DEPTH",
    "Office file": "_checks.delivery.office:_MAX_XML,_MAX_TAGS,_MAX_SHEET_XML,_MAX_SHEET_TAGS",
    "PDF": "_checks.delivery.pdf:_MAX_PAGES,_MAX_STREAM",
    "Reading an archive, an Office file or a PDF": (
        "_checks.delivery.artifact:_MAX_UNPACKED,_MAX_FILES,_MAX_DEPTH,_MAX_SECONDS"
    ),
    "Archive": "_checks.delivery.archives:_MAX_DIRECTORY,_HARMLESS_SIZE,_MAX_RATIO",
    "Images": "_checks.delivery.images:_MAX_PARTS _checks.delivery.inspection:_MAX_LINKS",
    "Artifact for a model's audit": "_guard.check_delivery:MAX_TEXT",
    "Cron file": "_checks.cron.documents:MAX_BYTES,_MAX_JOBS,_MAX_DEPTH",
    "Runs of a job that `upkeep` reads": "_transcripts.openclaw_jobs:_MAX_RUNS",
    "Cron expression": "_checks.cron.times:_MAX_LENGTH",
    "Line of an export": "_cli.commands.transfer:MAX_LINE,MAX_DEPTH",
    "Any other imported file": "_workspace.importing:MAX_BYTES",
    "JSON in such a file": "_workspace.values:MAX_DEPTH",
    "Entry of `.learnings`": "_workspace.learnings:MAX_ENTRY",
    "Write-back": "_workspace.write_backs:_MAX_CYCLE",
    "Learned patterns in a file": "_workspace.mining_files:MAX_PATTERNS",
    "Cue": "_transcripts.cue_choice:MAX_LENGTH",
    "File of Anima's": "_workspace.anima:MAX_BYTES",
    "Block of a notes file": "_workspace.notes_entries:HARD_LIMIT",
    "File that `sync` edits": "_workspace.writing:MAX_BYTES _workspace.state_writer:MAX_BYTES",
    "Text of a notebook entry": "_cli.commands.patterns:_MAX_TEXT",
    "Event": "_cli.commands.workspace:_MAX_FIELDS,_MAX_NAME,_MAX_VALUE",
    "Note": "_config.settings:Memory.max_chars",
    "Note's labels": "_memory.notes:MAX_TAGS,MAX_TAG_CHARS,MAX_SOURCE_CHARS",
    "Requests that wait for a second telling": "_memory.instructions:_MAX_SAID_ONCE",
    "Search query": "_memory.search_index:MAX_QUERY,MAX_TERMS",
    "Text for an embedder": "_memory.embeddings:_MAX_CHARS",
    "Error on the standard input of `recall`": "_cli.commands.overview:_MAX_ERROR_BYTES",
    "File searched for evidence": "_config.settings:Evidence.max_file_bytes",
    "Files searched for evidence": "_workspace.searched_files:MAX_FILES,_MAX_BYTES",
    "Transcript's line or message": "_transcripts.entries:MAX_RECORD,MAX_VALUES",
    "Text in an exchange": "_transcripts.pairing:MAX_TEXT",
    "Message judged for a correction": "_transcripts.corrections.cues:_READ,_KEPT",
    "OpenClaw's index of conversations": "_transcripts.formats:_MAX_INDEX",
    "Claude Code's transcript, in a hook": "integrations.claude_code._transcript:EVIDENCE_BYTES",
    "Hook's event": "_cli.commands.hook:MAX_BYTES",
    "Host's settings file": "integrations._installing:MAX_BYTES",
    "MCP server's list of tools": "integrations.mcp._wire:_MAX_PAGES",
    "Model's reply": "_llm:MAX_REPLY _llm:_MAX_TRIES",
}
"""For each row, the constants or defaults behind its figures, in their order."""


def _held(sources):
    for module, names in (source.split(":") for source in sources.split()):
        for name in names.split(","):
            owner, _, field = name.partition(".")
            found = getattr(importlib.import_module(f"acc_guard.{module}"), owner)
            yield getattr(found(), field) if field else found


def _stated(cell):
    figures = re.findall(r"(\d[\d,]*) ?([KMG]i?B)?", cell)
    return [int(number.replace(",", "")) * _UNITS[unit] for number, unit in figures]


def test_the_table_matches_the_code():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    _, *rows = re.findall(r"(?m)^\| (.+) \| (.+) \| .+ \|$", page)
    assert {what: _stated(limit) for what, limit in rows} == {what: [*_held(each)] for what, each in _SOURCES.items()}
