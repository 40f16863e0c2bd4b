"""The words of a text, by which it is known again in another spelling."""

import re

# Chinese and Japanese have no spaces, so there each character stands for a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


def words_in(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
