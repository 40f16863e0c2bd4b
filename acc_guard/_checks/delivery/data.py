"""Reads JSON, JSON Lines and CSV as a Document, and the rows of a table in any format."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec, module_from_spec
from typing import Any

from acc_guard._checks.delivery.artifact import ASIDE, BOLD, CODE, Block, Document, Unfit
from acc_guard._checks.delivery.freshness import is_label
from acc_guard._failures.secret_names import is_secret_name

# The keys of a JSON document are its headings.

_MAX_JSON_DEPTH = 200
_NAMING_KEYS = ("title", "heading", "name")
_METADATA = ("meta", "metadata")
_NUMBER = Block("cell", CODE)
_UNFINISHED = re.compile(r"[\w.+-]{0,5}\s*")
_CODE_SPAN = re.compile(r"```.*?(?:```|$)|`[^`\n]*`", re.S)


def _parsed(text: str, first_line: int = 1, *, is_last: bool = True) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise Unfit("too_deep", "it is nested too deeply") from None
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        if is_last and (_UNFINISHED.fullmatch(text, error.pos) or error.msg.startswith("Unterminated")):
            raise Unfit("cut_short", f"the JSON breaks off at {place}") from None
        raise Unfit("malformed", f"it is not JSON at {place}: {error.msg}") from None
    except ValueError:
        raise Unfit("malformed", "it holds a number too long to read") from None


def read_json_lines(text: str) -> Document:
    document = Document("JSON Lines", source=text)
    lines = text.rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        # Files that were joined together may each bring a byte-order mark.
        if record := line.strip().removeprefix("\ufeff"):
            _add_json(document.blocks, [_parsed(record, number, is_last=number == len(lines))], 1, 1)
    return document


def read_json(text: str) -> Document:
    body = _parsed(text)
    document = Document("JSON", source=text, value=body)
    if isinstance(body, dict):
        tables = [body, *(body[key] for key in _METADATA if isinstance(body.get(key), dict))]
        document.fields = [(key, item) for table in tables for key, item in table.items() if _is_field(key, item)]
    _add_json(document.blocks, body, 1, 0)
    return document


def _is_field(key: str, value: object) -> bool:
    return isinstance(value, str) and is_label(key)


def _add_json(blocks: list[Block], value: Any, level: int, depth: int) -> None:
    if depth > _MAX_JSON_DEPTH:
        raise Unfit("too_deep", f"it is nested more than {_MAX_JSON_DEPTH} levels deep")
    if isinstance(value, dict):
        for key, item in value.items():
            # A title or a date can be asked for by name, but is not counted as a section.
            is_aside = depth == 0 and (_is_field(key, item) or key in _METADATA)
            blocks.append(Block("heading", key, ASIDE if is_aside else min(level, BOLD - 1)))
            _add_json(blocks, item, level + 1, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _add_json_item(blocks, item, level, depth + 1)
    elif isinstance(value, str) and value.strip():
        blocks.append(Block("cell", _CODE_SPAN.sub(CODE, value.strip())))
    elif isinstance(value, int | float):
        blocks.append(_NUMBER)


def _add_json_item(blocks: list[Block], item: Any, level: int, depth: int) -> None:
    """Add one item of a list. ``{"title": "Risks", "content": ...}`` becomes a section called Risks."""
    naming = [key for key in _NAMING_KEYS if isinstance(item.get(key), str)] if isinstance(item, dict) else []
    if not naming or len(item) == 1:
        _add_json(blocks, list(item.values()) if isinstance(item, dict) else item, level, depth)
        return
    blocks.append(Block("heading", item[naming[0]], min(level, BOLD - 1)))
    _add_json(blocks, [value for key, value in item.items() if key != naming[0]], level + 1, depth)


# A table is dated only by the lines above its header, since its rows may be about any day.

_OPENING_ROWS = 8
_MAX_COLUMN_NAME = 60
_WORD = re.compile(r"[^\W\d_]{3}|[\u4e00-\u9fff]{2}")
_LETTER = re.compile(r"[^\W\d_]")
_DELIMITERS = ",;\t|"
_FOOTER = re.compile(r"(?i)(?:(?:grand |sub)?totals?|sum)\b|[合总]计|# |[a-z ]{3,20}: |\(?\d+ rows?\b")
_END = "\uffff"


@cache
def _csv_reader() -> Any:
    """Return ``csv.reader`` with no limit on a cell. The limit belongs to the module, so the user's is left alone."""
    spec: Any = find_spec("_csv")
    spec.loader.exec_module(own := module_from_spec(spec))
    own.field_size_limit(2**31 - 1)
    return own.reader


def read_csv(text: str) -> Document:
    # Excel takes a first line such as "sep=;" for an instruction.
    text = re.sub(r"\Asep=.\n", "\n", text)
    delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in text[:20_000].split("\n")))
    # Programs that separate by tabs seldom quote, so a quotation mark there is only a character.
    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    *rows, last = _csv_reader()(io.StringIO(f"{text}\n{_END}", newline=None), delimiter=delimiter, quoting=quoting)
    # A quoted cell that is never closed swallows the line that was added.
    if last != [_END]:
        raise Unfit("cut_short", f"the CSV breaks off inside a quoted cell, in row {len(rows) + 1:,}")
    widths = [len(row) for row in rows[-4:]]
    if len(widths) > 1 and len(set(widths[:-1])) == 1 and 0 < widths[-1] < widths[0] and not _FOOTER.match(rows[-1][0]):
        raise Unfit("cut_short", f"the CSV breaks off in row {len(rows):,}, after {widths[-1]} of {widths[0]} cells")
    document = Document("CSV", fields=opening_fields(rows))
    add_cells(document, rows)
    note_table(document, rows, "row")
    return document


def opening_fields(rows: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    """Return the title that stands alone above a table, and labelled values there such as "Date: 14 March"."""
    fields: list[tuple[str, str]] = []
    filled = [cells for row in rows[:100] if (cells := [cell.strip() for cell in row if cell.strip()])]
    for index, cells in enumerate(filled[:_OPENING_ROWS]):
        key, *values = re.split("[:：]", cells[0], maxsplit=1) if len(cells) == 1 else cells
        if len(values) == 1 and is_label(key := key.rstrip(" :：")):
            fields.append((key, values[0]))
        elif len(cells) == 1 and index == 0 and _WORD.search(cells[0]):
            fields.append(("title", cells[0]))
        elif len(cells) > 2:
            break
    return fields


def add_cells(document: Document, rows: Iterable[Sequence[str]]) -> None:
    """Add a table's cells as blocks. One block stands for all its numbers, and a repeated text is added once."""
    cells = (cell.strip() for row in rows for cell in row)
    texts = dict.fromkeys(cell if _LETTER.search(cell) else CODE for cell in cells if cell)
    document.blocks += (Block("cell", text) for text in texts)


def note_table(document: Document, rows: Iterable[Sequence[str]], place: str) -> None:
    """Note a table's text, so that a value stands next to the name of its row, or of its column if that is secret."""
    secret_columns: dict[int, str] = {}
    for number, row in enumerate(rows, 1):
        cells = [
            f"{secret_columns[index]}: {cell}" if index in secret_columns else cell
            for index, cell in enumerate(row)
            if cell.strip()
        ]
        if cells:
            document.note(f"{place} {number}", f"| {' | '.join(cells)} |")
        # A header holds no numbers, which sets it apart from a row such as "password, hunter2".
        if number <= _OPENING_ROWS and not secret_columns and not any(map(str.isdigit, "".join(row))):
            named = enumerate(cell.strip().replace(" ", "_") for cell in row)
            secret_columns = {at: name for at, name in named if len(name) <= _MAX_COLUMN_NAME and is_secret_name(name)}
