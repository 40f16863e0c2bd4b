"""A host's settings file."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from acc_guard._checks.cron.documents import parse
from acc_guard._errors import InputError
from acc_guard._installing import splicing
from acc_guard._installing.plan import Edit, read
from acc_guard._records.codec import Json
from acc_guard._textfile import decode
from acc_guard._workspace.writing import Spelling

T = TypeVar("T", dict[str, Any], list[Any])


class SettingsFile:
    def __init__(self, path: Path, *, json5: bool) -> None:
        """Raises InputError for a file that its host could not read either."""
        self.path, self._data, self._parse = path, read(path), parse if json5 else _strictly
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
        """Only what differs is written anew, so that comments and layout stay."""
        if content == self._content:
            return Edit(self.path, self._data, self._data)
        text = splicing.changed(self._text if self._text.strip() else "{}\n", self._content, content)
        if not self._reads_as(text, content):
            raise InputError(f"{self.path}: it cannot be changed safely; is a key given twice? Nothing was changed")
        if is_undoing and text.strip() == "{}" and not self.path.is_symlink():
            return Edit(self.path, self._data, None)
        spelling = Spelling.of(self._data or b"")
        mark = "\ufeff" if (self._data or b"").startswith("\ufeff".encode(spelling.codec)) else ""
        return Edit(self.path, self._data, spelling.encode(mark + text))

    def _reads_as(self, text: str, content: Json) -> bool:
        try:
            return bool(self._parse(text) == content)
        except ValueError:
            return False


def branch(settings: Json, keys: Sequence[str], kind: type[T], file: SettingsFile) -> T:
    """The object or list at these keys, made if need be."""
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
