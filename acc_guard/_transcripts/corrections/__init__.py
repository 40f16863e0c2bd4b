"""Tells, with no model, whether a user's message corrects the assistant."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from types import MappingProxyType
from typing import Literal

from acc_guard._failures.redact import printable, redact
from acc_guard._failures.untrusted import shortened
from acc_guard._records.errors import ConfigError
from acc_guard._records.failure import Failure
from acc_guard._records.pattern import named_failure
from acc_guard._transcripts.corrections import phrases
from acc_guard._transcripts.corrections.cues import (
    FAINT,
    LIKELY,
    SURE,
    Sign,
    asserted,
    cue_signs,
    own_words,
    spelled,
    without_harmless,
)
from acc_guard._transcripts.corrections.pair import Pair, signs_against, signs_for

# The kinds of mistake. Stored patterns are keyed by these names, so one may be added but none changed.

# Of two names with equal evidence the earlier is chosen, so the more specific come first.
NAMES: Mapping[str, str] = MappingProxyType(
    {
        "missed_context": "It ignored or forgot something that it had been told or could have seen.",
        "tone_mismatch": "Its tone, length or wording did not suit the user.",
        "misunderstood_intent": "It did or answered something other than what the user meant.",
        "unwanted_action": "It did something that the user did not ask for or want.",
        "incomplete_work": "It left out part of the work.",
        "broken_result": "What it made or fixed does not work.",
        "factual_error": "It stated or used something that is wrong.",
        "wrong_approach": "It chose a method, tool or design that the user rejects.",
        "unclear_answer": "Its answer confused the user.",
        "user_frustration": "The user is annoyed with it and does not say why.",
    }
)


# Adding up the evidence on one exchange.

_UNNAMED = "misunderstood_intent"
"""A bare "no" says only that this is not what the user wanted."""
_MESSAGE_CHARS = 300
# Chinese has no spaces, so each of its characters is a word, and so is an emoji.
_TOKEN = re.compile(r"[^\W\u2e80-\u9fff]+|[^\x00-\x7f]")


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Literal["correction", "doubtful", "none"]
    name: str = ""
    """This is one of ``NAMES``. It is a guess when the verdict is doubtful, and empty when there is none."""
    score: float = 0.0
    """This runs from 0 towards 1, and is 0.5 or more for a correction. It ranks turns, and is no probability."""


def detect_correction(assistant_text: str, user_text: str) -> Failure | None:
    """Return the mistake that the user's reply points out, or None if it points out none or is doubtful.

    It reads English and Chinese, and needs no model and no store. The failure's ``signature`` names the kind of
    mistake, such as ``factual_error``, and its ``message`` is the user's words, redacted and short.

    Raises:
        ConfigError: An argument is not text.
    """
    for argument, text in (("assistant_text", assistant_text), ("user_text", user_text)):
        if not isinstance(text, str):
            raise ConfigError(f"{argument} must be text, not {type(text).__name__}")
    judgement = judge(assistant_text, user_text)
    if judgement.verdict != "correction":
        return None
    message = shortened(printable(redact(user_text)), _MESSAGE_CHARS)
    return replace(named_failure(judgement.name), message=message)


def judge(assistant_text: str, user_text: str, cues: Collection[str] = ()) -> Judgement:
    """Weigh the user's reply. A learned cue decides it, unless it stands in praise, a condition or a quotation."""
    said = own_words(user_text, echo_of=assistant_text)
    claims = asserted(said)
    signs = cue_signs(claims, about_work=phrases.answers_work(assistant_text))
    pair = Pair(assistant_text, user_text, said, claims)
    signs += signs_for(pair, signs)
    if signs:
        signs += list(signs_against(pair, signs))
    points = _points(signs)
    if cues and _holds_learned(said, cues):
        points = max(points, SURE)
    score = points / (points + SURE)
    if points < LIKELY:
        return Judgement("none", score=score)
    return Judgement("correction" if points >= SURE else "doubtful", _name(signs), score)


def holds_cue(text: str, phrase: str) -> bool:
    """Return whether the user's own words hold the phrase, as whole words, in any case or punctuation."""
    return _holds(_tokens(own_words(text)), phrase)


def _points(signs: list[Sign]) -> int:
    # Any long message holds a few faint signs, and no friendly opening outweighs a sure one.
    most = LIKELY if any(sign.points > FAINT for sign in signs) else FAINT
    faint = min(sum(sign.points == FAINT for sign in signs), most)
    marks = min(sum(sign.points for sign in signs if sign.mark and sign.points > FAINT), SURE + FAINT)
    total = faint + marks + sum(sign.points for sign in signs if not sign.mark and sign.points != FAINT)
    return max(total, SURE if any(sign.points == SURE for sign in signs) else 0)


def _name(signs: list[Sign]) -> str:
    weights = Counter[str]()
    for sign in signs:
        if sign.name and sign.points > FAINT:
            weights[sign.name] = max(weights[sign.name], FAINT if sign.mark else sign.points)
    return max(NAMES, key=weights.__getitem__) if weights else _UNNAMED


def _holds_learned(said: str, cues: Collection[str]) -> bool:
    claims = without_harmless(said).split("\n")
    tokens = _tokens(" ".join("¤" if phrases.is_praise(sentence) else sentence for sentence in claims))
    return any(_holds(tokens, cue) for cue in cues)


def _holds(tokens: str, phrase: str) -> bool:
    wanted = _tokens_of_cue(phrase)
    return not wanted.isspace() and wanted in tokens


@lru_cache(maxsize=1024)
def _tokens_of_cue(phrase: str) -> str:
    return _tokens(spelled(phrase))


def _tokens(text: str) -> str:
    return f" {' '.join(_TOKEN.findall(text))} "
