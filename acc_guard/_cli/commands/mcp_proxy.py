"""``acc-guard mcp proxy``."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
    parser.add_argument(
        "command", metavar="COMMAND", nargs="+", help="the command that starts the MCP server, on stdio"
    )


def main(arguments: Namespace) -> int:
    from acc_guard._cli.context import Context
    from acc_guard._cli.verdicts import core_for
    from acc_guard.integrations.mcp import _proxy

    return _proxy.run(core_for(Context(arguments.store, arguments.workspace, arguments.agent)), arguments.command)
