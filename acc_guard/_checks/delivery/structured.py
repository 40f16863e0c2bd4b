"""Reading JSON as a document, whose keys are its headings."""

import json
import re
from typing import Any

from acc_guard._checks.delivery.artifact import Unfit
from acc_guard._checks.delivery.document import ASIDE, BOLD, CODE, Block, Document
from acc_guard._checks.delivery.freshness import is_label

_MAX_DEPTH = 200
_NAMING_KEYS = ("title", "heading", "name")
_METADATA = ("meta", "metadata")
_NUMBER = Block("cell", CODE)
_UNFINISHED = re.compile(r"[\w.+-]{0,5}\s*")
_CODE = re.compile(r"```.*?(?:```|$)|`[^`\n]*`", re.S)


def read_json(text: str) -> Document:
    try:
        document = Document("JSON", source=text, value=json.loads(text))
    except RecursionError:
        raise Unfit("too_deep", "it is nested too deeply") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if _UNFINISHED.fullmatch(text, error.pos) or error.msg.startswith("Unterminated"):
            raise Unfit("cut_short", f"the JSON breaks off at {place}") from None
        raise Unfit("malformed", f"it is not JSON at {place}: {error.msg}") from None
    except ValueError:
        raise Unfit("malformed", "it holds a number too long to read") from None
    body = document.value
    if isinstance(body, dict):
        tables = [body, *(body[key] for key in _METADATA if isinstance(body.get(key), dict))]
        document.fields = [(key, item) for table in tables for key, item in table.items() if _is_field(key, item)]
    _add(document.blocks, body, 1, 0)
    return document


def _is_field(key: str, value: object) -> bool:
    return isinstance(value, str) and is_label(key)


def _add(blocks: list[Block], value: Any, level: int, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise Unfit("too_deep", f"it is nested more than {_MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        for key, item in value.items():
            # A title or a date can be asked for by name, but is not counted as a section.
            is_aside = depth == 0 and (_is_field(key, item) or key in _METADATA)
            blocks.append(Block("heading", key, ASIDE if is_aside else min(level, BOLD - 1)))
            _add(blocks, item, level + 1, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _add_item(blocks, item, level, depth + 1)
    elif isinstance(value, str) and value.strip():
        blocks.append(Block("cell", _CODE.sub(CODE, value.strip())))
    elif isinstance(value, int | float):
        blocks.append(_NUMBER)


def _add_item(blocks: list[Block], item: Any, level: int, depth: int) -> None:
    """``{"title": "Risks", "content": ...}`` in a list is a section called Risks."""
    naming = [key for key in _NAMING_KEYS if isinstance(item.get(key), str)] if isinstance(item, dict) else []
    if not naming or len(item) == 1:
        _add(blocks, list(item.values()) if isinstance(item, dict) else item, level, depth)
        return
    blocks.append(Block("heading", item[naming[0]], min(level, BOLD - 1)))
    _add(blocks, [value for key, value in item.items() if key != naming[0]], level + 1, depth)
