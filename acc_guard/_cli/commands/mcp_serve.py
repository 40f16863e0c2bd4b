"""``acc-guard mcp serve``."""

from argparse import ArgumentParser, Namespace

from acc_guard._records.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    pass


def main(arguments: Namespace) -> int:
    from acc_guard._cli.context import Context
    from acc_guard.integrations import needing

    try:
        with needing("mcp", "mcp", what="`acc-guard mcp serve`"):
            from acc_guard.integrations.mcp._serve import server_for
    except ImportError as error:
        raise InputError(str(error)) from None
    server_for(Context(arguments.store, arguments.workspace, arguments.agent).places).run()
    return 0
