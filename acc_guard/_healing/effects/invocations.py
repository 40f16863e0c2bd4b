"""Reduces a shell command to the programs that it starts, free of wrappers and of the spelling of options."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from acc_guard._healing.effects import programs, shell

MAX_TEXT = 100_000
_MAX_DEPTH = 8
_MAX_EXPANSION = 2000


class Invocation(NamedTuple):
    program: str
    """The program's path as it was spelt, or else its name in lower case."""
    arguments: list[str]
    stdin: str
    folder: str
    host: str = ""
    """The other machine that runs it."""


class Shell:
    """Follows a command's folder, its variables and the files that it writes, without running anything."""

    def __init__(self, folder: str, *, reads_disk: bool = False) -> None:
        self.folder, self.reads_disk = folder, reads_disk
        self.variables: dict[str, str] = {}
        self.written: dict[str, str] = {}

    def invocations(self, text: str, host: str = "", depth: int = 0) -> Iterator[Invocation]:
        printed = ""
        for command in shell.parse(text[:MAX_TEXT])[0] if depth < _MAX_DEPTH else []:
            words = self._unwrapped(command.words)
            stdin = command.stdin or (self.read(command.input) if command.input else printed if command.piped else "")
            printed = self._printed(command, words, stdin)
            if words:
                yield from self._started(words, stdin, host, depth + 1)

    def path(self, name: str) -> str:
        return os.path.normpath(Path(self.folder, os.path.expanduser(name.replace(shell.EXPANDED, ""))))  # noqa: PTH111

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

    def _printed(self, command: shell.Command, words: list[str], stdin: str) -> str:
        text = " ".join(words[1:]) if words[:1] in (["echo"], ["printf"]) else stdin
        if words[:1] == ["cat"] and len(words) == 2:
            text = self.written.get(self.path(words[1]), "")
        for name in [command.output] if command.output else words[-1:] if words[:1] == ["tee"] else []:
            self.written[self.path(self._expanded(name))] = text
        return text

    def _expanded(self, word: str) -> str:
        if len(word) > _MAX_EXPANSION:
            return word.replace(shell.EXPANDED, "")
        word = re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: self.variables.get(n := m[1] or m[2], f"${n}"), word)
        return word.replace(shell.EXPANDED, "")

    def _unwrapped(self, words: list[str]) -> list[str]:
        words = [self._expanded(word) for word in words]
        for _ in range(_MAX_DEPTH * 4):
            if not words or words[:2] == ["command", "-v"]:
                return []
            program = shell.program_of(words[0])
            if assigned := re.fullmatch(r"(?s)([A-Za-z_]\w*)=(.*)", words[0]):
                self.variables[assigned[1]], words = assigned[2][:_MAX_EXPANSION], words[1:]
            elif program == "for" and words[2:3] == ["in"]:
                self.variables[words[1]], words = ",".join(words[3:])[:_MAX_EXPANSION], []
            elif wrapper := programs.WRAPPERS.get(program):
                words = shell.after_options(words[1:], wrapper.valued)[wrapper.operands :]
            elif launcher := re.match(programs.LAUNCHERS, " ".join([program, *words[1:2], ""])):
                words = shell.after_options(words[len(launcher[0].split()) :], programs.LAUNCHER_OPTIONS)
            else:
                break
        return words

    def _started(self, words: list[str], stdin: str, host: str, depth: int) -> Iterator[Invocation]:
        program, arguments = shell.program_of(words[0]), words[1:]
        if tool := re.search(r"(?:env\w*/bin|node_modules/\.bin)/([^/]+)$|/(python[\d.]*|gradlew|mvnw)$", program):
            program = tool[1] or tool[2]
        inline = next((at for at, word in enumerate(arguments[:3], 1) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
        if program in ("cd", "pushd"):
            self.folder = self.path("".join(arguments[-1:]) or "~")
        elif program == "ssh" and (remote := shell.after_options(arguments, programs.SSH_OPTIONS)):
            yield from Shell("").invocations(" ".join(remote[1:]) or stdin, remote[0], depth)
        elif entry := re.match(programs.CONTAINERS, " ".join([program, *arguments[:2], ""])):
            inside = shell.after_options(words[len(entry[0].split()) :], programs.CONTAINER_OPTIONS)[1:]
            if depth < _MAX_DEPTH and (inside := self._unwrapped(inside)):
                yield from Shell("")._started(inside, stdin, host, depth + 1)
        elif program in programs.SHELLS and arguments[:1] == ["-n"]:
            return  # It only checks the syntax.
        elif program == "eval":
            yield from self.invocations(" ".join(arguments), host, depth)
        elif program in programs.SHELLS and (inline or not shell.after_options(arguments, "-o")):
            yield from self.invocations("".join(arguments[inline : inline + 1]) if inline else stdin, host, depth)
        else:
            yield Invocation(words[0] if "/" in program else program, arguments, stdin, self.folder, host)


def split_options(arguments: list[str], spellings: str = "") -> tuple[list[str], list[tuple[str, str]]]:
    """Return the operands, and the options that matter by their long names. `spellings` is like `d=data`."""
    names = dict(pair.split("=") for pair in f"{programs.COMMON_OPTIONS} {spellings}".split())
    operands: list[str] = []
    options: list[tuple[str, str]] = []
    pending = arguments[::-1]
    while pending:
        word = pending.pop()
        if not re.match(r"--?[A-Za-z#]", word):
            operands += [word] if word != "--" else []
            continue
        name, equals, value = word.lstrip("-").partition("=")
        is_short = (
            word[1] != "-" and name not in programs.FLAGS and (bool(spellings) or len(name) == 1 or word[1] in names)
        )
        if is_short:
            name, equals, value = word[1], "", word[2:].removeprefix("=")
        # A listed program's short options that take a value are all listed.
        is_flag = is_short and bool(spellings) and name not in names
        name = names.get(name, name)
        if not equals and (is_flag or name in programs.FLAGS or name.startswith("no-")):
            pending += [f"-{value[:20]}"] if value else []
            value = ""
        elif not (equals or value) and pending and not re.match(r"--?[A-Za-z][\w-]*(?:=|$)", pending[-1]):
            value = pending.pop()
        options += [] if re.fullmatch(programs.MANNER, name) else [(name, value)]
    return operands, options
