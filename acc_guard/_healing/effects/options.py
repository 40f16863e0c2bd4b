"""Reads a program's options by their long names, and from them the request or the SQL that a client sends."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from acc_guard._healing.effects import programs

Options = list[tuple[str, str]]

_MAX_JOINED_FLAGS = 20
# PowerShell accepts any unambiguous start of a parameter's name.
_POWERSHELL = {"me|cu": "method", "bo|fo|in": "data", "uri": "url", "outf": "saves"}


class Request(NamedTuple):
    method: str
    """It is in lower case, and is the client's own choice if the command names none."""
    urls: list[str]
    bodies: list[str]
    options: Options


def split_options(arguments: list[str], spellings: str = "") -> tuple[list[str], Options]:
    """Return the operands, and the options that matter by their long names. `spellings` is like `d=data`."""
    names = dict(pair.split("=") for pair in f"{programs.COMMON_OPTIONS} {spellings}".split())
    operands: list[str] = []
    options: Options = []
    pending = arguments[::-1]
    while pending:
        word = pending.pop()
        if not re.match(r"--?[A-Za-z#]|-\d[A-Za-z]", word):
            operands += [word] if word != "--" else []
            continue
        name, equals, value = word.lstrip("-").partition("=")
        if word[1] != "-" and name not in programs.FLAGS and (spellings or len(name) == 1 or word[1] in names):
            for at, name in enumerate(word[1 : _MAX_JOINED_FLAGS + 1], 2):
                equals, value = "", word[at:].removeprefix("=")
                # A listed program's short options that take a value are all listed.
                if value.isdigit() or (names.get(name) not in programs.FLAGS and (name in names or not spellings)):
                    break
                options.append((names.get(name, name), ""))
            else:
                continue
        name = names.get(name, name)
        takes_next = not (equals or value or name in programs.FLAGS or name.startswith("no-"))
        if takes_next and pending and not re.match(r"--?[A-Za-z][\w-]*(?:=|$)", pending[-1]):
            value = pending.pop()
        options.append((name, value))
    return operands, [each for each in options if not re.fullmatch(programs.MANNER, each[0])]


def request_of(program: str, arguments: list[str]) -> Request:
    if program in programs.POWERSHELL_CLIENTS:
        arguments = [re.sub(r"^-([A-Za-z]+)(:?)", _as_long_option, word) for word in arguments]
    operands, options = split_options(arguments, programs.HTTP_CLIENTS[program])
    given = dict(options)
    # Of several methods, any one that is no GET may be sent.
    method = max((value.lower() for name, value in options if name == "method"), key="get".__ne__, default="")
    bodies = [value for name, value in options if name.startswith(("data", "upload"))]
    if program in programs.HTTPIE and operands:
        method = operands.pop(0).lower() if operands[0].lower() in programs.METHODS else ""
        bodies += [item.replace(":=", "=") for item in operands[1:] if re.match(r"[\w.-]+:?=(?!=)", item)]
    urls = [given["url"]] if "url" in given else [each for each in operands if "://" in each] or operands[:1]
    # An option that no table lists may have taken the address for its value.
    urls = urls or [value for _, value in options if re.match("https?://", value)][:1]
    sends = bool(bodies) and ("get" not in given or "upload" in given)
    return Request(method or ("post" if sends else "get"), urls, bodies, options)


def _as_long_option(found: re.Match[str]) -> str:
    name = found[1].lower()
    name = next((long for start, long in _POWERSHELL.items() if re.match(start, name)), name)
    return f"--{name}{found[2] and '='}"


def json_fields(text: str, name: str = "") -> Options | None:
    """Return each value of a JSON text by its path, or None if the text is no JSON."""
    try:
        return list(_flattened(json.loads(text, parse_float=str, parse_int=str), name))
    except (ValueError, RecursionError):
        return None


def _flattened(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(item, f"{path}.{key}" if path else str(key))
    else:
        yield path or "data", value if isinstance(value, str) else json.dumps(value)


def statements_of(program: str, arguments: list[str]) -> list[str]:
    """Return the SQL on the command line of a database's client."""
    if program not in programs.LOCAL_DATABASES:
        return [value for name, value in split_options(arguments, programs.SQL_CLIENTS[program])[1] if name == "sql"]
    words = [word for word in arguments if not re.fullmatch(r"--?\w+", word)]
    return words if " " in "".join(words[:1]) else words[1:]
