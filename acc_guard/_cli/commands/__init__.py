"""The table of commands. A new one needs a row here and a module that fits one of the two protocols."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


class Implementation(Protocol):
    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        """Do the work. Returns what ``--json`` prints, or None when standard output is already taken."""

    def show(self, screen: Screen, result: Json) -> None:
        """Print the same result for a person."""


@runtime_checkable
class Standalone(Protocol):
    """A command that talks to a program, and so has the standard streams to itself."""

    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def main(self, arguments: Namespace) -> int: ...


class Command(NamedTuple):
    group: str
    name: str
    subcommand: str
    """A command's first row also runs when no subcommand is named."""
    module: str
    summary: str
    implied: bool = False
    """Whether a word that is no subcommand is this one's argument."""

    @property
    def words(self) -> str:
        return f"{self.name} {self.subcommand}".strip()


GROUPS = ("Daily", "Records", "Care", "Hosts")

COMMANDS = (
    Command("Daily", "init", "", "init", "Set a workspace up"),
    Command("Daily", "status", "", "status", "Sum up what has failed, healed and been learned"),
    Command("Daily", "writes", "list", "writes_list", "List the writes, first those with an unknown outcome"),
    Command("Daily", "writes", "settle", "writes_settle", "Say whether a write took effect"),
    Command("Daily", "check", "done", "check_done", "Check an answer that says that work is done"),
    Command("Daily", "check", "delivery", "check_delivery", "Check files before they are sent"),
    Command("Daily", "check", "cron", "check_cron", "Check OpenClaw jobs before they are saved"),
    Command("Daily", "audit", "", "audit", "Find the failures in runs that have been made"),
    Command("Daily", "brief", "", "brief", "Print what an agent should know before it starts"),
    Command("Daily", "recall", "", "recall", "Search the workspace for an earlier fix of an error"),
    Command("Daily", "log", "", "log", "Count a mistake by its name"),
    Command("Daily", "report", "", "report", "Write a page on whether the agents are getting better"),
    Command("Records", "patterns", "list", "patterns_list", "List the failures, most frequent first"),
    Command("Records", "patterns", "show", "patterns_show", "Show a pattern's fixes and attempts", implied=True),
    Command("Records", "patterns", "resolve", "patterns_resolve", "Report what has cleared, or close a pattern"),
    Command("Records", "patterns", "notebook", "patterns_notebook", "List, add and edit the numbered problems"),
    Command("Records", "fixes", "list", "fixes_list", "List the fixes with their wins and losses"),
    Command("Records", "fixes", "approve", "fixes_approve", "Let the guard apply a fix by itself"),
    Command("Records", "fixes", "revoke", "fixes_revoke", "Stop a fix from being applied, offered or relearned"),
    Command("Records", "rules", "list", "rules_list", "List the rules, and whether they have held"),
    Command("Records", "rules", "harden", "rules_harden", "Turn a pattern's fix into a permanent rule"),
    Command("Records", "rules", "add", "rules_add", "Add a rule that comes from no pattern"),
    Command("Records", "rules", "library", "rules_library", "List or install the built-in rules"),
    Command("Records", "memory", "status", "memory_status", "Sum up what is remembered"),
    Command("Records", "memory", "add", "memory_add", "Keep a note"),
    Command("Records", "memory", "search", "memory_search", "Search every layer of the memory"),
    Command("Records", "memory", "list", "memory_list", "List episodes and facts"),
    Command("Records", "memory", "show", "memory_show", "Show an episode or a fact with its sources"),
    Command("Records", "memory", "watch", "memory_watch", "Take in the workspace's notes as they change"),
    Command("Records", "memory", "evolve", "memory_evolve", "Distil episodes into facts; file, promote and link"),
    Command("Records", "memory", "pyramid", "memory_pyramid", "Show draft rules, themes and the ontology"),
    Command("Records", "memory", "conflicts", "memory_conflicts", "List the facts that contradict each other"),
    Command("Records", "memory", "palace", "memory_palace", "Show the palace's rooms as a tree"),
    Command("Records", "memory", "move", "memory_move", "File an item in another room"),
    Command("Records", "memory", "review", "memory_review", "List what is fading, and refresh it"),
    Command("Records", "memory", "archive", "memory_archive", "Put faded items out of search"),
    Command("Records", "memory", "restore", "memory_restore", "Bring archived items back into search"),
    Command("Records", "memory", "profile", "memory_profile", "Show the agent's level and five dimensions"),
    Command("Records", "memory", "quests", "memory_quests", "Show today's quests"),
    Command("Records", "memory", "rank", "memory_rank", "Rank the team's agents"),
    Command("Records", "forget", "", "forget", "Remove patterns, fixes, rules, episodes or facts"),
    Command("Records", "import", "", "import_", "Take in an export, or another system's memory"),
    Command("Records", "export", "", "export", "Write every record as JSON Lines"),
    Command("Care", "mine", "run", "mine_run", "Find users' corrections in transcripts", implied=True),
    Command("Care", "mine", "review", "mine_review", "Accept or reject doubtful corrections"),
    Command("Care", "mine", "calibrate", "mine_calibrate", "Learn how your users correct an agent"),
    Command("Care", "sync", "", "sync", "Write the workspace's files from the store"),
    Command("Care", "event", "", "event", "Append an event to the workspace's log"),
    Command("Care", "upkeep", "", "upkeep", "Mine, resolve, evolve, prune and sync"),
    Command("Care", "schedule", "", "schedule", "Print or install the job that runs upkeep"),
    Command("Care", "doctor", "", "doctor", "Check the store, and repair it"),
    Command("Care", "restore", "", "restore", "Give a shared store's server back what it has lost"),
    Command("Hosts", "install", "", "install", "Add the guard to Claude Code or OpenClaw"),
    Command("Hosts", "hook", "", "hook", "Answer one event of Claude Code or OpenClaw"),
    Command("Hosts", "mcp", "proxy", "mcp_proxy", "Guard an MCP server, for any client"),
    Command("Hosts", "mcp", "serve", "mcp_serve", "Offer recall, memory and the checks as MCP tools"),
)
