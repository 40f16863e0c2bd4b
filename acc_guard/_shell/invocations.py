"""Reduces a shell command to the programs that it starts, free of wrappers such as `sudo` and `uv run`."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from acc_guard._shell.parser import EXPANDED, Command, parse

MAX_TEXT = 100_000
_MAX_DEPTH = 8
_MAX_EXPANSION = 2000
_LAUNCHERS = r"(?:(?:uv|poetry|pdm|pipenv|hatch) run|(?:bundle|pnpm|npm) exec|pnpm dlx|npx|bunx|uvx|export|setsid) "
_LAUNCHER_OPTIONS = "-p --package --python --with --extra --group --directory --project --env-file --from"
_SETUP = r"(?:export|source|\.|(?:conda|mamba|micromamba) activate|nvm use) "
_CONTAINERS = r"(?:docker|podman)(?:[ -]compose)? exec "
_CONTAINER_OPTIONS = "-e -u -w --env --user --workdir"


class Wrapper(NamedTuple):
    """Represents a program that runs the rest of its arguments."""

    valued: str = ""  # Options that take the next word.
    operands: int = 0  # Words of its own before the command.


WRAPPERS = {
    **dict.fromkeys(("!", "do", "elif", "else", "if", "then", "time", "until", "while"), Wrapper()),
    **dict.fromkeys(("builtin", "busybox", "command", "exec", "nohup"), Wrapper()),
    "xvfb-run": Wrapper("-n -s"),
    "doas": Wrapper("-u"),
    "env": Wrapper("-u -C --unset --chdir"),
    "nice": Wrapper("-n"),
    "stdbuf": Wrapper("-i -o -e"),
    "sudo": Wrapper("-u -g -h -p -C -D --user --group"),
    "timeout": Wrapper("-s -k --signal --kill-after", operands=1),
    "watch": Wrapper("-n --interval"),
    "xargs": Wrapper("-a -d -E -I -L -n -P -s --max-args --max-procs"),
}
SSH_OPTIONS = "-b -c -D -E -F -i -J -l -L -o -p -R"
SHELLS = frozenset({"ash", "bash", "cmd", "dash", "fish", "ksh", "powershell", "pwsh", "sh", "zsh"})


class Invocation(NamedTuple):
    program: str
    """The program's path as it was spelt, or else its name in lower case."""
    arguments: list[str]
    stdin: str
    folder: str
    host: str = ""
    """The other machine that runs it."""
    prefix: tuple[str, ...] = ()
    """The words before the arguments, as they were written: variables, wrappers and the program."""
    setup: tuple[tuple[str, ...], ...] = ()
    """The earlier commands that have only prepared the shell, such as `export` and `source`."""
    then: str = ""
    """The operator that follows it. It is `$` for a substituted command, whose exit code nobody reads."""
    output: str | None = None
    """The file that it writes by a redirection."""
    is_masked: bool = False
    """It, or a group or a shell around it, stands behind `||` or `!`."""


class Layer(NamedTuple):
    """Represents a program or a wrapper with its own words, and the command that a wrapper runs."""

    own: list[str]
    rest: list[str]


class Trace:
    """Collects what the invocations leave out: every wrapper, and the texts that could not be read to their end."""

    def __init__(self, *, shows_idle: bool = False) -> None:
        self.shows_idle = shows_idle
        """A command that starts nothing, such as `cd`, is then given as an invocation with no program."""
        self.layers: list[Layer] = []
        self.unread: list[str] = []


class Shell:
    """Follows a command's folder, its variables and the files that it writes, without running anything."""

    def __init__(self, folder: str, *, reads_disk: bool = False, trace: Trace | None = None) -> None:
        self.trace = trace or Trace()
        self.folder, self.reads_disk = folder, reads_disk
        self.variables: dict[str, str] = {}
        self.written: dict[str, str] = {}
        self.setup: tuple[tuple[str, ...], ...] = ()

    def invocations(self, text: str, host: str = "", depth: int = 0) -> Iterator[Invocation]:
        printed = ""
        commands, is_whole = parse(text[:MAX_TEXT]) if depth < _MAX_DEPTH else ([], False)
        if not is_whole or len(text) > MAX_TEXT:
            self.trace.unread.append(text)
        for command in commands:
            words = self._unwrapped(command.words)
            stdin = command.stdin or (self.read(command.input) if command.input else printed if command.piped else "")
            printed = self._printed(command, words, stdin)
            started = list(self._started(words, stdin, host, depth + 1)) if words else []
            if self.trace.shows_idle and not started:
                started = [Invocation("", [], "", self.folder, host)]
            for each in started:
                yield self._placed(each, command, is_last=each is started[-1])
            if re.match(_SETUP, " ".join([*command.words[:2], ""])):
                self.setup = (*self.setup[-_MAX_DEPTH:], tuple(command.words))

    def _placed(self, started: Invocation, command: Command, *, is_last: bool) -> Invocation:
        """Add an invocation's place in the text. One from inside `bash -c` has its own, up to where that ends."""
        then = "$" if command.is_substituted else command.then if is_last else started.then
        prefix = started.prefix or tuple(command.words[: len(command.words) - len(started.arguments)])
        setup, output = started.setup or self.setup, started.output or command.output
        is_masked = started.is_masked or command.is_masked
        return started._replace(prefix=prefix, setup=setup, then=then, output=output, is_masked=is_masked)

    def path(self, name: str) -> str:
        return os.path.normpath(Path(self.folder, os.path.expanduser(name.replace(EXPANDED, ""))))  # noqa: PTH111

    def read(self, name: str) -> str:
        """Return the start of a regular text file, or an empty text for anything else."""
        path = self.path(name)
        try:
            if path in self.written or not (self.reads_disk and Path(path).is_file()):
                return self.written.get(path, "")
            with Path(path).open("rb") as file:
                data = file.read(MAX_TEXT)
        except (OSError, ValueError):
            return ""
        return "" if b"\0" in data else data.decode(errors="replace")

    def _printed(self, command: Command, words: list[str], stdin: str) -> str:
        text = " ".join(words[1:]) if words[:1] in (["echo"], ["printf"]) else stdin
        if words[:1] == ["cat"] and len(words) == 2:
            text = self.written.get(self.path(words[1]), "")
        for name in [command.output] if command.output else words[-1:] if words[:1] == ["tee"] else []:
            self.written[self.path(self._expanded(name))] = text
        return text

    def _expanded(self, word: str) -> str:
        if len(word) > _MAX_EXPANSION:
            return word.replace(EXPANDED, "")
        word = re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: self.variables.get(n := m[1] or m[2], f"${n}"), word)
        return word.replace(EXPANDED, "")

    def _unwrapped(self, words: list[str]) -> list[str]:
        words = [self._expanded(word) for word in words]
        for _ in range(_MAX_DEPTH * 4):
            if not words or words[:2] == ["command", "-v"]:
                return []
            program, whole = program_of(words[0]), words
            if assigned := re.fullmatch(r"(?s)([A-Za-z_]\w*)=(.*)", words[0]):
                self.variables[assigned[1]], words = assigned[2][:_MAX_EXPANSION], words[1:]
            elif program == "for" and words[2:3] == ["in"]:
                self.variables[words[1]], words = ",".join(words[3:])[:_MAX_EXPANSION], []
            elif wrapper := WRAPPERS.get(program):
                words = after_options(words[1:], wrapper.valued)[wrapper.operands :]
            elif launcher := re.match(_LAUNCHERS, " ".join([program, *words[1:2], ""])):
                words = after_options(words[len(launcher[0].split()) :], _LAUNCHER_OPTIONS)
            else:
                self.trace.layers.append(Layer(words, []))
                return words
            if not assigned:
                self.trace.layers.append(Layer(whole[: len(whole) - len(words)], words))
        self.trace.unread.append(" ".join(words))
        return words

    def _started(self, words: list[str], stdin: str, host: str, depth: int) -> Iterator[Invocation]:
        program, arguments = program_of(words[0]), words[1:]
        if tool := re.search(r"(?:env\w*/bin|node_modules/\.bin)/([^/]+)$|/(python[\d.]*|gradlew|mvnw)$", program):
            program = tool[1] or tool[2]
        inline = next((at for at, word in enumerate(arguments[:3], 1) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
        if program in ("cd", "pushd"):
            self.folder = self.path("".join(arguments[-1:]) or "~")
        elif program == "ssh" and (remote := after_options(arguments, SSH_OPTIONS)):
            text = " ".join(after_options(remote[1:], SSH_OPTIONS)) or stdin
            yield from Shell("", trace=self.trace).invocations(text, remote[0], depth)
        elif entry := re.match(_CONTAINERS, " ".join([program, *arguments[:2], ""])):
            inside = after_options(words[len(entry[0].split()) :], _CONTAINER_OPTIONS)[1:]
            if depth >= _MAX_DEPTH:
                self.trace.unread.append(" ".join(inside))
            elif inside := self._unwrapped(inside):
                yield from Shell("", trace=self.trace)._started(inside, stdin, host, depth + 1)
        elif program in SHELLS and arguments[:1] == ["-n"]:
            return  # It only checks the syntax.
        elif program == "eval":
            yield from self.invocations(" ".join(arguments), host, depth)
        elif program in SHELLS and (inline or not after_options(arguments, "-o")):
            yield from self.invocations("".join(arguments[inline : inline + 1]) if inline else stdin, host, depth)
        else:
            yield Invocation(words[0] if "/" in program else program, arguments, stdin, self.folder, host)


@lru_cache(maxsize=4)
def invocations(text: str) -> tuple[Invocation, ...]:
    """Return what a text starts, in order, without looking at the disk. The answer is shared, as that of ``parse``."""
    return tuple(Shell("").invocations(text))


def program_of(word: str) -> str:
    # `./test` and `scripts/find` are the user's own, whatever they are called.
    name = re.sub(r"^(?:/usr(?:/local)?|/opt/homebrew)?/s?bin/|\.exe$", "", word.lower())
    return "mkfs" if name.startswith("mkfs.") else name


def after_options(arguments: list[str], valued: str) -> list[str]:
    at, takes_value = 0, valued.split()
    while at < len(arguments) and arguments[at].startswith("-"):
        word = arguments[at]
        # In `-iu root`, the last letter takes the next word. In `-uroot`, the value has begun.
        letters = [f"-{letter}" in takes_value for letter in word[1:]] if word[1:].isalpha() else []
        at += 2 if word in takes_value or (letters[-1:] == [True] and not any(letters[:-1])) else 1
    return arguments[at:]
