"""Reads the tables of ``acc-guard.toml`` or ``pyproject.toml``.

Every hook event reads these files. TOML is Unicode by its specification, so no encoding is detected and no library is
loaded. A byte-order mark and UTF-16, which Windows tools write, are accepted.
"""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from acc_guard._records.errors import ConfigError
from acc_guard._text import decode, encoding_of

MAX_KEY_PARTS = 100

_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_LONG_KEY = re.compile(rf"(?m)(?:^|[\[{{,])(?:{_PART}){{{MAX_KEY_PARTS}}}")


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML or raise ValueError. Long dotted keys are refused, since tomllib takes quadratic time on them."""
    if key := _LONG_KEY.search(text):
        line = text.count("\n", 0, key.end()) + 1
        raise ValueError(f"line {line}: a key has more than {MAX_KEY_PARTS} parts")
    return tomllib.loads(text)


MAX_BYTES = 1_000_000
_OUR_HEADER = re.compile(r"""(?m)^[ \t]*\[*[ \t]*tool[ \t]*\.[ \t]*["']?acc[-_]guard["']?[ \t]*[].=]""")
_POSITION = re.compile(r"at line (\d+), column (\d+)")


def read_tables(path: Path) -> object:
    """Return the file's settings, not yet checked. Raises ConfigError for a file that cannot be read."""
    try:
        document = _parse(_read(path))
        if path.name != "pyproject.toml":
            return document
        tools = _tools_of(document)
        if "acc_guard" in tools:
            raise ValueError("[tool.acc_guard] must be spelt [tool.acc-guard]")
        return tools.get("acc-guard", {})
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def declares_settings(pyproject: Path) -> bool:
    """Return whether a pyproject.toml has our table. A broken one counts only if it has our table's header."""
    try:
        data = _read(pyproject)
    except (OSError, ValueError):
        return False
    text = data.decode(encoding_of(data), "replace")
    if "acc-guard" not in text and "acc_guard" not in text:
        return False
    try:
        return not _tools_of(_parse(data)).keys().isdisjoint(("acc-guard", "acc_guard"))
    except ValueError:
        return bool(_OUR_HEADER.search(text))


def _tools_of(document: dict[str, Any]) -> dict[str, Any]:
    tools = document.get("tool")
    return tools if isinstance(tools, dict) else {}


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError("not a file" if path.exists() else "no such file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES:,} bytes")
    return path.read_bytes()


def _parse(data: bytes) -> dict[str, Any]:
    text = decode(data)
    try:
        return parse_toml(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}{_likely_cause(text, str(error))}") from None


def _likely_cause(text: str, message: str) -> str:
    """Return a hint for a syntax error, since TOML's own message gives only the place."""
    if not (position := _POSITION.search(message)):
        return ""
    line = text.split("\n")[int(position[1]) - 1]
    found = line[int(position[2]) - 1 :][:1]
    if line.startswith("```"):
        return "; remove the Markdown fence"
    if "\\" in line and ("Unescaped" in message or "hex" in message):
        return "; put text that has backslashes in single quotes"
    if not found.isascii():
        return f"; the character there is U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
    return ""
