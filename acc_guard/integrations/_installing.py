"""Changes a host's settings for the installers. Each change is merged, backed up, and can be shown and undone."""

import copy
import difflib
import json
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from acc_guard._checks.cron.documents import parse_json
from acc_guard._config.places import Places
from acc_guard._failures.redact import printable, redact
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError
from acc_guard._text import decode, decode_prose
from acc_guard._workspace.writing import Backups, FileEncoding, has_file, replace_file


def command_for(places: Places, *words: str) -> list[str]:
    """Return our command with its places in full, since a host or a scheduler has its own folder and PATH."""
    # -P: a file in that working directory must not stand in for a module.
    argv = [sys.executable, "-P", "-m", "acc_guard", *words]
    if places.server and places.server.secrets:
        remedy = "put it in a file, and end the URL with ?password_file=PATH"
        raise InputError(f"{places.server}: its password would be written into the installed command; {remedy}")
    argv += [f"--workspace={places.workspace}", f"--store={places.server.url if places.server else places.store}"]
    # A detected name can change, and is then detected anew.
    argv += [f"--agent={places.named}"] if places.named else []
    return printable_words(argv)


def printable_words(argv: list[str]) -> list[str]:
    if odd := next((word for word in argv if not word.isprintable()), None):
        raise InputError(f"{printable(odd)}: holds a line end or another control character, and cannot be installed")
    return argv


def shell_line(argv: Sequence[str]) -> str:
    """Return a command for the shell that OpenClaw gives its agent, which on Windows is PowerShell."""
    if sys.platform != "win32":
        return shlex.join(argv)
    # PowerShell takes typographic apostrophes for quotes too.
    return " ".join(["&", *("'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'" for word in argv)])


MAX_BYTES = 5_000_000


@dataclass(frozen=True)
class Edit:
    """Represents one change to one file, which can be shown or made."""

    path: Path
    before: bytes | None
    after: bytes | None
    """None stands for no file."""
    is_settings: bool = True

    @classmethod
    def of(cls, path: Path, after: bytes | None) -> "Edit":
        """Return the edit of a file that is all ours."""
        return cls(path, _read_file(path), after, is_settings=False)

    @property
    def action(self) -> str:
        if self.before == self.after:
            return "unchanged"
        return "create" if self.before is None else "delete" if self.after is None else "change"

    def diff(self) -> str:
        """Return the changed lines, redacted, since a host's settings hold its keys."""
        old, new = (decode_prose(data or b"").splitlines() for data in (self.before, self.after))
        lines = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
        return "\n".join(line[:1] + redact(line[1:], limit=len(line) + 1000) for line in lines)


def _read_file(path: Path) -> bytes | None:
    if not has_file(path):
        return None
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES:,} bytes")
    return path.read_bytes()


def apply_edits(edits: Sequence[Edit], backups: Backups) -> dict[Path, Path]:
    """Make the edits, and return where each file's backup is. All backups are made before anything is changed."""
    edits = [edit for edit in edits if edit.action != "unchanged"]
    kept = {edit.path: backups.keep(edit.path, edit.before) for edit in edits if edit.before is not None}
    for edit in edits:
        if _read_file(edit.path) != edit.before:
            raise InputError(f"{edit.path}: another program has just changed it; run the command again")
        if edit.after is not None:
            replace_file(edit.path, edit.after)
            continue
        edit.path.unlink()
        with suppress(OSError):  # Unless something else is in it.
            edit.path.parent.rmdir()
    return kept


# Changing values inside JSON or JSON5 text, and nothing around them. No library keeps a JSON5 file's comments.

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[{}\[\]:,]|[^\s{}\[\]:,/]+""", re.DOTALL
)
_GONE = object()

Key = str | int
Change = tuple[tuple[Key, ...], Any]


@dataclass(slots=True)
class _Node:
    start: int
    """The node starts at its key, if it has one."""
    value_start: int
    end: int = 0
    comma: int | None = None
    """This is the place of the comma that follows the node."""
    key: str = ""
    children: "list[_Node] | None" = None


def changed_text(text: str, old: Any, new: Any) -> str:
    """Change a text that reads as ``old`` to read as ``new``. What is added can be taken out without a trace."""
    for path, value in _changes(old, new, ()):
        text = _apply(text, path, value)
    return text


def _changes(old: Any, new: Any, path: tuple[Key, ...]) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _changes(old.get(key, _GONE), new.get(key, _GONE), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        old = list(old)
        # From the end, so that the other places stay true.
        for index in reversed(range(len(old))):
            if len(old) > len(new) and old[index] not in new:
                del old[index]
                yield (*path, index), _GONE
        for index in range(len(new)):
            yield from _changes(old[index] if index < len(old) else _GONE, new[index], (*path, index))
        yield from (((*path, index), _GONE) for index in reversed(range(len(new), len(old))))
    elif old != new:
        yield path, new


def _apply(text: str, path: Sequence[Key], value: Any) -> str:
    parent = _tree(text)
    for key in path[:-1]:
        parent = _child(parent, key) or parent
    node, siblings = _child(parent, path[-1]), parent.children or []
    if node is None:
        return _added(text, parent, path[-1], value)
    if value is not _GONE:
        return text[: node.value_start] + _written(value, _indent_at(text, node.start)) + text[node.end :]
    start = len(text[: node.start].rstrip())
    index = next(index for index, each in enumerate(siblings) if each is node)
    if node.comma is not None:
        return text[:start] + text[node.comma + 1 :]
    if index and (comma := siblings[index - 1].comma) is not None:
        return text[:comma] + text[comma + 1 : start] + text[node.end :]
    is_alone = start == parent.value_start + 1 and not text[node.end : parent.end - 1].strip()
    return text[:start] + text[parent.end - 1 if is_alone else node.end :]


def _added(text: str, parent: _Node, key: Key, value: Any) -> str:
    last = parent.children[-1] if parent.children else None
    outer, closing = _indent_at(text, parent.start), parent.end - 1
    is_on_a_line = last is not None and "\n" in text[parent.value_start : last.start]
    indent = _indent_at(text, last.start) if last and is_on_a_line else f"{outer}  "
    member = f"\n{indent}{f'{json.dumps(key)}: ' if isinstance(key, str) else ''}{_written(value, indent)}"
    at = len(text[:closing].rstrip())
    if last is None:
        return text[:at] + member + (text[at:] if "\n" in text[at:closing] else f"\n{outer}{text[closing:]}")
    if last.comma is not None:
        return f"{text[:at]}{member},{text[at:]}"
    return f"{text[: last.end]},{text[last.end : at]}{member}{text[at:]}"


def _written(value: Any, indent: str) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", f"\n{indent}")


def _indent_at(text: str, place: int) -> str:
    line = text[text.rfind("\n", 0, place) + 1 : place]
    return line[: len(line) - len(line.lstrip())]


def _child(parent: _Node, key: Key) -> _Node | None:
    children = parent.children or []
    if isinstance(key, int):
        return children[key] if key < len(children) else None
    return next((child for child in reversed(children) if child.key == key), None)


def _tree(text: str) -> _Node:
    open_ = [_Node(0, 0, children=[])]
    key: _Node | None = None
    for token in _TOKEN.finditer(text):
        word, siblings = token[0], open_[-1].children
        assert siblings is not None
        if word == ":":
            key = siblings.pop()
        elif word == ",":
            siblings[-1].comma = token.start()
        elif word in ("}", "]"):
            open_.pop().end = token.end()
        elif not word.startswith(("//", "/*")):
            node = _Node(token.start(), token.start(), token.end())
            if key is not None:
                node.start, node.key, key = key.start, text[key.start : key.end].strip("\"'"), None
            siblings.append(node)
            if word in ("{", "["):
                node.children = []
                open_.append(node)
    assert open_[0].children
    return open_[0].children[0]


T = TypeVar("T", dict[str, Any], list[Any])


class SettingsFile:
    """Represents a host's settings file, in JSON or JSON5."""

    def __init__(self, path: Path, *, json5: bool) -> None:
        """Read the file. Raises InputError if its host could not read it either."""
        self.path, self._data, self._parse = path, _read_file(path), parse_json if json5 else _strictly
        try:
            self._text = decode(self._data or b"")
            self._content = self._parse(self._text) if self._text.strip() else {}
        except ValueError as error:
            raise InputError(f"{path}: {error}; nothing was changed") from None
        if not isinstance(self._content, dict):
            raise InputError(f"{path}: not a JSON object; nothing was changed")

    def content(self) -> Json:
        content: Json = copy.deepcopy(self._content)
        return content

    def edit(self, content: Json, *, is_undoing: bool) -> Edit:
        """Return the edit that gives the file this content.

        Only what differs is written, so comments and layout stay.
        """
        if content == self._content:
            return Edit(self.path, self._data, self._data)
        text = changed_text(self._text if self._text.strip() else "{}\n", self._content, content)
        if not self._reads_as(text, content):
            raise InputError(f"{self.path}: it cannot be changed safely; is a key given twice? Nothing was changed")
        if is_undoing and text.strip() == "{}" and not self.path.is_symlink():
            return Edit(self.path, self._data, None)
        encoding = FileEncoding.of(self._data or b"")
        mark = "\ufeff" if (self._data or b"").startswith("\ufeff".encode(encoding.codec)) else ""
        return Edit(self.path, self._data, encoding.encode(mark + text))

    def _reads_as(self, text: str, content: Json) -> bool:
        try:
            return bool(self._parse(text) == content)
        except ValueError:
            return False


def branch(settings: Json, keys: Sequence[str], kind: type[T], file: SettingsFile) -> T:
    """Return the object or list at these keys, and make it if need be."""
    node: Any = settings
    for depth, key in enumerate(keys, 1):
        wanted: type = kind if depth == len(keys) else dict
        if node.get(key) is None:
            node[key] = wanted()
        if not isinstance(node := node[key], wanted):
            name = "an object" if wanted is dict else "a list"
            raise InputError(f"{file.path}: `{'.'.join(keys[:depth])}` must be {name}; nothing was changed")
    found: T = node
    return found


def prune(settings: Json, keys: Sequence[str]) -> None:
    """Remove what is empty, from the end of these keys upward."""
    if keys[1:] and isinstance(settings.get(keys[0]), dict):
        prune(settings[keys[0]], keys[1:])
    if settings.get(keys[0]) in ({}, []):
        del settings[keys[0]]


def _strictly(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from None
