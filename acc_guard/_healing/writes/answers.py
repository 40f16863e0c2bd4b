"""Reads what a look-up has returned: its data, its numbers, and whether it says no."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal

from acc_guard._failures.patterns import table
from acc_guard._failures.untrusted import fields_of, text_of
from acc_guard._healing.effects.names import words_of

FAILURES = table("declined failed rejected")
DENIALS = FAILURES | table("absent empty false missing never no none not nothing null zero")
NOT_YET = table("awaiting due open outstanding overdue unpaid unsent")
NOTHING = r"(?<![\w.-])0(?![\w.])|\[\]|^[\w ]+: ?[$€£]?0\.00$"
_MAX_TEXT = 500_000


def as_rows(data: object) -> object:
    """Return a database's answer as its rows. Neither a heading nor a count of zero is a row."""
    if isinstance(data, str) and (printed := re.fullmatch(r"(?s)([^\n]+)\n[-+]+\n(.*)\(\d+ rows?\)", data)):
        head, *rows = ([cell.strip() for cell in line.split("|")] for line in (printed[1], *printed[2].splitlines()))
        data = [dict(zip(head, row, strict=False)) for row in rows]
    if isinstance(data, dict) and "rows" in data:
        data = {key: value for key, value in data.items() if key not in ("columns", "fields", "headers")}
    rows_only = data.get("rows") if isinstance(data, dict) else data
    if isinstance(rows_only, list) and len(rows_only) == 1 and isinstance(row := rows_only[0], dict | list):
        cells = [value for key, value in row.items() if "count" in key.lower()] if isinstance(row, dict) else row
        return [] if len(row) == 1 and cells in ([0], ["0"]) else data
    return data


def parsed(result: object, depth: int = 8) -> object:
    """Return a result as lists, dicts and scalars, however its host has wrapped or printed it."""
    if isinstance(result, str | bytes):
        text = (
            (result if isinstance(result, str) else text_of(result)).partition("\n\n[acc-guard]")[0].strip()[:_MAX_TEXT]
        )
        for parse in (json.loads, ast.literal_eval) if text[:1] in '[{"' or text in ("true", "false", "null") else ():
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parsed(parse(text), depth - 1) if depth else text
        return text
    if not depth or result is None or isinstance(result, int | float):
        return result if isinstance(result, int | float) else None
    if (fields := fields_of(result)) is not None:
        if fields.get("type") == "text" or "stdout" in fields:
            return parsed(fields.get("text", fields.get("stdout")), depth - 1)
        return {str(key): parsed(value, depth - 1) for key, value in fields.items()}
    if not isinstance(result, Sequence | set):
        return text_of(result)
    items = [parsed(item, depth - 1) for item in result]
    is_blocks = all(isinstance(item, Mapping) and item.get("type") == "text" for item in result)
    return items[0] if is_blocks and len(items) == 1 else items


def is_a_no(text: str) -> bool:
    return bool((DENIALS | NOT_YET).intersection(words_of(text[:2000])) or re.search(NOTHING, text))


def is_zero(value: object) -> bool:
    return numbers_in(value) == [0]


def numbers_in(value: object) -> list[Decimal]:
    """Return the numbers that stand alone, and so are no part of an id or a date."""
    found = re.findall(r"(?<![\w.:/-])-?(\d{1,3}(?:,\d{3})+|\d{1,20})(\.\d{1,10})?(?![\w:/-])", text_of(value)[:2000])
    return [Decimal(whole.replace(",", "") + fraction) for whole, fraction in found]


def states_of(entry: object) -> list[str]:
    if not isinstance(entry, dict):
        return words_of(text_of(entry)[:200])
    stated = (text_of(entry[key]) for key in ("status", "state", "result", "found", "exists") if key in entry)
    return ["found" if word == "true" else word for text in stated for word in words_of(text[:100])]


def as_text(data: object) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, default=text_of)


def own_text(data: object) -> str:
    """Return an object's own scalars, without those of what it holds."""
    values = data.values() if isinstance(data, dict) else ()
    return " ".join(text_of(value) for value in values if not isinstance(value, dict | list))
