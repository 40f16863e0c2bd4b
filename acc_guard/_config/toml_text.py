"""Parsing TOML in bounded time."""

import re
import tomllib
from typing import Any

MAX_KEY_PARTS = 100

_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_LONG_KEY = re.compile(rf"(?m)(?:^|[\[{{,])(?:{_PART}){{{MAX_KEY_PARTS}}}")


def parse(text: str) -> dict[str, Any]:
    """Raises ValueError. tomllib's time and memory grow with the square of a dotted key's parts."""
    if key := _LONG_KEY.search(text):
        line = text.count("\n", 0, key.end()) + 1
        raise ValueError(f"line {line}: a key has more than {MAX_KEY_PARTS} parts")
    return tomllib.loads(text)
