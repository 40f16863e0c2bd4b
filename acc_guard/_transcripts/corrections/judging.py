"""Adding up the evidence on one exchange."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from acc_guard._errors import ConfigError
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.text import shortened
from acc_guard._records.failure import Failure
from acc_guard._records.pattern import named_failure
from acc_guard._transcripts.corrections import cues as built_in
from acc_guard._transcripts.corrections import discounts, pair, pushback, words
from acc_guard._transcripts.corrections.cues import FAINT, LIKELY, SURE, Sign
from acc_guard._transcripts.corrections.names import NAMES

_UNNAMED = "misunderstood_intent"
"""A bare "no" says only that this is not what the user wanted."""
_MESSAGE_CHARS = 300
# Chinese has no spaces, so each of its characters is a word, and so is an emoji.
_TOKEN = re.compile(r"[^\W\u2e80-\u9fff]+|[^\x00-\x7f]")


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Literal["correction", "doubtful", "none"]
    name: str = ""
    """One of ``NAMES``: a guess when doubtful, and empty for none."""
    score: float = 0.0
    """From 0 towards 1, and 0.5 or more for a correction. It ranks turns, and is no probability."""


def detect_correction(assistant_text: str, user_text: str) -> Failure | None:
    """The mistake that the user's reply points out, or None if it points out none or is doubtful.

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
    said = words.own(user_text, echo_of=assistant_text)
    claims = built_in.asserted(said)
    signs = built_in.signs(claims, about_work=pushback.answers_work(assistant_text))
    both = pair.Pair(assistant_text, user_text, said, claims)
    signs += pair.signs(both, signs)
    if signs:
        signs += list(discounts.signs(both, signs))
    points = _points(signs)
    if cues and _holds_learned(said, cues):
        points = max(points, SURE)
    score = points / (points + SURE)
    if points < LIKELY:
        return Judgement("none", score=score)
    return Judgement("correction" if points >= SURE else "doubtful", _name(signs), score)


def holds_cue(text: str, phrase: str) -> bool:
    """Whether the phrase is among the user's own words: literally and as whole words, in any case or punctuation."""
    return _holds(_tokens(words.own(text)), phrase)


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
    claims = built_in.without_harmless(said).split("\n")
    tokens = _tokens(" ".join("¤" if pushback.is_praise(sentence) else sentence for sentence in claims))
    return any(_holds(tokens, cue) for cue in cues)


def _holds(tokens: str, phrase: str) -> bool:
    wanted = _tokens_of_cue(phrase)
    return not wanted.isspace() and wanted in tokens


@lru_cache(maxsize=1024)
def _tokens_of_cue(phrase: str) -> str:
    return _tokens(words.spelled(phrase))


def _tokens(text: str) -> str:
    return f" {' '.join(_TOKEN.findall(text))} "
