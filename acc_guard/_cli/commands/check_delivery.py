"""``acc-guard check delivery``."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_MAX_PIPED = 50_000_000

is_offline = True  # A verdict must not depend on a server.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="what is to be sent, or - for standard input")
    parser.add_argument("--policy", metavar="POLICY", help="a JSON or TOML file, or a preset: daily-report")
    parser.add_argument("--method", metavar="NAME", help="how it will be sent")
    parser.add_argument("--audit", action="store_true", help="a model of ACC_MODELS must approve it too")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._cli import verdicts
    from acc_guard._guard import views
    from acc_guard._guard.check_delivery import ModelAudit, check_delivery

    # Path's expanduser raises for an unknown user.
    items = [_piped() if file == "-" else os.path.expanduser(file) for file in dict.fromkeys(arguments.files)]  # noqa: PTH111
    policy = arguments.policy and os.path.expanduser(arguments.policy)  # noqa: PTH111
    audit = ModelAudit(by_guard=True) if arguments.audit else None
    verdict = check_delivery(verdicts.core_for(context), items, policy, method=arguments.method, audit=audit)
    return views.of_verdict(verdict)


def show(screen: Screen, result: Json) -> None:
    from acc_guard._cli.verdicts import show_findings

    screen.say("Fit to send." if result["ok"] else "Not fit to send.")
    show_findings(screen, result)


def _piped() -> bytes:
    if sys.stdin is None:
        raise InputError("standard input: it is closed")
    data = sys.stdin.buffer.read(_MAX_PIPED + 1)
    if len(data) > _MAX_PIPED:
        raise InputError(f"standard input: more than {_MAX_PIPED:,} bytes; save it and name the file")
    return data
