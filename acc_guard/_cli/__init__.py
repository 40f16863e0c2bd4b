"""Parses the command line, runs one command, prints the result and sets the exit status.

An agent waits for ``acc-guard hook`` at every call, so all that a hook does not need is imported late.
"""

import argparse
import atexit
import gc
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import NoReturn

from acc_guard._cli.commands import COMMANDS, Command, Entry, ProtocolCommand
from acc_guard._cli.streams import flush, prepare_streams, tell
from acc_guard._records.errors import GuardError, InputError

_PROGRAM = "acc-guard"
_CHECK_FAILED = _HOOK_FAILED = 1
_UNUSABLE = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    prepare_streams()
    if argv is None and _is_hook(sys.argv[1:]):
        # A hook lives for a moment. Collecting garbage, also at exit, would take a tenth of that.
        gc.disable()
        atexit.register(gc.freeze)
    argv, status = sys.argv[1:] if argv is None else argv, 0
    # To Claude Code 2 means "block this", so no fault of a hook may end with it.
    unusable = _HOOK_FAILED if _is_hook(argv) else _UNUSABLE
    try:
        status = _run(argv)
        sys.stdout.flush()
    except BrokenPipeError:
        pass  # The reader has seen enough, as `head` does.
    except GuardError as error:
        _report_error(str(error), argv)
        return unusable
    except OSError as error:
        _report_error(f"{error.filename or 'standard output'}: {error.strerror or error}", argv)
        return unusable
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        flush(sys.stdout)
    return status


def _run(argv: Sequence[str]) -> int:
    request = parse(argv)
    if isinstance(request, str):
        print(request.rstrip())
        return 0
    command, arguments = request
    if isinstance(command, ProtocolCommand):
        return command.main(arguments)

    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen

    context = Context(arguments.store, arguments.workspace, arguments.agent, getattr(arguments, "scope", None))
    with closing(context), context.synced_for(command, arguments):
        result = command.run(context, arguments)
    if result is None:
        return 0
    # A closed pipe must not turn a failed check into a pass.
    with suppress(BrokenPipeError):
        if arguments.json:
            print(json.dumps(result, indent=2))
        else:
            command.show(Screen(), result)
    if faults := command.faults_in(result):
        raise InputError(faults[0] + (f" ({len(faults)} failures in all)" if faults[1:] else ""))
    return _CHECK_FAILED if result.get("ok") is False else 0


def _report_error(message: str, argv: Sequence[str]) -> None:
    """Print an error without passwords, since it may quote a server's URL that was given without ``--store``."""
    from acc_guard._config.server import without_passwords

    tell(f"error: {without_passwords(message, argv)}")


def _is_hook(argv: Sequence[str]) -> bool:
    """Return whether the line is meant for ``hook``, even when it is mistyped and cannot be parsed."""
    commands = {entry.name for entry in COMMANDS}
    words = [word for before, word in pairwise(["", *argv]) if before not in ("--store", "--workspace", "--agent")]
    if named := next((word for word in words if word in commands), None):
        return named == "hook"
    return "hook" in argv or "claude-code" in argv


class Parser(argparse.ArgumentParser):
    def __init__(self, words: str = "") -> None:
        # Abbreviations are off, since a later option could make one in somebody's script ambiguous.
        super().__init__(f"{_PROGRAM} {words}".strip(), add_help=False, allow_abbrev=False)
        # Only the help needs the terminal's width, for which argparse would load `shutil` in every hook.
        self.formatter_class = lambda prog: argparse.HelpFormatter(prog, width=80)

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


def parse(argv: Sequence[str]) -> tuple[Command | ProtocolCommand, argparse.Namespace] | str:
    """Return the command to run with its arguments, or else the help or the version to print."""
    parser = Parser()
    parser.add_common_options()
    # The common options are taken out first, so that they may stand anywhere.
    common, words = parser.parse_known_args(argv)
    if common.version:
        from importlib.metadata import version

        return f"{_PROGRAM} {version(_PROGRAM)}"
    entry = None
    if words:
        entry, words = _choose(words[0], words[1:])
        command, parser = entry.load(), Parser(entry.words)
        command.add_arguments(parser)
        parser.add_common_options()
        if not common.help:
            return command, parser.parse_args(words, common)
    from acc_guard._cli.help import help_for

    return help_for(parser, entry)


def _choose(name: str, words: list[str]) -> tuple[Entry, list[str]]:
    """Return the entry that a command's name and the next word select, and the words that are left for it."""
    family = [entry for entry in COMMANDS if entry.name == name]
    if not family:
        Parser().error(_unknown("command", name, (entry.name for entry in COMMANDS)))
    if not family[0].subcommand or not words or words[0].startswith("-"):
        return family[0], words
    if named := next((entry for entry in family if entry.subcommand == words[0]), None):
        return named, words[1:]
    implied = next((entry for entry in family if entry.implied), None)
    if implied is None:
        Parser(name).error(_unknown("subcommand", words[0], (entry.subcommand for entry in family)))
    return implied, words


def _unknown(what: str, word: str, choices: Iterable[str]) -> str:
    return f"{word!r} is not a {what}; choose from {', '.join(dict.fromkeys(choices))}"
