"""Changing values inside JSON or JSON5 text, and nothing around them. No library keeps a JSON5 file's comments."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[{}\[\]:,]|[^\s{}\[\]:,/]+""", re.DOTALL
)
_GONE = object()

Key = str | int
Change = tuple[tuple[Key, ...], Any]


@dataclass(slots=True)
class _Node:
    start: int
    """Of its key, if it has one."""
    value_start: int
    end: int = 0
    comma: int | None = None
    """The place of the one that follows it."""
    key: str = ""
    children: "list[_Node] | None" = None


def changed(text: str, old: Any, new: Any) -> str:
    """``text`` must read as ``old``. What is added is taken out again without a trace."""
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
