"""Splits shell text into simple commands. The grammar is POSIX, lenient enough for everyday PowerShell and cmd.

`shlex` cannot do this: it drops the quotes that tell `>` from `">"`, and knows no substitution or heredoc. tree-sitter
takes as long to load as Python takes to start, and fails on valid commands such as `cat <<EOF > a; rm b`.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

EXPANDED = "\0"
"""Starts a word that is an unquoted expansion, and so may turn into any options."""

_MAX_NESTING = 20
_REDIRECTION = r"[\d*]?(<<<|<<-?|&>>?|>>|>&|<&|>\||<>|[<>](?!\())[ \t]*"
_PLAIN = r"""[^\s;&|()<>{}'"`$\\]+|\{\{[^\s;&|]{0,80}?\}\}|\{(?:[\w.*/-]*(?:,[\w.*/-]*)+|\d+\.\.\d+|u|\d*)\}"""
_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&", ";": ";", "\n": ";"}
_SINKS = frozenset({"/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "nul", "$null"})
_compiled = cache(partial(re.compile, flags=re.DOTALL))


class Command:
    def __init__(self, *, piped: bool) -> None:
        self.words: list[str] = []
        self.output: str | None = None
        """The file that it writes by a redirection."""
        self.input: str | None = None
        """The file that it reads by a redirection."""
        self.stdin: str | None = None
        self.piped = piped
        self.then = ""
        """The operator that follows it: `|`, `&&`, `||`, `&`, or `;`, which also stands for the end of a line."""
        self.is_substituted = False
        """Its output becomes part of another command."""
        self.is_masked = False
        """It, or a group around it, stands behind `||` or `!`, so an exit code of 0 does not show its success."""


class _UnparsableError(Exception):
    pass


@lru_cache(maxsize=4)
def parse(text: str) -> tuple[list[Command], bool]:
    """Return the commands that could be read, in the order in which they run, and whether that was all of the text.

    Every part of the guard asks about the same call, so the answer is shared and must not be changed.
    """
    parser = _Parser(text, [], 0)
    try:
        parser.script()
    except _UnparsableError:
        return parser.commands, False
    return parser.commands, True


def is_sink(path: str) -> bool:
    return path.lstrip(EXPANDED).lower() in _SINKS


class _Parser:
    def __init__(self, text: str, commands: list[Command], depth: int) -> None:
        self.text, self.commands, self.depth = text, commands, depth
        self.at = 0
        self.heredocs: list[tuple[Command, str, bool]] = []

    def script(self, closer: str = "") -> None:
        self.depth += 1
        if self.depth > _MAX_NESTING:
            raise _UnparsableError
        piped = goes_on = False
        masks = [""]  # This holds the `||` or `!` that is in force, outside and within each open brace.
        while True:
            first = len(self.commands)
            has_words = self.command(piped=piped)
            piped, goes_on = piped and not has_words, goes_on and not has_words
            masks[-1] = masks[-1] or "!" * (has_words and self.commands[-1].words[0] == "!")
            self.mask(first, masks)
            separator = found[0] if (found := self.take(r"&&|\|[|&]|.")) else ""
            if separator == closer:
                break
            piped |= separator in ("|", "|&")
            last = self.commands[-1] if self.commands else None
            if last and separator in _OPERATORS and not last.then:
                last.then = _OPERATORS[separator]
            if separator in ("", ")"):
                raise _UnparsableError
            if separator == "(":
                self.script(")")
                self.mask(first, masks)
                piped = False
            elif separator == "\n":
                self.heredoc_bodies()
            if separator in ("{", "}"):
                masks = [*masks, ""] if separator == "{" else masks[:-1] or [""]
            elif separator == "||":
                masks[-1] = separator
            elif (separator in ";&\n" and not goes_on) or (separator, masks[-1]) == ("&&", "!"):
                masks[-1] = ""
            goes_on = separator in ("&&", "||", "|", "|&") or (goes_on and separator == "\n")
        self.depth -= 1

    def mask(self, first: int, masks: list[str]) -> None:
        for command in self.commands[first:]:
            command.is_masked |= any(masks)

    def substitution(self, read: Callable[[], object]) -> list[Command]:
        before = len(self.commands)
        read()
        for command in (inner := self.commands[before:]):
            command.is_substituted = True
        return inner

    def command(self, *, piped: bool) -> bool:
        """Read one simple command, and return whether it has any words."""
        command = Command(piped=piped)
        try:
            while True:
                self.take(r"(?:[^\S\n]|\\\r?\n)*(?:#[^\n]*)?")
                if redirection := self.take(_REDIRECTION):
                    self.redirect(command, redirection[1])
                elif (word := self.word()) is not None:
                    command.words.append(word)
                else:
                    return bool(command.words)
        finally:
            if command.words or command.output is not None:
                self.commands.append(command)

    def redirect(self, command: Command, operator: str) -> None:
        start = self.at
        target = self.word()
        if target is None:
            raise _UnparsableError
        if operator == "<<<":
            command.stdin = target
        elif operator.startswith("<<"):
            self.heredocs.append((command, target, self.text[start : self.at] == target))
        elif ">" in operator and not is_sink(target) and not (operator == ">&" and re.fullmatch(r"\d|-", target)):
            command.output = target
        elif operator == "<":
            command.input = target

    def heredoc_bodies(self) -> None:
        for command, delimiter, expands in self.heredocs:
            lines = []
            while (line := self.take(r"[^\n]*\n|[^\n]+")) and line[0].strip() != delimiter:
                lines.append(line[0])
            command.stdin = "".join(lines)
            if expands:
                self.substitution(partial(_Parser(command.stdin, self.commands, self.depth).quoted, ""))
        self.heredocs.clear()

    def word(self) -> str | None:
        parts: list[str] = []
        while True:
            if plain := self.take(_PLAIN):
                parts.append(plain[0])
            elif literal := self.take(r"'([^']*)'|\$'((?:[^'\\]|\\.)*+)'"):
                parts.append(literal[1] or literal[2] or "")
            elif self.take('"'):
                parts.append(self.quoted('"'))
            elif parts and re.fullmatch(r"[A-Za-z]:|\.\.?", parts[0]) and self.take(r"\\"):
                parts.append("/")  # In `dir C:\; del x` the backslash escapes nothing.
            elif escaped := self.take(r"\\(?:\r?\n|(.?))"):
                parts.append(escaped[1] or "")
            elif self.take(r"[<>]\("):
                self.substitution(partial(self.script, ")"))
                parts.append("/dev/fd/63")
            elif expansion := self.expansion():
                parts.append(expansion if parts else EXPANDED + expansion)
            elif self.take("'"):
                raise _UnparsableError
            else:
                return "".join(parts) if parts else None

    def quoted(self, closer: str) -> str:
        parts = []
        while self.text[self.at : self.at + 1] != closer:
            if plain := self.take(r'\\([$`"\\])|[^$`"\\]+|["\\]'):
                parts.append(plain[1] or plain[0])
            elif expansion := self.expansion():
                parts.append(expansion)
            else:
                raise _UnparsableError
        self.at += len(closer)
        return "".join(parts)

    def expansion(self) -> str | None:
        if self.take(r"\$\(\([^()$`]*\)\)"):
            return "0"
        if self.take(r"\$\("):
            inner = self.substitution(partial(self.script, ")"))
            is_heredoc = len(inner) == 1 and inner[0].words == ["cat"] and inner[0].stdin
            return (inner[0].stdin or "").rstrip("\n") if is_heredoc else "$output"
        if backticks := self.take(r"`([^`]*)`"):
            self.substitution(_Parser(backticks[1], self.commands, self.depth).script)
            return "$output"
        if variable := self.take(r"\$\{[^{}`(]*\}|\$(?!\{)[#?]?"):
            return variable[0]
        if self.take(r"[`$]"):
            raise _UnparsableError
        return None

    def take(self, pattern: str) -> re.Match[str] | None:
        match = _compiled(pattern).match(self.text, self.at)
        if match:
            self.at = match.end()
        return match
