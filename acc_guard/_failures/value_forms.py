"""What a value looks like: drawn at random, chosen as a password, made of words, or pointing somewhere else."""

import re
from functools import cache

_LOOKED_AT = 200
_PART = r"(?:[A-Z]?[a-z]{1,14}\d{0,2}|[A-Z]{1,10}\d{0,2}|\d{1,4})"
_REFERENCE = (
    r"\$[A-Z][A-Z_]+\d?|\$\{\w+\}?|\$\{\{(?:[\w. ]+\}\})?|\$\([a-z]+|\{\{[\w. ]+\}\}|%[A-Z_]+%|<[a-z]+(?:[ _-][a-z]+)+>"
    r"|(?:~|\.\.?)/[\w./-]+|/(?:etc|home|var|run|opt|srv|usr|tmp|root|mnt|app|Users)/[\w./-]+"
    r"|(?:[a-z_]+(?:[._][A-Za-z_]+)+|Optional|Union|input|getenv)[(\[][A-Za-z_.*()\[\]]*|[A-Za-z]+\(\)?"
    r"|(?:self|this|settings|config|cfg|args|options|request|process\.env|var)(?:\.[A-Za-z_]+)+"
    r"|(?:op://|vault:|arn:aws:)[\w:/#.-]+"
    r"|0x[\dA-Fa-f]{40}"  # An Ethereum address is public. A private key has 64 digits.
)


@cache
def compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Compile a pattern when it is first needed, since a hook's process needs few of them."""
    return re.compile(pattern, re.ASCII | flags)


def is_random(value: str) -> bool:
    """Whether digits, small letters and capitals take turns in it more often than in a name."""
    value = value[:_LOOKED_AT]
    if is_label(value):
        return False
    turns = len(compiled(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])").findall(value))
    humps = len(compiled(r"[a-z][A-Z]").findall(value))
    return turns >= 3 or (humps > 0 and turns + humps >= 3 and 4 * sum(map(str.isupper, value)) > len(value))


def is_mixed(value: str) -> bool:
    """Whether it has a digit, a sign or capitals where no word of a sentence would."""
    return len(value) >= 4 and bool(compiled(r"\d|[A-Za-z][!@#$%^&*+]+[A-Za-z]|[a-z][A-Z].*[a-z][A-Z]").search(value))


def is_label(value: str) -> bool:
    """Whether it is several words and short numbers, like the name of a branch, a ticket or a file."""
    return bool(compiled(rf"{_PART}(?:[-_./:]{_PART}){{1,20}}").fullmatch(value))


def is_reference(value: str) -> bool:
    """Whether it only says where a value is, as a variable, a path or a call does."""
    return bool(compiled(_REFERENCE).fullmatch(value[:_LOOKED_AT]))
