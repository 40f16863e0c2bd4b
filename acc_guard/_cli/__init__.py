"""The ``acc-guard`` command."""

import json
import sys
from collections.abc import Sequence
from contextlib import closing

from acc_guard._cli import streams
from acc_guard._cli.parsing import parse
from acc_guard._errors import GuardError

_UNUSABLE = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    streams.prepare()
    try:
        _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except BrokenPipeError:
        pass  # The reader has seen enough, as `head` does.
    except GuardError as error:
        streams.tell(f"error: {error}")
        return _UNUSABLE
    except OSError as error:
        streams.tell(f"error: {error.filename or 'standard output'}: {error.strerror or error}")
        return _UNUSABLE
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        streams.settle(sys.stdout)
    return 0


def _run(argv: Sequence[str]) -> None:
    request = parse(argv)
    if isinstance(request, str):
        print(request.rstrip())
        return
    command, arguments = request

    # Imported late, so that help loads no store and JSON loads no rich.
    from acc_guard._cli.context import Context

    with closing(Context(arguments.store, arguments.workspace, arguments.agent)) as context:
        result = command.run(context, arguments)
    if result is None:
        return
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        from acc_guard._cli.screen import Screen

        command.show(Screen(), result)
