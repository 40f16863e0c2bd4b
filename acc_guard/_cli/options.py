"""Types of options that several commands take."""

from argparse import ArgumentTypeError


def whole(text: str) -> int:
    """1 or more."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)
