"""Defines the shape of a command, and the table of all commands.

To add one, write a class in the module of its subject, give it a row here, and run ``python .ci/cli_page.py``.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


class _Described:
    example: str
    details = json_fields = ""
    """Paragraphs for ``--help``. A name in angle brackets refers to one of ``help.OBJECTS``."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        """Add the command's own arguments, if it has any."""


class Command(_Described):
    """Defines a command whose result is printed as JSON or for a person.

    On a shared store it fetches first and sends last.
    """

    is_offline = False  # It neither fetches nor sends.
    needs_server = False  # It fails if it cannot fetch, where others use this machine's copy.

    def takes_in_files(self, arguments: Namespace) -> bool:
        """Return whether it stores what it reads in files, which on a shared store happens on the server itself."""
        return False

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        """Do the work, and return what ``--json`` prints, or None when nothing more is to be printed."""
        raise NotImplementedError

    def show(self, screen: Screen, result: Json) -> None:
        """Print the same result for a person."""
        raise NotImplementedError

    def faults_in(self, result: Json) -> list[str]:
        """Return the errors of any parts that failed. They end the command with 2, once the rest is printed."""
        return []


class ProtocolCommand(_Described):
    """Defines a command that talks to a program, and so has the standard streams to itself."""

    def main(self, arguments: Namespace) -> int:
        raise NotImplementedError


class Entry(NamedTuple):
    """Defines a row of the table. It names its class as text, so that only the command that runs is imported."""

    group: str
    name: str
    subcommand: str  # A command's first row also runs when no subcommand is named.
    class_path: str
    summary: str
    implied: bool = False  # A word that is no subcommand is this row's argument.

    @property
    def words(self) -> str:
        return f"{self.name} {self.subcommand}".strip()

    def load(self) -> Command | ProtocolCommand:
        module, _, name = self.class_path.partition(".")
        command: Command | ProtocolCommand = getattr(importlib.import_module(f"{__name__}.{module}"), name)()
        return command


COMMANDS = (
    Entry("Daily", "init", "", "workspace.Init", "Set a workspace up"),
    Entry("Daily", "status", "", "overview.Status", "Say what needs you, and sum up the store"),
    Entry("Daily", "writes", "list", "writes.ListWrites", "List the writes, first those with an unknown outcome"),
    Entry("Daily", "writes", "settle", "writes.SettleWrite", "Say whether a write took effect"),
    Entry("Daily", "check", "done", "checks.CheckDone", "Check an answer that says that work is done"),
    Entry("Daily", "check", "delivery", "checks.CheckDelivery", "Check files before they are sent"),
    Entry("Daily", "check", "cron", "checks.CheckCron", "Check OpenClaw jobs before they are saved"),
    Entry("Daily", "audit", "", "audit.AuditRuns", "Find the failures in runs that have been made"),
    Entry("Daily", "brief", "", "overview.Brief", "Print what an agent should know before it starts"),
    Entry("Daily", "recall", "", "overview.Recall", "Search the workspace for an earlier fix of an error"),
    Entry("Daily", "log", "", "patterns.Log", "Count a mistake by its name"),
    Entry("Daily", "report", "", "overview.Report", "Write a page on whether the agents are getting better"),
    Entry("Records", "patterns", "list", "patterns.ListPatterns", "List the failures, most frequent first"),
    Entry("Records", "patterns", "show", "patterns.ShowPattern", "Show a pattern in full", implied=True),
    Entry("Records", "patterns", "resolve", "patterns.Resolve", "Report what has cleared, or close a pattern"),
    Entry("Records", "patterns", "notebook", "patterns.Notebook", "List, add and edit the numbered problems"),
    Entry("Records", "fixes", "list", "fixes.ListFixes", "List the fixes with their wins and losses"),
    Entry("Records", "fixes", "approve", "fixes.ApproveFix", "Let the guard apply a fix by itself"),
    Entry("Records", "fixes", "revoke", "fixes.RevokeFix", "Stop a fix from being applied, offered or relearned"),
    Entry("Records", "rules", "list", "rules.ListRules", "List the rules, and whether they have held"),
    Entry("Records", "rules", "harden", "rules.Harden", "Turn a pattern's fix into a permanent rule"),
    Entry("Records", "rules", "add", "rules.AddRule", "Add a rule that comes from no pattern"),
    Entry("Records", "rules", "library", "rules.Library", "List or install the built-in rules"),
    Entry("Records", "memory", "status", "memory.MemoryStatus", "Sum up what is remembered"),
    Entry("Records", "memory", "add", "memory.AddNote", "Keep a note"),
    Entry("Records", "memory", "search", "memory.Search", "Search every layer of the memory"),
    Entry("Records", "memory", "list", "memory.ListItems", "List episodes and facts"),
    Entry("Records", "memory", "show", "memory.ShowItem", "Show an episode or a fact with its sources"),
    Entry("Records", "memory", "watch", "workspace.WatchNotes", "Take in the workspace's notes as they change"),
    Entry("Records", "memory", "evolve", "memory.Evolve", "Distil episodes into facts; file, promote and link"),
    Entry("Records", "memory", "pyramid", "memory.Pyramid", "Show draft rules, themes and the ontology"),
    Entry("Records", "memory", "conflicts", "memory.Conflicts", "List the facts that contradict each other"),
    Entry("Records", "memory", "palace", "palace.ShowPalace", "Show the palace's rooms as a tree"),
    Entry("Records", "memory", "move", "palace.Move", "File an item in another room"),
    Entry("Records", "memory", "review", "palace.Review", "List what is fading, and refresh it"),
    Entry("Records", "memory", "archive", "palace.Archive", "Put faded items out of search"),
    Entry("Records", "memory", "restore", "palace.Unarchive", "Bring archived items back into search"),
    Entry("Records", "memory", "profile", "growth.Profile", "Show the agent's level and five dimensions"),
    Entry("Records", "memory", "quests", "growth.Quests", "Show today's quests"),
    Entry("Records", "memory", "rank", "growth.Rank", "Rank the team's agents"),
    Entry("Records", "forget", "", "store.Forget", "Remove patterns, fixes, rules, episodes or facts"),
    Entry("Records", "import", "", "transfer.Import", "Take in an export, or another system's memory"),
    Entry("Records", "export", "", "transfer.Export", "Write every record as JSON Lines"),
    Entry("Care", "mine", "run", "mining.Mine", "Find users' corrections in transcripts", implied=True),
    Entry("Care", "mine", "review", "mining.ReviewTurns", "Accept or reject doubtful corrections"),
    Entry("Care", "mine", "calibrate", "mining.Calibrate", "Learn how your users correct an agent"),
    Entry("Care", "sync", "", "workspace.Sync", "Write the workspace's files from the store"),
    Entry("Care", "event", "", "workspace.AddEvent", "Append an event to the workspace's log"),
    Entry("Care", "upkeep", "", "upkeep.Upkeep", "Mine, resolve, evolve, prune and sync"),
    Entry("Care", "schedule", "", "schedule.Schedule", "Install the job that runs upkeep three times a day"),
    Entry("Care", "doctor", "", "store.CheckStore", "Check the store, and repair it"),
    Entry("Care", "restore", "", "store.RestoreServer", "Give a shared store's server back what it has lost"),
    Entry("Hosts", "install", "", "hosts.Install", "Add the guard to Claude Code or OpenClaw"),
    Entry("Hosts", "hook", "", "hook.Hook", "Answer one event of Claude Code or OpenClaw"),
    Entry("Hosts", "mcp", "proxy", "hosts.McpProxy", "Guard an MCP server, for any client"),
    Entry("Hosts", "mcp", "serve", "hosts.McpServe", "Offer recall, memory and the checks as MCP tools"),
)
