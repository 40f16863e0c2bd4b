"""From the words on the command line to a command and its arguments."""

import argparse
import importlib
from collections.abc import Iterable, Sequence
from typing import NoReturn, cast

from acc_guard._cli.commands import COMMANDS, GROUPS, Command, Implementation, Standalone
from acc_guard._records.errors import InputError

_PROGRAM = "acc-guard"


class _Parser(argparse.ArgumentParser):
    def __init__(self, words: str = "", description: str = "", epilog: str = "", usage: str | None = None) -> None:
        # No abbreviations: a later option would make one in somebody's script ambiguous.
        super().__init__(
            f"{_PROGRAM} {words}".strip(),
            usage,
            description,
            epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=False,
            allow_abbrev=False,
        )

    def add_common_options(self) -> None:
        add = self.add_argument_group("options of every command").add_argument
        add("--store", metavar="DIR|URL", help="default: ACC_GUARD_STORE, else the workspace's .acc-guard")
        add("--workspace", metavar="DIR", help="default: the nearest folder upward with a store or settings")
        add("--agent", metavar="NAME", help="whose memory and settings; default: ACC_GUARD_AGENT, else detected")
        add("--json", action="store_true", help="print one JSON object")
        add("--version", action="store_true", help="print the version")
        add("-h", "--help", action="store_true", help="print this help")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def parse(argv: Sequence[str]) -> tuple[Implementation | Standalone, argparse.Namespace] | str:
    """The command to run, or the help or version to print. Only that command's module is imported."""
    top = _Parser("", _overview(), f"`{_PROGRAM} COMMAND --help` says more.", "%(prog)s COMMAND [options]")
    top.add_common_options()
    # The common options are taken out first, so that they may stand anywhere.
    common, words = top.parse_known_args(argv)
    if common.version:
        from importlib.metadata import version

        return f"{_PROGRAM} {version(_PROGRAM)}"
    if not words:
        return top.format_help()
    family = [command for command in COMMANDS if command.name == words[0]]
    if not family:
        top.error(_unknown("command", words[0], (command.name for command in COMMANDS)))
    command, words = _choose(family, words[1:])
    module = cast(Implementation, importlib.import_module(f"acc_guard._cli.commands.{command.module}"))
    siblings = _listing("subcommands", family) if command.subcommand else ""
    parser = _Parser(command.words, f"{command.summary}.", siblings)
    module.add_arguments(parser)
    parser.add_common_options()
    return parser.format_help() if common.help else (module, parser.parse_args(words, common))


def _choose(family: Sequence[Command], words: list[str]) -> tuple[Command, list[str]]:
    first = family[0]
    if not first.subcommand or not words or words[0].startswith("-"):
        return first, words
    if named := next((command for command in family if command.subcommand == words[0]), None):
        return named, words[1:]
    implied = next((command for command in family if command.implied), None)
    if implied is None:
        _Parser(first.name).error(_unknown("subcommand", words[0], (command.subcommand for command in family)))
    return implied, words


def _unknown(what: str, word: str, choices: Iterable[str]) -> str:
    return f"{word!r} is not a {what}; choose from {', '.join(dict.fromkeys(choices))}"


def _overview() -> str:
    groups = {group: [command for command in COMMANDS if command.group == group] for group in GROUPS}
    listings = (_listing(group, commands) for group, commands in groups.items() if commands)
    return "\n\n".join(["Check an agent's work, and manage what acc-guard remembers of its failures.", *listings])


def _listing(title: str, commands: Iterable[Command]) -> str:
    return "\n".join([f"{title}:", *(f"  {command.words:<19}{command.summary}" for command in commands)])
