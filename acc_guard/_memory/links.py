"""Links between related items in different rooms."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import NamedTuple

from acc_guard._errors import RecordError
from acc_guard._index.terms import STOP_WORDS, terms
from acc_guard._memory import palace
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._records.fact import Fact
from acc_guard._records.trace import Trace, is_archived

MAX_LINKS = 5
_RARE = 8
"""A word in more items than this tells nothing. The limit also keeps the work linear."""
_MIN_SHARED, _MIN_SHARE = 2, 0.25
"""Of the shorter text's words, since long texts share a few by chance."""
_MANY = 20
# In a small store every word is rare.
_EVERYDAY = """
    about above after again against all also always another any anything around back because before being best better
    between both came can cannot come could day doing done down during each else error even ever every failed feel few
    first found get give glad goes going gone good got great has have help her here him his how just keep know last
    later let like little long look lot love made make many may might month more most much must need never new next
    nice not note nothing now off often once one only other out over own put really redacted said same say see she
    should since some something soon still such sure take task tell thank thing think though through time today
    together tomorrow too took try two under until use used using very want way week well went where who why within
    without work would yeah year yes yesterday yet
"""
_COMMON = STOP_WORDS | frozenset(_EVERYDAY.split())
_PARTICLES = frozenset("的了是在和与我你他她它们这那有就也都要不把被很个吗呢吧")

_Pair = tuple[str, str]


class _Node(NamedTuple):
    id: str
    room: str
    at: datetime
    tags: Sequence[str]
    words: tuple[str, ...]


def discover(bank: Bank) -> int:
    """Link what shares a tag or rare words, and say how many links are new. A link stays while it crosses rooms."""
    rooms: dict[str, str] = {}
    stored: dict[str, tuple[str, ...]] = {}
    cited: set[_Pair] = set()
    nodes: dict[str, _Node] = {}
    for item, trace, place in palace.survey(bank):
        rooms[item.id], stored[item.id] = place.room, trace.links if trace else ()
        if isinstance(item.record, Fact):
            cited.update(_pair(item.id, source) for source in item.record.sources)
        # One item speaks for a text: a note and its fact would each take a link for the same reason.
        if item.text not in nodes and not is_archived(trace):
            nodes[item.text] = _Node(item.id, place.room, item.at, palace.subjects(item), _words(item))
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
                bank.change_trace(id_, partial(_linked, after))
    return new


def _linked(links: tuple[str, ...], trace: Trace) -> Trace:
    return replace(trace, links=links)


def _pair(one: str, other: str) -> _Pair:
    return (one, other) if one < other else (other, one)


def _words(item: Item) -> tuple[str, ...]:
    singulars = (
        term.removesuffix("s") if len(term) > 3 else term
        for term in terms(item.text)
        if term not in _COMMON and (len(term) > 2 and not term.isdecimal() if term.isascii() else _is_telling(term))
    )
    return tuple(word for word in dict.fromkeys(singulars) if word not in _COMMON)


def _is_telling(term: str) -> bool:
    return len(term) > 1 and _PARTICLES.isdisjoint(term)


def _by_words(nodes: Sequence[_Node]) -> Iterator[_Pair]:
    """The closest first."""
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
    """The rarest tag first. An item meets only its neighbours in time in each other room, never all with its tag."""
    bearers: defaultdict[str, list[_Node]] = defaultdict(list)
    for node in nodes:
        for tag in node.tags:
            bearers[tag].append(node)
    for group in sorted(bearers.values(), key=len):
        if len(group) > max(_MANY, len(nodes) // 2):  # On most items: this store's own stock tag.
            break
        for order in (group, group[::-1]):
            nearest: dict[str, str] = {}
            for node in order:
                yield from (_pair(node.id, id_) for room, id_ in nearest.items() if room != node.room)
                nearest[node.room] = node.id
