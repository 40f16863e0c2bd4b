"""Options that several commands take."""

import os
from argparse import ArgumentParser, ArgumentTypeError


def add_scope(parser: ArgumentParser, what: str = "only what this scope may read; default: all scopes") -> None:
    """Add ``--scope``, which makes the command's repository that scope's view."""
    parser.add_argument("--scope", metavar="SCOPE", type=_scope, help=what)


def add_agents_scope(parser: ArgumentParser, what: str) -> None:
    """Add ``--scope`` to a command that agents run. A host names the scope of the run in the environment."""
    add_scope(parser, what)
    parser.set_defaults(scope=os.environ.get("ACC_RUN_SCOPE") or None)


def _scope(text: str) -> str:
    # Unlike a program, the operator may name an unscoped conversation, as the lists show it.
    if not text.strip():
        raise ArgumentTypeError("must not be empty")
    return text


def whole(text: str) -> int:
    """1 or more."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)
