"""The words of an error, and how much each says about which error it is."""

import re
from functools import lru_cache

from acc_guard._index.terms import STOP_WORDS, terms

_FILLER = """
    error errors exception err fatal failed fail failure please try again later line column char url http https
    traceback most recent call last errno winerror code message type caused object client server info warning
    bash sh zsh max retries httpconnectionpool httpsconnectionpool host port redacted can see more information
    错误 失败 报错
"""
_COMMON = """
    access address after all api argument available bad before command connect connection could data default denied
    directory down exceeded exist exit file forbidden found gateway get got input internal invalid key limit many
    missing must name new no non not now one only open operation out path permission process rate read refused
    request required reset response result returned run service set status such time timeout too tool unable
    unauthorized unavailable unexpected unknown up use user valid value work write zero exec shell fetch send
    econnrefused etimedout econnreset enotfound enoent eacces eperm 连接 超时 请求 服务
"""
_SPELLINGS = re.compile(
    r"(?i)\b(?:(?P<timeout>tim(?:ed?|es|ing)[ -]out)|(?P<cannot>can['’]t|can not|could ?n['’o]t))\b"
)
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|e|(?<!s)s)$|(?<=^[45]\d\d)s$")


def words(text: str) -> list[str]:
    """Without stop words and endings, in their order."""
    plain = _SPELLINGS.sub(lambda match: match.lastgroup or "", text)
    return [_stem(term) for term in terms(plain) if term not in STOP_WORDS]


@lru_cache(maxsize=4096)
def _stem(term: str) -> str:
    return _ENDING.sub("", term)


_WEIGHTS = dict.fromkeys(words(_COMMON), 0.5) | dict.fromkeys(words(_FILLER), 0.1)


def weight(word: str) -> float:
    """1 for a word that few errors have."""
    if word in _WEIGHTS:
        return _WEIGHTS[word]
    if word.isdecimal():
        return 0.5 if len(word) == 3 else 0.1
    # Notes leave the exception's class out as often as not. A Chinese word is in two pairs.
    return 0.3 if word.endswith(("error", "exception")) else 1.0 if word.isascii() else 0.6


def telling_words(text: str) -> set[str]:
    return {word for word in words(text) if weight(word) > 0.5 and len(word) > 1}
