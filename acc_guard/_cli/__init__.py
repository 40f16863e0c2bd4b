"""The ``acc-guard`` command."""

import atexit
import gc
import json
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import pairwise

from acc_guard._cli import streams
from acc_guard._cli.commands import COMMANDS, Standalone
from acc_guard._cli.parsing import parse
from acc_guard._records.errors import GuardError

_CHECK_FAILED = _HOOK_FAILED = 1
_UNUSABLE = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    streams.prepare()
    if argv is None and _is_hook(sys.argv[1:]):
        # It lives for a moment, and an agent waits. Collecting garbage, also at exit, would take a tenth of that.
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
        _complain(str(error), argv)
        return unusable
    except OSError as error:
        _complain(f"{error.filename or 'standard output'}: {error.strerror or error}", argv)
        return unusable
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        streams.settle(sys.stdout)
    return status


def _complain(message: str, argv: Sequence[str]) -> None:
    """A server's URL that lacks its ``--store`` is quoted as a file's name, or as a stray word."""
    from acc_guard._config.server import without_passwords

    streams.tell(f"error: {without_passwords(message, argv)}")


def _is_hook(argv: Sequence[str]) -> bool:
    """Also when the line is mistyped, so that it cannot be parsed."""
    commands = {command.name for command in COMMANDS}
    options = {"--store", "--workspace", "--agent"}
    words = [word for before, word in pairwise(["", *argv]) if before not in options]
    if named := next((word for word in words if word in commands), None):
        return named == "hook"
    return "hook" in argv or "claude-code" in argv


def _run(argv: Sequence[str]) -> int:
    request = parse(argv)
    if isinstance(request, str):
        print(request.rstrip())
        return 0
    command, arguments = request
    if isinstance(command, Standalone):
        return command.main(arguments)

    # Imported late, so that help loads no store and JSON loads no rich.
    from acc_guard._cli.context import Context

    with (
        closing(
            Context(arguments.store, arguments.workspace, arguments.agent, getattr(arguments, "scope", None))
        ) as context,
        context.in_step(command, arguments),
    ):
        result = command.run(context, arguments)
    if result is None:
        return 0
    # A closed pipe must not turn a failed check into a pass.
    with suppress(BrokenPipeError):
        if arguments.json:
            print(json.dumps(result, indent=2))
        else:
            from acc_guard._cli.screen import Screen

            command.show(Screen(), result)
    return _CHECK_FAILED if result.get("ok") is False else 0
