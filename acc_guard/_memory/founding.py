"""Makes rooms of the topics that the notes show, and adds later notes to them. A note that has such a room stays."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from acc_guard._failures.redact import redact
from acc_guard._memory import topics
from acc_guard._memory.agent_records import AgentRecords, Item, Questions
from acc_guard._words import terms

_ENOUGH = 30
"""Fewer notes than this show no topics."""
_SMALLEST, _MOST_ROOMS = 3, 30
_BATCH, _SAMPLE = 400, 25
"""So many notes are filed at a time, beside so many of each room's latest. That keeps the work linear."""
_ROUNDS = 3
_BY_MEANING = 0.3
"""This is what one standard deviation of nearness in meaning adds to a cosine of words."""
_WITH_MEANING = 1.25
"""Embeddings link more notes than words do, and would join topics at the usual resolution."""
_NOUN = re.compile(r"(?i)\A.{1,40}(?=\n)|\*\*[^*]{1,40}\*\*|\b(?:the|an?|our) \w+")
"""A word in a heading or after an article makes a better name than others."""
_QUESTION = (
    "These notes from an agent's memory are on one topic. Name it in one or two words, in their language. "
    'Reply with one JSON object whose key "room_name" holds them.'
)


_WHEN = re.compile(r"\A.*\d{4}-\d\d-\d\d.*\n|\b\d\d?:\d\d\b")


def _subject(item: Item) -> str:
    """Return an item's text and tags without its dated heading and its times, which all notes of a day share."""
    return "\n".join((_WHEN.sub("", item.text[:2000]), *item.tags))


class Founder:
    def __init__(self, memory: AgentRecords, members: dict[str, list[Item]], *, reserved: set[str]) -> None:
        """``members`` holds the items of the rooms that there are, oldest first. No room gets a ``reserved`` name."""
        self._members, self._reserved = dict(members), reserved
        self._meanings, self._questions = topics.Meanings(memory), Questions(memory, "filing", may_wait=True)

    def file(self, waiting: list[Item]) -> dict[str, str]:
        """Return the rooms of those items that have a topic, by their ids."""
        found: dict[str, str] = {}
        # What is left over may fit a room that has just been made, and must not wait for the next run to do so.
        for _ in range(_ROUNDS if self._members or len(waiting) >= _ENOUGH else 0):
            for start in range(0, len(waiting), _BATCH):
                found |= self._file(waiting[start : start + _BATCH])
            if (left := [item for item in waiting if item.id not in found]) == waiting:
                break
            waiting = left
        return found

    def _file(self, batch: Sequence[Item]) -> dict[str, str]:
        names = list(self._members)
        sample = [(item, -1 - number) for number, name in enumerate(names) for item in self._members[name][-_SAMPLE:]]
        texts = [_subject(item) for item in (*batch, *(item for item, _ in sample))]
        graph = topics.by_words(texts)
        meant = self._meanings.graph(texts)
        for row, near in zip(graph, meant or (), strict=False):
            for other, deviations in near.items():
                row[other] = row.get(other, 0) + _BY_MEANING * deviations
        groups = defaultdict(list)
        settled = {index: number for index, (_, number) in enumerate(sample, len(batch))}
        for index, number in topics.communities(graph, settled, _WITH_MEANING if meant else 1.0).items():
            if index < len(batch):
                groups[number].append(batch[index])
        everywhere, found = Counter(word for text in texts for word in topics.words_of(text)), dict[str, str]()
        for number, items in sorted(groups.items(), key=lambda group: -len(group[1])):
            if number < 0:
                name = names[-1 - number]
            elif (
                len(items) < _SMALLEST
                or len(self._members) >= _MOST_ROOMS
                or not (name := self._name(items, everywhere))
            ):
                continue
            self._members.setdefault(name, []).extend(items)
            found |= {item.id: name for item in items}
        return found

    def _name(self, items: Sequence[Item], everywhere: Counter[str]) -> str:
        """Return a model's name for the items, or else the word that is commonest here and rare elsewhere."""
        answer = self._questions.ask(_QUESTION, {"Notes": "\n\n".join(item.text[:200] for item in items[-_SAMPLE:])})
        held = [topics.words_of(_subject(item)) for item in items]
        counts, spelt = Counter(word for words in held for word in words), dict[str, str]()
        for words in held:
            spelt |= words
        nouns = Counter(word for item in items for word in topics.words_of(" ".join(_NOUN.findall(item.text))))
        common = (word for word in counts if counts[word] > 1)
        best = sorted(common, key=lambda word: -(counts[word] + nouns[word]) * counts[word] / everywhere[word])
        names = ("-".join(terms(redact(answer.get("room_name", "")))[:2]), *(spelt[word] for word in best))
        return next((name for name in names if name and name not in self._reserved and name not in self._members), "")
