"""Files each item in the agent's palace, and links related items in different rooms.

The palace has one floor for episodes and one for knowledge. Both have the same rooms, and a room has locations that
hold the items. A person's or a model's choice of room comes first, then the configured keywords, then the topics that
the notes show. The default keywords hold an item until it has a topic.
"""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import NamedTuple

from acc_guard._memory import topics
from acc_guard._memory.agent_records import AgentRecords, Item, Questions
from acc_guard._memory.founding import Founder
from acc_guard._records.episode import BY_TOPIC, LEVELS, Fact, Trace, is_archived
from acc_guard._records.errors import RecordError
from acc_guard._words import terms

INBOX = "_inbox"
_TECHNICAL = "technical"

# Each row starts with Anima's own words, so that what it filed in a room still points there.
_DEFAULTS = {
    _TECHNICAL: """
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
    """Holds the default rooms, changed by the ``[rooms]`` table. Their order settles ties."""

    def __init__(self, configured: Mapping[str, Sequence[str]], traces: Iterable[Trace] = ()) -> None:
        self.configured = configured
        self.topics = sorted({trace.room for trace in traces if trace.filed_by in BY_TOPIC} - {*configured})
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
        return [*self.keywords, *self.topics, INBOX]

    def named(self, wanted: str) -> str | None:
        """Return the room that a person or a model means, whatever the case."""
        if wanted in self.names:
            return wanted
        return next((name for name in self.names if _plain(name).lstrip("_") == _plain(wanted).lstrip("_")), None)

    def match(self, text: str) -> tuple[str, str]:
        """Return the room with the most keywords in the text, and one of those. A repeated keyword counts once."""
        plain = _plain(text)
        found = [hit for word in terms(plain) for hit in self._words.get(word, ())]
        found += [(room, word) for start, shape, room, word in self._phrases if start in plain and shape.search(plain)]
        hits: dict[str, list[str]] = {}
        for room, keyword in dict.fromkeys(found):
            hits.setdefault(room, []).append(keyword)
        if not hits:
            return INBOX, ""
        best = max(
            (room for room in self.keywords if room in hits),
            key=lambda room: (room in self.configured, len(hits[room])),
        )
        return best, hits[best][0]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _forms(word: str) -> Iterator[str]:
    """Yield a keyword's inflections. That is safer than stemming the text, which would find "code" in "cod"."""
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
    """Return the pattern for a keyword of several words, with signs as in C++, or in Chinese, which has no spaces."""
    *first, last = parts
    endings = _forms(last) if _WORD.fullmatch(last) else [last]
    body = r"[\s_-]+".join([*map(re.escape, first), f"(?:{'|'.join(map(re.escape, endings))})"])
    before = f"(?<![{_SPACED}])" if _WORD.match(parts[0][0]) else ""
    after = f"(?![{_SPACED}])" if _WORD.match(last[-1]) else ""
    return re.compile(before + body + after)


# Filing.

FLOORS = ("episodes", "knowledge")
# They say how an item came in, and nothing of its subject.
_STOCK_TAGS = """
    auto-sync openclaw-memory distilled imported import auto auto-imported memory daily daily-memory daily-log note
    notes episodic semantic learnings long-term long-term-memory anima openclaw general misc other redacted
"""
_STOCK = frozenset(_STOCK_TAGS.split())
_SHOWN_KEYWORDS = 12
_MAX_ASKED = 4000
_UNCHOSEN = ("", "keywords", "topic")
_QUESTION = (
    "Which one of the rooms does the memory belong in? Each room is given with typical words. "
    f'Reply with one JSON object whose key "room_name" holds that room\'s name, or {INBOX} if none fits.'
)


class Place(NamedTuple):
    room: str
    location: str
    filed_by: str


def floor_of(item: Item) -> str:
    return FLOORS[isinstance(item.record, Fact)]


def subjects(item: Item) -> list[str]:
    """Return an item's tags, without the stock ones."""
    tags = (tag.strip().lstrip("#").casefold() for tag in item.tags)
    return list(dict.fromkeys(tag for tag in tags if tag and tag.replace("_", "-") not in _STOCK))


def place_of(item: Item, trace: Trace | None, rooms: Rooms) -> Place:
    """Return where an item belongs under today's rooms, whether or not that has been stored yet."""
    tags = subjects(item)
    room, keyword = rooms.match("\n".join([item.text, *tags]))
    if _is_from_failures(item) and _TECHNICAL in rooms.keywords:
        room, keyword = _TECHNICAL, keyword if room == _TECHNICAL else ""
    chosen, by = (trace.room, trace.filed_by) if trace and _stands(trace, room, rooms) else (room, "keywords")
    tool, topic = (None, item.record.topic) if isinstance(item.record, Fact) else (item.record.tool, None)
    return Place(chosen, tool or next(iter(tags), "") or (chosen == room and keyword) or topic or item.kind, by)


def survey(memory: AgentRecords, only: Iterable[str] | None = None) -> Iterator[tuple[Item, Trace | None, Place]]:
    """Yield each item with its trace and the place where it belongs."""
    rooms = Rooms(memory.settings.rooms)
    items = memory.items() if only is None else filter(None, map(memory.item, dict.fromkeys(only)))
    trace_of = memory.traces().get if only is None else memory.trace
    for item in items:
        trace = trace_of(item.id)
        yield item, trace, place_of(item, trace, rooms)


def file_items(memory: AgentRecords, only: Iterable[str] | None = None) -> int:
    """Store each item's place, and return how many have a new room. With ``only``, no topic or model is consulted."""
    rooms, surveyed = Rooms(memory.settings.rooms), list(survey(memory, only))
    chosen = _by_topic(memory, surveyed, rooms) if only is None else {}
    before = {item.id: trace.room if trace else "" for item, trace, _ in surveyed}
    stored: dict[str, Trace | None] = {}
    # A fact goes where its sources lie, so the lower levels come first.
    for item, trace, place in sorted(
        surveyed, key=lambda each: each[0].kind in LEVELS and 1 + LEVELS.index(each[0].kind)
    ):
        room = chosen.get(item.id, "")
        if (sources := _sources(item)) and _is_open(item, place, rooms):
            cited = (stored.get(id_) or memory.trace(id_) for id_ in sources)
            counts = Counter(each.room for each in cited if each and each.filed_by in BY_TOPIC)
            room = max(counts, key=counts.__getitem__, default="")
        is_stale = room or trace is None or place != (trace.room, trace.location, trace.filed_by)
        stored[item.id] = _store(memory, item, rooms, room, BY_TOPIC[0]) if is_stale else trace
    if only is None and memory.models.of("filing"):
        stored |= _by_model(memory, [(item, trace) for item, _, _ in surveyed if (trace := stored[item.id])])
    return sum(trace.room != before[id_] for id_, trace in stored.items() if trace)


def _sources(item: Item) -> tuple[str, ...]:
    return item.record.sources if isinstance(item.record, Fact) and not item.record.source else ()


def _is_open(item: Item, place: Place, rooms: Rooms) -> bool:
    return place.filed_by == "keywords" and place.room not in rooms.configured and not _is_from_failures(item)


def _by_topic(memory: AgentRecords, surveyed: list[tuple[Item, Trace | None, Place]], rooms: Rooms) -> dict[str, str]:
    """Return a room for those of the open items that have a topic. An item that has such a room stays in it."""
    members, waiting = defaultdict(list), []
    for item, trace, place in sorted(surveyed, key=lambda each: (each[0].at, each[0].text)):
        if not (_sources(item) or is_archived(trace)):
            if place.filed_by in BY_TOPIC:
                members[place.room].append(item)
            elif _is_open(item, place, rooms):
                waiting.append(item)
    return Founder(memory, members, reserved={*rooms.names, *rooms.configured}).file(waiting)


def _by_model(memory: AgentRecords, filed: list[tuple[Item, Trace]]) -> dict[str, Trace | None]:
    """Have a model choose the room of the newest items, first of those in the inbox."""
    rooms, questions = (
        Rooms(memory.settings.rooms, (trace for _, trace in filed)),
        Questions(memory, "filing", may_wait=True),
    )
    listed = {name: words[:_SHOWN_KEYWORDS] for name, words in rooms.keywords.items()}
    listed |= {name: tuple(terms(name)) for name in rooms.topics}
    found = {}
    for item, trace in sorted(filed, key=lambda each: (each[1].room == INBOX, each[0].at), reverse=True):
        is_settled = trace.room in rooms.configured or (trace.room == _TECHNICAL and _is_from_failures(item))
        if listed and questions.is_open and trace.filed_by in _UNCHOSEN and not (is_settled or is_archived(trace)):
            texts = {"Rooms": json.dumps(listed, ensure_ascii=False), "Memory": item.text[:_MAX_ASKED]}
            if answer := rooms.named(questions.ask(_QUESTION, texts).get("room_name", "?")):
                # A model that finds no room takes nothing away.
                room = trace.room if answer == INBOX else answer
                found[item.id] = _store(memory, item, rooms, room, BY_TOPIC[1] if room in rooms.topics else "model")
    return found


def move(memory: AgentRecords, item: Item, room: str) -> Trace | None:
    """Store a person's choice of room, which no later filing undoes."""
    rooms = Rooms(memory.settings.rooms)
    return memory.change_trace(item.id, lambda old: _placed(item, replace(old, room=room, filed_by="person"), rooms))


def _is_from_failures(item: Item) -> bool:
    return item.kind == "healing" or (isinstance(item.record, Fact) and item.record.pattern is not None)


def _stands(trace: Trace, by_keywords: str, rooms: Rooms) -> bool:
    """Return whether a stored room outranks the keywords. A model's choice does so only while that room exists."""
    if not trace.room or trace.filed_by in ("", "keywords"):
        return False
    if trace.filed_by in BY_TOPIC:
        return rooms.configured.keys().isdisjoint((by_keywords, trace.room))
    return trace.filed_by != "model" or trace.room in rooms.keywords or trace.room == by_keywords


def _placed(item: Item, trace: Trace, rooms: Rooms) -> Trace:
    return replace(trace, **place_of(item, trace, rooms)._asdict())


def _store(memory: AgentRecords, item: Item, rooms: Rooms, room: str = "", by: str = "keywords") -> Trace | None:
    def change(old: Trace) -> Trace:
        # Decided on the stored trace, since a person may have moved the item meanwhile.
        is_open = room and (old.filed_by in _UNCHOSEN or not _stands(old, "", rooms))
        return _placed(item, replace(old, room=room, filed_by=by) if is_open else old, rooms)

    with suppress(RecordError):  # A damaged trace was reported when it was read, and must not stop the rest.
        return memory.change_trace(item.id, change)
    return None


# Linking.

MAX_LINKS = 5
_RARE = 8
"""A word in more items than this tells nothing. The limit also keeps the work linear."""
_MIN_SHARED, _MIN_SHARE = 2, 0.25
"""Linked items share this many words, and this share of the shorter text's, since long texts share a few by chance."""
_MANY = 20

_Pair = tuple[str, str]


class _Node(NamedTuple):
    id: str
    room: str
    at: datetime
    tags: Sequence[str]
    words: tuple[str, ...]


def link_items(memory: AgentRecords) -> int:
    """Link items that share a tag or rare words, and return how many links are new.

    A link stays while it crosses rooms.
    """
    rooms: dict[str, str] = {}
    stored: dict[str, tuple[str, ...]] = {}
    cited: set[_Pair] = set()
    nodes: dict[str, _Node] = {}
    for item, trace, place in survey(memory):
        rooms[item.id], stored[item.id] = place.room, trace.links if trace else ()
        if isinstance(item.record, Fact):
            cited.update(_pair(item.id, source) for source in item.record.sources)
        # One item speaks for a text: a note and its fact would each take a link for the same reason.
        if item.text not in nodes and not is_archived(trace):
            nodes[item.text] = _Node(item.id, place.room, item.at, subjects(item), tuple(topics.words_of(item.text)))
    known = dict.fromkeys(_pair(id_, other) for id_, others in stored.items() for other in others)
    ordered = sorted(nodes.values(), key=lambda node: (node.at, node.id))
    links: defaultdict[str, set[str]] = defaultdict(set)
    new = 0
    for pair in chain(known, _by_words(ordered), _by_tags(ordered)):
        one, other = pair
        if one not in rooms or other not in rooms or rooms[one] == rooms[other] or pair in cited:
            continue
        if other not in links[one] and len(links[one]) < MAX_LINKS and len(links[other]) < MAX_LINKS:
            links[one].add(other)
            links[other].add(one)
            new += pair not in known
    for id_, before in stored.items():
        if (after := tuple(sorted(links.get(id_, ())))) != before:
            with suppress(RecordError):  # A damaged trace was reported when it was read.
                memory.change_trace(id_, partial(_linked, after))
    return new


def _linked(links: tuple[str, ...], trace: Trace) -> Trace:
    return replace(trace, links=links)


def _pair(one: str, other: str) -> _Pair:
    return (one, other) if one < other else (other, one)


def _by_words(nodes: Sequence[_Node]) -> Iterator[_Pair]:
    """Yield the pairs that share rare words, the closest first."""
    counts = Counter(word for node in nodes for word in node.words)
    earlier: defaultdict[str, list[int]] = defaultdict(list)
    found: list[tuple[float, _Pair]] = []
    for index, node in enumerate(nodes):
        shared: defaultdict[int, float] = defaultdict(float)
        for word in node.words:
            if 1 < counts[word] <= _RARE:
                for before in earlier[word]:
                    # Chinese comes as overlapping pairs, so one word of three characters must not pass for two.
                    shared[before] += 0.7 if len(word) == 2 else 1.0
                earlier[word].append(index)
        for before, weight in shared.items():
            other = nodes[before]
            share = weight / min(len(node.words), len(other.words))
            if other.room != node.room and weight >= _MIN_SHARED and share >= _MIN_SHARE:
                found.append((-share, _pair(node.id, other.id)))
    return (pair for _, pair in sorted(found))


def _by_tags(nodes: Sequence[_Node]) -> Iterator[_Pair]:
    """Yield pairs that share a tag, the rarest first. An item meets only its neighbours in time in each other room."""
    tagged: defaultdict[str, list[_Node]] = defaultdict(list)
    for node in nodes:
        for tag in node.tags:
            tagged[tag].append(node)
    for group in sorted(tagged.values(), key=len):
        if len(group) > max(_MANY, len(nodes) // 2):  # On most items: this store's own stock tag.
            break
        for order in (group, group[::-1]):
            nearest: dict[str, str] = {}
            for node in order:
                yield from (_pair(node.id, id_) for room, id_ in nearest.items() if room != node.room)
                nearest[node.room] = node.id
