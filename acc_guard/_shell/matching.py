"""Decides whether a shell text runs the command that a rule names, wherever it stands and however it is spelt.

A part of the text that cannot be parsed matches if it holds all the words of the rule, so a blocking rule fails closed.
"""

import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from acc_guard._shell.invocations import SHELLS, Invocation, Layer, Shell, Trace, after_options
from acc_guard._shell.parser import EXPANDED, parse
from acc_guard._shell.roles import Role, named
from acc_guard._shell.spellings import Meaning, meaning_of, operand_forms, program_name, subcommand_aliases

_MAX_INNER_CHARACTERS = 100_000
_INTERPRETERS = SHELLS | {"python", "node", "ruby", "perl", "php", "source", "."}
_OPTIONS = r"(?:-\S+ (?:[^-\s]\S* )?){0,8}"
# The command that these run starts somewhere among their arguments, after options that no table here knows.
_RUNS_THE_REST = (
    rf"(?:(?:docker|podman) (?:(?:compose |container )?{_OPTIONS}run|(?:container |(?:compose )?(?=-)){_OPTIONS}exec)"
    rf"|(?:kubectl|oc) {_OPTIONS}(?:exec|run)|git {_OPTIONS}(?:submodule {_OPTIONS}foreach|bisect run)"
    r"|(?:conda|mamba|micromamba) run|(?:mise|direnv|yarn) exec|parallel|flock|chroot"
    r"|ionice|taskset|strace|nsenter|unshare|caffeinate|sshpass|runuser|su|trap|wsl|cmd|powershell|pwsh|function) "
)
_MAX_OWN_WORDS = 40


class Wanted(NamedTuple):
    """Represents the command that a rule names."""

    meaning: Meaning
    depth: int
    """How many of its operands are the subcommand."""
    inner: "Wanted | None"
    """What it must run, if it is a wrapper, as in `sudo rm`."""


@lru_cache(maxsize=256)
def wanted_by(rule: str) -> Wanted:
    """Read a rule's command. Raise ValueError, with the reason, if it is not one plain command."""
    commands, is_whole = parse(rule)
    if not is_whole:
        raise ValueError("a quote or a bracket is not closed")
    if not commands or not commands[0].words:
        raise ValueError("it is empty")
    command = commands[0]
    if len(commands) > 1 or command.output or command.input or command.stdin is not None:
        raise ValueError("it must be one command, with no pipe, list, redirection or substitution")
    if not re.fullmatch(r"(?!-)[\w./\\:~+@-]*[\w+]", command.words[0]):
        raise ValueError('it must start with the name of a program, as in "git push --force"')
    words = [word.replace(EXPANDED, "") for word in command.words]
    shell = Shell("", trace=(trace := Trace()))
    list(shell.invocations(shlex.join(words)))
    own, rest = trace.layers[0] if trace.layers else (words, [])
    meaning = meaning_of(_behind_interpreter(own) or own)
    name = named(Invocation(meaning.program, meaning.operands, "", ""))
    is_script = name.role is Role.SCRIPT or "." in meaning.program
    return Wanted(meaning, 0 if is_script else len(name.subcommand), wanted_by(shlex.join(rest)) if rest else None)


def runs(text: str, rule: str) -> bool:
    """Return whether the text runs the rule's command, or may do so in a part that cannot be read."""
    wanted, trace = wanted_by(rule), _trace_of(text)
    return any(_is_wanted(layer, wanted) for layer in trace.layers) or any(
        _mentions(each, wanted) for each in trace.unread
    )


@lru_cache(maxsize=4)
def _trace_of(text: str) -> Trace:
    """Return every command in the text, including those that another program is told to run."""
    shell = Shell("", trace=(trace := Trace()))
    list(shell.invocations(text))
    seen, left = {text}, _MAX_INNER_CHARACTERS
    # The list grows while it is read.
    for layer in trace.layers:
        for inner in _texts_run_by(layer.own, shell):
            if (left := left - len(inner) - 1) < 0:
                trace.unread.append(text)
                return trace
            if inner not in seen:
                seen.add(inner)
                list(shell.invocations(inner))
    return trace


def _texts_run_by(words: list[str], shell: Shell) -> Iterator[str]:
    program, arguments = program_name(words[0]), words[1:]
    if " " in words[0]:
        # It came from a variable, or was quoted for `watch` or `env -S`.
        yield f"{words[0]} {shlex.join(arguments)}"
    if words[0] == "$output":
        # The program is what another command printed, as in `$(which rm)`.
        found = [layer.own[-1] for layer in shell.trace.layers if layer.own[0] in ("which", "type")]
        yield from (shlex.join([name, *arguments]) for name in found[-1:])
    if behind := _behind_interpreter(words):
        yield shlex.join(behind)
    if program in SHELLS and arguments[:1] != ["-n"]:
        inline = (at for at, word in enumerate(arguments, 1) if re.fullmatch(r"-[a-z]*c[a-z]*", word))
        for script in after_options(arguments[next(inline, len(arguments)) :], "")[:1]:
            yield script
            # The parser leaves the escapes of `$'...'` as they are.
            yield script.replace("\\n", "\n")
    # A script that this same text has written.
    if script := shell.read((behind if behind and program in (*SHELLS, "source", ".") else words)[0]):
        yield script
    yield from map(shlex.join, commands_run_by(words))


def commands_run_by(words: list[str]) -> Iterator[list[str]]:
    """Yield each run of words that may be a command which this program is told to run, as by `find -exec`."""
    program, arguments = program_name(words[0]), words[1:]
    if program in ("find", "fd"):
        for at, word in enumerate(arguments, 1):
            if re.fullmatch(r"-(?:exec|ok)(?:dir)?|-[xX]|--exec(?:-batch)?", word):
                yield list(takewhile(lambda each: each not in (";", "+"), arguments[at:]))
    elif re.match(_RUNS_THE_REST, " ".join([program, *arguments[:_MAX_OWN_WORDS], ""])):
        for at, word in enumerate(arguments[:_MAX_OWN_WORDS]):
            if not word.startswith("-"):
                yield arguments[at:]
            # A well-known program is surely the start, and the words after it are only its arguments.
            if named(Invocation(word, [], "", "")).role is Role.UTILITY or word in ("git", "gh", *_INTERPRETERS):
                break


def _behind_interpreter(words: list[str]) -> list[str]:
    """Return the module or the script that an interpreter runs, with its arguments."""
    if program_name(words[0]) not in _INTERPRETERS:
        return []
    rest = after_options(words[1:], "-W -X -o -r --require")
    for at, option in enumerate(words[1 : len(words) - len(rest)], 2):
        if module := re.fullmatch(r"-m(\w.*)", option):
            return [module[1], *words[at:]]
        if re.fullmatch(r"-[a-z]*c[a-z]*|-n|-" if program_name(words[0]) in SHELLS else r"-[A-Za-z]*[cep]|-", option):
            return []
    return rest


def _is_wanted(layer: Layer, wanted: Wanted) -> bool:
    if program_name(layer.own[0]).partition(" ")[0] != wanted.meaning.program:
        return False
    given, subcommand = meaning_of(layer.own), wanted.meaning.operands[: wanted.depth]
    for at, word in enumerate(given.operands):
        if subcommand and word == subcommand[0]:
            subcommand = subcommand[1:]
        elif at not in given.doubtful:
            break
    if subcommand or not _has_all(given, wanted):
        return False
    return not wanted.inner or any(_is_wanted(each, wanted.inner) for each in _trace_of(shlex.join(layer.rest)).layers)


def _has_all(given: Meaning, wanted: Wanted) -> bool:
    if not wanted.meaning.parts <= given.parts:
        return False
    forms = {form for word in set(given.operands) for form in operand_forms(word, given)}
    operands = {operand_forms(word, wanted.meaning)[0] for word in wanted.meaning.operands}
    return operands <= forms


def _mentions(text: str, wanted: Wanted) -> bool:
    """Return whether all the words of the rule stand anywhere in a text, in any spelling."""
    words = re.findall(r"[^\s;&|()<>{}`]+", re.sub(r"\\\r?\n|\$?['\"]|\\", "", text))
    program, subcommand = wanted.meaning.program, wanted.meaning.operands[: wanted.depth]
    names = {program_name(word.rpartition("=")[2]).partition(" ")[0] for word in set(words)}
    aliases = subcommand_aliases(program)
    said = {*words, *(name for alias, name in aliases.items() if alias in words)}
    if program not in names or not said.issuperset(subcommand):
        return False
    # Each word is read once, and each flag also with the word after it, which may be its value.
    flags = {pair for pair in pairwise([*words, ""]) if pair[0].startswith("-") and "--" not in pair}
    alone = {(word, "") for word in set(words) - {"--"}}
    given = meaning_of([program, *subcommand, *(word for pair in (*flags, *alone) for word in (*pair, ""))])
    return _has_all(given, wanted) and (not wanted.inner or _mentions(text, wanted.inner))
