"""What an item is worth: S, A, B or C."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from acc_guard._config.settings import Settings
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._records.episode import Episode

GRADES = ("S", "A", "B", "C")

# Anima's keywords and points. Each counts once, and an English one only as a whole word.
_STRONG = ("decisions?", "architectures?", "design(?:s|ed|ing)?", "lessons?", "principles?")
_WEAK = (
    "fix(?:e[sd]|ing)?",
    "implement(?:s|ed|ing|ations?)?",
    "learn(?:s|ed|t|ings?)?",
    "optimi[sz](?:e[sd]?|ing|ations?)",
)
_POINTS = (
    *((rf"\b{word}\b", 3) for word in _STRONG),
    *((rf"\b{word}\b", 1) for word in _WEAK),
    *((word, 3) for word in ("决策|決策", "架构|架構", "设计|設計", "教训|教訓", "原则|原則")),
    *((word, 1) for word in ("修复|修復", "实现|實現", "学习|學習", "优化|優化")),
)
# ASCII, so that a word ends where a Chinese character begins.
_KEYWORDS = [(re.compile(word, re.ASCII), points) for word, points in _POINTS]
_LONG, _VERY_LONG = 100, 200

_GRADED_BY = "graded_by"
_QUESTION = (
    "The note is from an agent's memory. How much is it worth keeping? S: a decision, principle or lesson that will "
    "shape much later work. A: knowledge or a preference that will be needed again. B: a useful detail. "
    'C: chatter, or of passing interest. Reply with one JSON object, whose key "note_grade" holds that one letter.'
)


def grade_text(text: str, settings: Settings) -> str:
    lower, limits = text.lower(), settings.memory
    score = sum(points for word, points in _KEYWORDS if word.search(lower))
    score += (len(text) > _LONG) + (len(text) > _VERY_LONG)
    floors = zip(GRADES, (limits.grade_s, limits.grade_a, limits.grade_b), strict=False)
    return next((grade for grade, floor in floors if score >= floor), "C")


def grade_of(item: Item, settings: Settings) -> str:
    return item.record.grade if item.record.grade in GRADES else grade_text(item.text, settings)


def regrade(bank: Bank, only: Iterable[str] | None = None) -> int:
    """Have a model grade the newest notes that only the rules have graded. Returns how many it did."""
    if not (models := bank.models.of("grading")):
        return 0
    items = (item.record for id_ in only or () if (item := bank.item(id_)))
    episodes = bank.episodes() if only is None else (each for each in items if isinstance(each, Episode))
    graded = 0
    newest = deque(filter(_awaits_model, episodes), maxlen=bank.settings.memory.model_calls)
    for note in list(reversed(newest))[: bank.grant("grading", len(newest))]:
        if reply := models.ask(_QUESTION, "grade-reply", {"Note": note.text}):
            graded += _set_grade(bank, note, reply["note_grade"].upper())
    return graded


def _awaits_model(episode: Episode) -> bool:
    """A grade that came with an import stands."""
    is_by_rules = bool(episode.data.get("added")) or not episode.grade
    return episode.kind == "note" and is_by_rules and _GRADED_BY not in episode.data


def _set_grade(bank: Bank, note: Episode, grade: str) -> bool:
    if grade != note.grade and (trace := bank.trace(note.id)) and trace.distilled:
        # Distilling may have passed it over for its old grade.
        bank.change_trace(note.id, lambda old: replace(old, distilled=False))
    stored = bank.repository.episodes.amend(
        note.id, lambda old: old and replace(old, grade=grade, data={**old.data, _GRADED_BY: "model"})
    )
    return stored is not None
