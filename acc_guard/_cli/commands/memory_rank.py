"""``acc-guard memory rank``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._memory.growth import markdown, rankings

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(context: Context, arguments: Namespace) -> Json:
    return rankings(context.repository)


def show(screen: Screen, result: Json) -> None:
    print(markdown(result), end="")  # Nothing else, so that it can be piped.
