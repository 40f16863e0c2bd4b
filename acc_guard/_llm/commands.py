"""Runs the commands of ``ACC_MODELS`` as models, within bounds of time and output, and leaves nothing running."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePath
from typing import IO

from acc_guard._failures.redact import redact
from acc_guard._llm import MAX_REPLY, NoAnswer

_DRAIN_SECONDS = 2.0
_MAX_LAST_LINE = 200


def _output_of(words: Sequence[str], environment: Mapping[str, str], timeout: float) -> str:
    """Return what the command printed, if it exited with 0. Raises NoAnswer otherwise."""
    try:
        process = subprocess.Popen(
            words,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise NoAnswer(f"could not be started: {getattr(error, 'strerror', None) or error}") from None
    try:
        assert process.stdout is not None and process.stderr is not None  # noqa: PT018
        out, errors = _PipeReader(process.stdout, lambda: _kill(process)), _PipeReader(process.stderr)
        # For the exit, not for the end of its output, which a child may hold open.
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"did not answer within {timeout:g} s") from None
    finally:
        _kill(process)
        process.wait()
    text = out.text()
    if out.overflowed:
        raise NoAnswer(f"printed more than {MAX_REPLY:,} bytes")
    if code:
        how = f"exited with {code}" if code > 0 else f"was ended by signal {-code}"
        said = _last_line(errors.text()) or _last_line(text)
        raise NoAnswer(f"{how}: {said}" if said else how)
    return text


class _PipeReader:
    """Empties a pipe, so that the command never waits on it, and keeps the end of what came."""

    def __init__(self, pipe: IO[bytes], on_overflow: Callable[[], None] | None = None) -> None:
        self.overflowed = False
        self._kept = b""
        self._thread = threading.Thread(target=self._read, args=(pipe, on_overflow), daemon=True)
        self._thread.start()

    def text(self) -> str:
        self._thread.join(_DRAIN_SECONDS)
        return self._kept.decode(errors="replace")

    def _read(self, pipe: IO[bytes], on_overflow: Callable[[], None] | None) -> None:
        with pipe:
            while chunk := pipe.read(1 << 16):
                self.overflowed |= len(self._kept) + len(chunk) > MAX_REPLY
                self._kept = (self._kept + chunk)[-MAX_REPLY:]
                if self.overflowed and on_overflow is not None:
                    on_overflow()
                    return


def _last_line(text: str) -> str:
    """Return the last line. The text is redacted as a whole first, since a key's name may be on the line before."""
    return redact(text).strip().rpartition("\n")[2][:_MAX_LAST_LINE]


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        process.kill()
        return
    descendants = _descendants(process.pid) if process.returncode is None else []
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    for pid in descendants:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _descendants(root: int) -> list[int]:
    """Return a process's descendants, also those that left its group, as an agent's tools do. It needs /proc."""
    children = defaultdict[int, list[int]](list)
    with suppress(OSError):
        for folder in Path("/proc").iterdir():
            if folder.name.isdigit():
                with suppress(OSError, ValueError, IndexError):
                    parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[1]
                    children[int(parent)].append(int(folder.name))
    found = children.pop(root, [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


VARIABLE = "ACC_MODELS"

# Up to a comma that is neither quoted nor escaped. A quote that is never closed takes the rest, and shlex refuses it.
_ENTRY = re.compile(r"""(?:[^,'"\\]|\\.?|'[^']*+'?|"(?:[^"\\]|\\.?)*+"?)++""", re.DOTALL)


@dataclass(frozen=True)
class Command:
    number: int
    words: tuple[str, ...] = field(repr=False)
    """This is empty when the command could not be split."""
    variable: str = VARIABLE

    @property
    def name(self) -> str:
        """Return a name without the arguments, or the value in a leading NAME=value, which may be keys."""
        program = PurePath(redact(self.words[0]).partition("=")[0]).name if self.words else ""
        return f"Command {self.number} of {self.variable}" + (
            f" ({program.split()[0][:40]})" if program.strip() else ""
        )

    def reply(self, prompt: str, timeout: float) -> str:
        if not self.words:
            raise NoAnswer("has a quote that is not closed, or ends in a backslash")
        program = os.path.expanduser(self.words[0])  # noqa: PTH111  # Path's raises for an unknown user.
        if os.name == "nt" and program.lower().endswith((".bat", ".cmd")):
            raise NoAnswer("is a batch file, which Windows would run through a shell")
        # The command may be an agent that runs acc-guard, which must not ask it again.
        environment = {name: value for name, value in os.environ.items() if not name.startswith(VARIABLE)}
        return _output_of([program, *self.words[1:], prompt], environment, timeout)


@lru_cache(maxsize=8)
def commands_in(value: str, variable: str = VARIABLE) -> tuple[Command, ...]:
    entries = [entry for entry in _ENTRY.findall(value) if entry.strip()]
    return tuple(Command(number, _words(entry), variable) for number, entry in enumerate(entries, 1))


def _words(entry: str) -> tuple[str, ...]:
    words = shlex.shlex(entry, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""  # There, a backslash belongs to a path.
    try:
        return tuple(words)
    except ValueError:
        return ()
