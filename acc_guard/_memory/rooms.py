"""The palace's rooms, and which of them a text's words point to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from acc_guard._index.terms import terms

INBOX = "_inbox"
TECHNICAL = "technical"

# Each row starts with Anima's own words, so that what it filed in a room still points there.
_DEFAULTS = {
    TECHNICAL: """
        code debug deploy bug API python javascript 代码 架构 数据库 部署 测试 性能
        architecture database server deployment test script compile docker git SQL cache timeout endpoint config
        configuration install library crash latency 接口 调试 服务器 脚本 缓存 配置 编译 超时 报错
    """,
    "project": """
        milestone sprint release 项目 版本 迭代 需求 进度 上线 发布
        project deadline roadmap requirement launch backlog deliverable 里程碑 排期 截止 交付
    """,
    "people": """
        mentor team review 团队 协作 沟通 反馈 会议 评审
        teammate colleague manager reviewer meeting feedback stakeholder 同事 导师 经理
    """,
    "decision": """
        decision tradeoff principle 决策 方案 选型 权衡 取舍 原则 铁律
        decide trade-off chose chosen rationale policy 决定
    """,
}
_SPACED = "0-9a-z\u00df-\u024f\u0370-\u052f"
_WORD = re.compile(f"[{_SPACED}]+")
_SEPARATORS = re.compile(r"[\s_-]+")


class Rooms:
    """The default rooms, changed by the ``[rooms]`` table. Their order settles ties."""

    def __init__(self, configured: Mapping[str, Sequence[str]]) -> None:
        rooms = {name: words.split() for name, words in _DEFAULTS.items()} | dict(configured)
        self.keywords = {name: tuple(words) for name, words in rooms.items() if words}
        self._words: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self._phrases: list[tuple[str, re.Pattern[str], str, str]] = []
        for room, keywords in self.keywords.items():
            for plain, keyword in {_plain(keyword): keyword for keyword in keywords}.items():
                if _WORD.fullmatch(plain):
                    for form in set(_forms(plain)):
                        self._words[form].append((room, keyword))
                elif parts := [part for part in _SEPARATORS.split(plain) if part]:
                    self._phrases.append((parts[0] if parts[1:] else plain, _phrase(parts), room, keyword))

    @property
    def names(self) -> list[str]:
        return [*self.keywords, INBOX]

    def named(self, wanted: str) -> str | None:
        """The room that a person or a model means, whatever the case."""
        if wanted in self.names:
            return wanted
        return next((name for name in self.names if _plain(name).lstrip("_") == _plain(wanted).lstrip("_")), None)

    def match(self, text: str) -> tuple[str, str]:
        """The room with the most keywords in the text, and one of those. A repeated keyword counts once."""
        plain = _plain(text)
        found = [hit for word in terms(plain) for hit in self._words.get(word, ())]
        found += [(room, word) for start, shape, room, word in self._phrases if start in plain and shape.search(plain)]
        hits: dict[str, list[str]] = {}
        for room, keyword in dict.fromkeys(found):
            hits.setdefault(room, []).append(keyword)
        if not hits:
            return INBOX, ""
        best = max((room for room in self.keywords if room in hits), key=lambda room: len(hits[room]))
        return best, hits[best][0]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _forms(word: str) -> Iterator[str]:
    """Inflecting the keyword is safer than stemming the text, which would find "code" in "cod"."""
    yield word
    if len(word) < 3 or not word.isalpha():  # "go" is not in "going", nor "it" in "its".
        return
    yield word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")
    if word.endswith("e"):
        yield from (word + "d", word[:-1] + "ing")
    elif re.search("[^aeiou]y$", word):
        yield from (word[:-1] + "ies", word[:-1] + "ied", word + "ing")
    else:
        doubles = re.search("[^aeiou][aeiou][^aeiouwxy]$", word)
        # One short syllable always doubles its end, so "planed" is not "plan"; longer words go either way.
        is_short = doubles and len(re.findall("[aeiou]+", word)) == 1
        stems = [word] * (not is_short) + [word + word[-1]] * bool(doubles)
        yield from (stem + ending for stem in stems for ending in ("ed", "ing"))
    if len(word) > 4 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        yield word[:-3] + "y" if word.endswith("ies") else word[:-1]


def _phrase(parts: list[str]) -> re.Pattern[str]:
    """Several words, one with signs such as C++, or Chinese, where no space marks the end of a word."""
    *first, last = parts
    endings = _forms(last) if _WORD.fullmatch(last) else [last]
    body = r"[\s_-]+".join([*map(re.escape, first), f"(?:{'|'.join(map(re.escape, endings))})"])
    before = f"(?<![{_SPACED}])" if _WORD.match(parts[0][0]) else ""
    after = f"(?![{_SPACED}])" if _WORD.match(last[-1]) else ""
    return re.compile(before + body + after)
