"""The JSON in what a model said."""

import json
import re
from collections.abc import Iterator
from typing import Any

from acc_guard._failures.text import clean
from acc_guard._llm.model import NoAnswer
from acc_guard._schemas import first_problem

_MAX_TRIES = 500
_OPENING = re.compile(r'\{\s*"')
_THINKING_STARTS = re.compile(r"^[ \t]*<(?:think|thinking|thought|reasoning)>", re.IGNORECASE | re.MULTILINE)
_THINKING_ENDS = re.compile(r"</(?:think|thinking|thought|reasoning)>|\.\.\.done thinking\.", re.IGNORECASE)


def answer_in(reply: str, schema: str) -> dict[str, Any]:
    """The last object that fits the schema, wherever it stands in prose or fences. Raises NoAnswer."""
    if not (reply := clean(reply)).strip():
        raise NoAnswer("answered nothing")
    judged = [(found, first_problem(schema, found)) for found in _objects(_without_thinking(reply))]
    if not judged:
        raise NoAnswer("answered with no JSON object")
    fitting = [found for found, problem in judged if problem is None]
    if not fitting:
        raise NoAnswer(f"answered outside the schema: {judged[-1][1]}")
    # Also against one that does not fit: a clumsy no must not lose to a tidy yes.
    stance = {key: value for key, value in fitting[-1].items() if isinstance(value, bool)}
    if any(found.get(key, value) != value for found, _ in judged for key, value in stance.items()):
        raise NoAnswer("answered both yes and no")
    return fitting[-1]


def _without_thinking(reply: str) -> str:
    """Some templates open the thinking themselves, so its end is enough. Thinking that was cut off is no answer."""
    return _THINKING_STARTS.split(_THINKING_ENDS.split(reply)[-1], maxsplit=1)[0]


def _objects(text: str) -> Iterator[dict[str, Any]]:
    # Not strict, since models and terminals break lines inside strings.
    decoder, position = json.JSONDecoder(strict=False, object_pairs_hook=_unanimous), 0
    for _ in range(_MAX_TRIES):
        if not (opening := _OPENING.search(text, position)):
            return
        try:
            found, position = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position = opening.start() + 1
        else:
            yield found
    raise NoAnswer(f"answered with {_MAX_TRIES} JSON objects or more")


def _unanimous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if any(isinstance(value, bool) and found[key] is not value for key, value in pairs):
        raise NoAnswer("answered both yes and no")
    return found
