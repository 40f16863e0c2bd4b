"""Compares a command with a form, which is the few words of a command that a lesson is about.

A form is literal, since `python3 -m pytest` may fail where `pytest` works. Its first word starts the command, and the
others follow in order, with anything between them.
"""

import re

from acc_guard._shell.invocations import Invocation
from acc_guard._shell.parser import EXPANDED
from acc_guard._shell.roles import named

_ASSIGNMENT = r"[A-Za-z_]\w*="


def variables_of(step: Invocation) -> list[str]:
    """Return the variables that are set for a step, before its program or by an earlier `export`."""
    exported = [word for command in step.setup if command[0] == "export" for word in command]
    return [word.replace(EXPANDED, "") for word in (*exported, *step.prefix) if re.match(_ASSIGNMENT, word)]


def start_of(step: Invocation) -> list[str]:
    """Return the words that start the program and name its subcommand, without variables."""
    name = named(step)
    setup = [word for command in step.setup if command[0] != "export" for word in (*command, "&&")]
    behind_interpreter = step.arguments[: len(step.arguments) - len(name.arguments) - len(name.subcommand)]
    prefix = [word for word in step.prefix if word != "env" and not re.match(_ASSIGNMENT, word)]
    return [word.replace(EXPANDED, "") for word in (*setup, *prefix, *behind_interpreter, *name.subcommand)]


def words_of(step: Invocation) -> list[str]:
    """Return all of a step's words. An option with a value is there both with it and without."""
    words = [*start_of(step), *named(step).arguments]
    return [each for word in words for each in dict.fromkeys((word, word.partition("=")[0]))]


def has_form(step: Invocation, form: str) -> bool:
    variables = [word for word in form.split() if re.match(_ASSIGNMENT, word)]
    wanted, words = form.split()[len(variables) :], words_of(step)
    rest = iter(words)
    return wanted[:1] == words[:1] and all(word in rest for word in wanted) and {*variables} <= {*variables_of(step)}


def repeats(step: Invocation, failing: str, working: str) -> bool:
    """Return whether a step has the form that has failed. The working form may be that with more words, or fewer."""
    only_adds = {*failing.split()} <= {*working.split()}
    return has_form(step, failing) and not (only_adds and has_form(step, working))
