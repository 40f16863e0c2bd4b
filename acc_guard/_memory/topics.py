"""Measures which texts are on one subject, by their words and by embeddings if there are any, and groups them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from acc_guard._memory import embeddings, statements
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._records.episode import UNDATED, Episode, Fact, stated_at
from acc_guard._words import STOP_WORDS, stem, terms

_EVERYDAY = """
    about above after again against ago also another anything around back bad because before best better between big
    came come day doing done down during else enough error even failed feel few first found give glad go good great help
    her him his how keep know last later least less let like little long look lot love many might month more most much
    new next nice off often only other out over own put redacted right same say see she since small some something soon
    such take task tell thank thing think though through time today together tomorrow try until up use want way week
    well where whether who why within work yeah year yes yesterday yet wed sat sun takeaway
"""
_EMPTY = frozenset(
    map(stem, (*_EVERYDAY.split(), *STOP_WORDS, *statements.FILLERS, *statements.NEGATORS, *statements.VALUES))
)
_PARTICLES = frozenset("的了是在和与我你他她它们这那有就也都要不把被很个吗呢吧前后之须")
_PRICE = re.compile(r"[$£¥€₹]")
_ENOUGH, _NEAREST = 20, 12
_READ = 2000
"""The beginning of a long text says what it is about."""

Graph = list[dict[int, float]]
"""For each text, how like it the others are. Those that have nothing in common with it are left out."""


class Entry(NamedTuple):
    """Represents a fact, or a note that has none, with its heading apart."""

    record: Episode | Fact
    title: str
    body: str
    occasions: frozenset[object]
    """The times that it was said. What one file says at one time is said once."""
    span: frozenset[datetime] = frozenset()
    """The first and the last time at which it is known to have been said."""

    @property
    def ids(self) -> tuple[str, ...]:
        """Its own id, and those of the records that it stands for."""
        record = self.record
        return (record.id, *record.sources, *record.merged) if isinstance(record, Fact) else (record.id,)


def earliest(record: Episode | Fact) -> datetime:
    """Return the earliest time at which a record may have been written."""
    return datetime.min.replace(tzinfo=UTC) if UNDATED in record.data else record.at


def entries_of(facts: Iterable[Fact], notes: Iterable[Episode]) -> list[Entry]:
    """Return the entries in order of time."""
    facts, by_id = list(facts), {note.id: note for note in notes}
    cited = {id_ for fact in facts for id_ in fact.sources}

    def entry(record: Episode | Fact) -> Entry:
        ids = (*record.sources, *record.merged) if isinstance(record, Fact) else ()
        origins: list[Episode | Fact] = [by_id[id_] for id_ in ids if id_ in by_id]
        origins = origins or [record]
        title = str(origins[0].data.get("heading", ""))
        occasions: set[object] = {id_ for id_ in ids if id_ not in by_id}
        for each in origins if record.source or origins != [record] or not ids else ():
            repeats = each.repeats if isinstance(each, Episode) else 0
            occasions.add((each.source, each.at) if "heading" in each.data else each.id)
            occasions.update((each.id, number) for number in range(min(repeats, 50)))
        times = [at for each in (record, *origins) if UNDATED not in each.data for at in (each.at, stated_at(each))]
        span = frozenset((min(times), max(times)) if times else ())
        return Entry(record, title, record.text.removeprefix(f"{title}\n"), frozenset(occasions), span)

    records: list[Episode | Fact] = [*facts, *(note for note in by_id.values() if note.id not in cited)]
    return [entry(record) for record in sorted(records, key=lambda record: (earliest(record), record.id))]


class Meanings:
    """Compares texts by their embeddings, each of which is made once."""

    def __init__(self, memory: AgentRecords) -> None:
        self._memory, self._known = memory, dict[str, Sequence[float]]()

    def graph(self, texts: Sequence[str], background: Sequence[str] = ()) -> Graph | None:
        """Return each text's nearest, with how many standard deviations they stand out, or None without embeddings.

        Models differ in how alike they find unrelated texts, so the scale comes from these and the ``background``.
        """
        every = [*texts, *background]
        new = [text for text in dict.fromkeys(every) if text not in self._known]
        if len(every) < _ENOUGH or (made := embeddings.embed(self._memory, new)) is None:
            return None
        try:
            import numpy as np
        except ImportError:
            return None
        known = self._known | dict(zip(new, made, strict=True))
        self._known = {text: known[text] for text in every}
        vectors = np.array([known[text] for text in every])
        vectors -= vectors.mean(axis=0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        cosines = vectors @ vectors.T
        np.fill_diagonal(cosines, 0)
        scaled = cosines[: len(texts), : len(texts)] / (cosines.std() + 1e-9)
        graph: Graph = [{} for _ in texts]
        for index, row in enumerate(scaled):
            for other in map(int, np.argsort(-row)[:_NEAREST]):
                if row[other] > 1:
                    graph[index][other] = graph[other][index] = float(row[other])
        return graph


def is_telling(word: str) -> bool:
    """Return whether a word in lower case can say what a text is about."""
    is_word = len(word) > 2 if word.isascii() else len(word) > 1 and _PARTICLES.isdisjoint(word)
    return is_word and not word[0].isdigit() and stem(word) not in _EMPTY


def words_of(text: str) -> dict[str, str]:
    """Return a text's telling words by their stems."""
    return {stem(word): word for word in terms(text[:_READ]) if is_telling(word)}


def by_words(texts: Sequence[str]) -> Graph:
    """Return the cosines of the texts' words, in which a rare word weighs more."""
    held = [[*words_of(text), *_PRICE.findall(text)[:1]] for text in texts]
    counts = Counter(word for words in held for word in words)
    most = max(_FEW, min(len(texts) // 3, _MANY))
    weights = {word: math.log(1 + len(texts) / count) ** 0.75 for word, count in counts.items() if 1 < count <= most}
    holders: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
    graph: Graph = [defaultdict(float) for _ in texts]
    for index, words in enumerate(held):
        length, row = math.hypot(*(weights.get(word, 0) for word in words)), graph[index]
        for word in filter(weights.__contains__, words):
            weight = weights[word] / length
            for other, its_weight in holders[word]:
                row[other] += weight * its_weight
            holders[word].append((index, weight))
        for other, cosine in row.items():
            graph[other][index] = cosine
    return graph


_FEW, _MANY = 8, 60
"""A word in more than a third of the texts, within these limits, is the writer's habit and no subject."""
_PASSES = 10


def communities(graph: Graph, settled: Mapping[int, int], resolution: float) -> dict[int, int]:
    """Give each linked text a group's number, so that links lie within groups more than chance would have it.

    This is the Louvain method, whose groups get smaller as ``resolution`` rises from 1. The ``settled`` texts keep
    their numbers, which must be negative.
    """
    degrees = [sum(row.values()) for row in graph]
    whole, groups = sum(degrees), {index: index for index, degree in enumerate(degrees) if degree} | dict(settled)
    totals = defaultdict[int, float](float)
    for index, group in groups.items():
        totals[group] += degrees[index]

    def move(members: Collection[int]) -> bool:
        before, degree = groups[next(iter(members))], sum(degrees[index] for index in members)
        pull = defaultdict(float, {before: 0.0})
        for index in members:
            for other, weight in graph[index].items():
                if other not in members:
                    pull[groups[other]] += weight
        totals[before] -= degree
        best = max(pull, key=lambda group: pull[group] - resolution * degree * totals[group] / whole)
        totals[best] += degree
        groups.update(dict.fromkeys(members, best))
        return best != before

    free = [index for index in groups if index not in settled]
    for _ in range(_PASSES):
        moved = sum([move({index}) for index in free])
        together = defaultdict(set)
        for index in free:
            together[groups[index]].add(index)
        if not moved and not sum(move(members) for group, members in together.items() if group >= 0):
            break
    return groups
