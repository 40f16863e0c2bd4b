"""The short literal phrases of a message that could be cues, and what disqualifies a phrase."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._transcripts.calibration import ordinary
from acc_guard._transcripts.corrections import holds_cue

MAX_LENGTH = 60
_MAX_WORDS = 4
_MAX_HAN = 6
_OPENING = 300
"""People object first and explain afterwards, and what is pasted comes last."""

_HAN = "\u3400-\u9fff"
_NOT_PROSE = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」|《[^》\n]*》|^[ \t]*>[^\n]*|"
    + re.escape(REDACTED),
    re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(rf"[{_HAN}]+|[^\s{_HAN},;!?()]+|[,;!?()\n]")
_WORD = re.compile(r"[A-Za-z]{1,20}(?:['-][A-Za-z]{1,12})?")
_IS_HAN = re.compile(f"[{_HAN}]+")

_POINTERS = frozenset({"the", "my", "our", "your", "his", "her", "their", "its"})
"""What follows one of these is a thing."""
_OPEN_ENDS = _POINTERS | {"a", "an", "and", "or", "but", "of", "to", "for", "in", "with", "as", "if", "i", "we"}
_FUNCTION_WORDS = """
    about all also am any are at be because been being by can can't cannot could did didn't do does doesn't don't from
    had has have he here how i'd i'll i'm i've into is isn't it it's just let's may me might more must no not now oh ok
    okay on one only out please really she should so some still than that that's them then there there's these they this
    those too up us very was wasn't we're well were what what's when where which who why will won't would yes you you'd
    you'll you're you've dont didnt doesnt isnt cant im thats youre
"""
_FUNCTION = _OPEN_ENDS | frozenset(_FUNCTION_WORDS.split())
_HAN_PARTICLES = "的地得了着吗呢吧啊呀嘛"
_HAN_FUNCTION = frozenset(
    _HAN_PARTICLES + "我你您他她它们这那哪个些是在有和与或就都也还很把被给对从到一下不没要会能可以么什请"
)


def normal(text: str) -> str:
    return printable(unicodedata.normalize("NFKC", text).replace("\u2019", "'")).lower()


def proposed(assistant_text: str, user_text: str) -> set[str]:
    """A word that the assistant used too is what they talk about, and says nothing of how this person objects."""
    said = normal(assistant_text)
    topics = set(_WORD.findall(said)) - _FUNCTION
    found: set[str] = set()
    for run in _runs(user_text):
        if _IS_HAN.fullmatch(run[0]):
            parts = ("".join(part) for part in _parts(list(run[0]), 2, _MAX_HAN))
            found |= {part for part in parts if part[0] not in _HAN_PARTICLES and not _echoes(part, said)}
        else:
            words = (part for part in _parts(run, 1, _MAX_WORDS) if part[-1] not in _OPEN_ENDS)
            found |= {" ".join(part) for part in words if not _is_topical(part, topics)}
    return {phrase for phrase in found if not _is_function_words(phrase)}


@lru_cache(maxsize=4096)
def fault_of(phrase: str) -> str | None:
    """Why it can be no cue, whatever the labels say."""
    if len(phrase) > MAX_LENGTH:
        return f"it is longer than {MAX_LENGTH} characters"
    if REDACTED.lower() in phrase or redact(phrase) != phrase:
        return "it holds a secret"
    for turn in ordinary.TURNS:
        if holds_cue(turn, phrase):
            sentences = re.findall(r"[^.!?。？]+.", turn)
            example = next((each for each in sentences if holds_cue(each, phrase)), turn)
            return f'it fires on an ordinary message: "{example.strip()}"'
    return "it has nothing but function words" if _is_function_words(phrase) else None


def _runs(text: str) -> Iterator[list[str]]:
    """Plain words that follow each other. Punctuation, code, quotations, numbers and names each end a run."""
    prose = _NOT_PROSE.sub(";", text.replace("\u2019", "'"))
    prose = unicodedata.normalize("NFKC", prose).replace("。", "!").replace("、", ",")
    run: list[str] = []
    opens_sentence, previous = True, ""
    for match in _TOKEN.finditer(prose):
        if match.start() > _OPENING:
            break
        token = match[0]
        word = token.rstrip(".:")
        is_plain = _is_plain(word, opens_sentence) and previous not in _POINTERS
        if is_plain:
            run.append(word.lower())
        if run and (not is_plain or word != token):
            yield run
            run = []
        if _IS_HAN.fullmatch(token):
            yield [token]
        opens_sentence, previous = token[-1] in ".!?\n", token.lower()
    if run:
        yield run


def _is_plain(word: str, opens_sentence: bool) -> bool:
    if not _WORD.fullmatch(word):
        return False
    return word.islower() or word.lower() in _FUNCTION or (opens_sentence and (word[1:].islower() or word.isupper()))


def _parts(items: list[str], shortest: int, longest: int) -> Iterator[list[str]]:
    for size in range(shortest, longest + 1):
        yield from (items[start : start + size] for start in range(min(len(items) - size + 1, _OPENING)))


def _is_topical(words: list[str], topics: set[str]) -> bool:
    return all(word in topics for word in words if word not in _FUNCTION)


def _echoes(part: str, said: str) -> bool:
    pairs = (part[start : start + 2] for start in range(len(part) - 1))
    return any(pair in said and _HAN_FUNCTION.isdisjoint(pair) for pair in pairs)


def _is_function_words(phrase: str) -> bool:
    units = re.findall(rf"[{_HAN}]|[^\W\d_{_HAN}]+(?:'\w+)?", phrase)
    return all(unit in _FUNCTION or unit in _HAN_FUNCTION for unit in units)
