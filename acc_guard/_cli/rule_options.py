"""Defines the options that give a rule its condition."""

import json
from argparse import Action, ArgumentError, ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from typing import Any

from acc_guard._cli.options import read_text
from acc_guard._memory.rules import MAX_CONDITION, fault_of
from acc_guard._records.errors import InputError
from acc_guard._records.pattern import Condition

_NEEDS_A_TEST = "say which calls it means, with --command, --contains, --schema, --argument or --every-call"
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
    add("--command", metavar="TEXT", help="calls that run this shell command, with its flags in any order or spelling")
    add("--contains", metavar="TEXT", help="calls with this text in an argument, in any case")
    add("--schema", metavar="JSON", help="calls whose arguments match this JSON Schema; or its file, or -")
    add("--argument", metavar="NAME", help="look only at this argument; alone, calls that set it")
    add("--every-call", action="store_true", help="all calls of the tool")


def has_test(arguments: Namespace) -> bool:
    return bool(arguments.every_call or _tests(arguments))


def condition_from(arguments: Namespace, tool: str | None, known: Condition | None = None) -> Condition | None:
    """Return the condition that the options ask for. What they leave unsaid comes from ``known``, or else ``tool``."""
    if not (arguments.action or arguments.tool is not None or has_test(arguments)):
        return known
    tests, action = _tests(arguments), arguments.action or (known.action if known else None)
    tool = arguments.tool if arguments.tool is not None else known.tool if known else tool
    if action is None:
        raise InputError("a condition needs --block or --warn")
    if tool is None:
        raise InputError("a condition needs --tool NAME")
    if not (known or has_test(arguments)):
        raise InputError(f"--{action}: {_NEEDS_A_TEST}")
    if arguments.every_call and tests:
        raise InputError("--every-call cannot be combined with --command, --contains, --schema or --argument")
    if "schema" in tests:
        tests["schema"] = _parse_schema(tests["schema"])
    base = known if known and not arguments.every_call else Condition(tool=tool, action=action)
    return checked_condition(replace(base, tool=tool, action=action, **tests))


def checked_condition(condition: Condition) -> Condition:
    condition = replace(condition, tool=condition.tool.strip())
    if fault := fault_of(condition):
        raise InputError(f"the condition cannot be used: {fault}")
    return condition


def _tests(arguments: Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("command", "contains", "schema", "argument")}
    return {name: test for name, test in given.items() if test is not None}


def _parse_schema(option: str) -> dict[str, Any]:
    is_inline = option.lstrip().startswith(("{", "["))
    place = "--schema" if is_inline else f"--schema: {option}"
    try:
        text = option if is_inline else read_text(option, _MAX_SCHEMA_BYTES)
        schema = json.loads(text, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        raise InputError(f"{place}: line {error.lineno}, column {error.colno}: not JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from None
    if not isinstance(schema, dict):
        raise InputError(f"{place}: must be a JSON object")
    return schema


def _refuse_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
