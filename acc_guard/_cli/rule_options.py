"""Defines the options that give a rule its condition."""

from __future__ import annotations

import json
import stat
import sys
from argparse import Action, ArgumentError, ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from acc_guard._cli.options import expanded
from acc_guard._memory.rules import MAX_CONDITION, fault_of
from acc_guard._records.errors import InputError
from acc_guard._records.pattern import Condition
from acc_guard._text import decode

NEEDS_A_TEST = "say which calls it means, with --command, --contains, --schema, --argument or --every-call"
_MAX_SCHEMA_BYTES = 100 * MAX_CONDITION


class _Once(Action):
    """Defines an option that may be given once.

    argparse would keep the last of two, and leave half of the calls unguarded.
    """

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            raise ArgumentError(self, "may be given once; add a rule for each, or use a schema with anyOf")
        setattr(namespace, self.dest, value)


def add_condition_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("a condition, which the guard enforces before the call")
    action = group.add_mutually_exclusive_group().add_argument
    action("--block", dest="action", action="store_const", const="block", help="refuse the calls that match")
    action("--warn", dest="action", action="store_const", const="warn", help="run them, and show the rule")
    add = partial(group.add_argument, action=_Once)
    add("--tool", metavar="NAME", help="the tool that the rule is about; * for every tool")
    help_text = "calls that run this shell command, with its flags in any order or spelling"
    add("--command", dest="shell_command", metavar="TEXT", help=help_text)
    add("--contains", metavar="TEXT", help="calls with this text in an argument, in any case")
    add("--schema", metavar="JSON", help="calls whose arguments match this JSON Schema; or its file, or -")
    add("--argument", metavar="NAME", help="look only at this argument; alone, calls that set it")
    add("--every-call", action="store_true", help="all calls of the tool")


def has_test(arguments: Namespace) -> bool:
    return arguments.every_call or any(each is not None for each in _tests(arguments))


def given_condition(
    arguments: Namespace, tool: str | None, action: str | None, earlier: Condition | None = None
) -> Condition:
    """Return the condition that the options spell out, with those tests of an ``earlier`` one that they leave."""
    if action is None:
        raise InputError("a condition needs --block or --warn")
    if tool is None:
        raise InputError("a condition needs --tool NAME")
    if not has_test(arguments):
        raise InputError(f"--{action}: {NEEDS_A_TEST}")
    if arguments.every_call and any(each is not None for each in _tests(arguments)):
        raise InputError("--every-call cannot be combined with --contains, --schema or --argument")
    schema = None if arguments.schema is None else _parse_schema(arguments.schema)
    tests: dict[str, Any] = {"argument": arguments.argument, "contains": arguments.contains, "schema": schema}
    tests["command"] = arguments.shell_command
    base = earlier if earlier and not arguments.every_call else Condition(tool=tool, action=action)
    return checked_condition(
        replace(base, tool=tool, action=action, **{k: test for k, test in tests.items() if test is not None})
    )


def checked_condition(condition: Condition) -> Condition:
    condition = replace(condition, tool=condition.tool.strip())
    if fault := fault_of(condition):
        raise InputError(f"the condition cannot be used: {fault}")
    return condition


def _tests(arguments: Namespace) -> tuple[object, ...]:
    return arguments.shell_command, arguments.contains, arguments.schema, arguments.argument


def _parse_schema(option: str) -> dict[str, Any]:
    is_inline = option.lstrip().startswith(("{", "["))
    place = "--schema" if is_inline else f"--schema: {option}"
    try:
        schema = json.loads(option if is_inline else _read_schema(option), parse_constant=_refuse_constant)
        if not isinstance(schema, dict):
            raise InputError(f"{place}: must be a JSON object")
        return schema
    except json.JSONDecodeError as error:
        raise InputError(f"{place}: line {error.lineno}, column {error.colno}: not JSON ({error.msg})") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{place}: {getattr(error, 'strerror', None) or error}") from None


def _read_schema(file: str) -> str:
    if file == "-" and sys.stdin is not None:
        data = sys.stdin.buffer.read(_MAX_SCHEMA_BYTES + 1)
    else:
        path = Path(expanded(file))
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError("not a regular file")
        with path.open("rb") as stream:
            data = stream.read(_MAX_SCHEMA_BYTES + 1)
    if len(data) > _MAX_SCHEMA_BYTES:
        raise ValueError(f"larger than {_MAX_SCHEMA_BYTES:,} bytes")
    return decode(data)


def _refuse_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
