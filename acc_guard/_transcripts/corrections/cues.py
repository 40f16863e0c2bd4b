"""Finds the built-in cues in a user's own words.

The tables use the notation of ``_failures.phrases``, but a phrase also ends at the end of a word. They are matched
against what :func:`own` returns, so ``^`` is the start of a sentence, after any "hmm" or "sorry".
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from acc_guard._failures.phrases import candidates, compiled
from acc_guard._failures.untrusted import clean
from acc_guard._transcripts.corrections import phrases

# A message reduced to what its author says, in one spelling: lower case, no contractions, a sentence on each line.
# ``§`` stands for code, a quotation or an address.

_READ = 20_000
"""Of a longer message only the two ends are read: a complaint comes before or after what is pasted."""
_KEPT = 1200

_PUNCTUATION = str.maketrans(dict(zip("‘’ʼ´“”„「」『』。、–—", '\'\'\'\'""""""".,--', strict=True)))
_TRADITIONAL = str.maketrans(
    "對錯說還這麼沒讓過講誤會別問題遺記經訴樣剛纔為嗎麽們個應該東給現報敗運復決聽遠長囉嗦簡語氣禮貌亂刪銷來寫編煩見從開啟動謝確實請幫係準點無與關著許幾將檔變壞兒級話紀覺嚴爛辦試裡謂誰贅議測",
    "对错说还这么没让过讲误会别问题遗记经诉样刚才为吗么们个应该东给现报败运复决听远长啰嗦简语气礼貌乱删销来写编烦见从开启动谢确实请帮系准点无与关着许几将档变坏儿级话纪觉严烂办试里谓谁赘议测",
)
_FENCED = re.compile(r"(```|~~~).*?(?:\1|\Z)", re.DOTALL)
_PASTED_LINE = re.compile(
    r"""(?:\ \ |\t)\s*(?![-*]\ |\d+[.)]\ )\S
    | \s*(?: [>$#{}|│⎿❯✗✘●] | // | /\* | @@ | \+(?!1\b) | --- | \[?\d{4}[-/]\d\d[-/]\d\d | \[?\d\d:\d\d:\d\d
        | \[(?i:error|warn\w*|info|debug)\] | (?:ERROR|WARN(?:ING)?|INFO|DEBUG|FATAL|FAIL(?:ED)?|E\ \ |npm\ ERR)\b
        | (?i:[\w.]{0,60}(?:error|exception)|warning|fatal|panic|bash|zsh|sh)(?:\[\w+\])?: | Traceback\ \(
        | [\w./\\-]{1,200}\.\w{1,5}:\d+: | File\ " | at\ \S{1,200}\ ?\( | (?i:user|assistant|customer|subject):
        | (?:def|func|function|class)\ \w+[(:] | (?:raise|throw\ new)\ \w+\( | [\w.]{1,60}\ :?=\ )""",
    re.VERBOSE,
)
_QUOTED = re.compile(
    r"""`[^`\n]{1,400}`|"[^"]{1,600}"|(?<![a-z0-9])'(?:[^'\n]|(?<=[a-z])'(?=[a-z])){1,200}'(?![a-z0-9])"""
    r"|https?://[!-~]+"
)
_STRESS = re.compile(r"\*+|(?<![a-z0-9])_+|(?<![_\W])_+(?![a-z0-9_])|'")
_STRETCHED = re.compile(r"([a-z])\1{2,}")
_WORD = re.compile(r"(?<![\w/-])[a-z]+(?![\w/])", re.ASCII)
_SENTENCE_END = re.compile(r"(?<![.!?;])([.!?;]+)(?:(?![!-~])|(?<=[!?;])|(?<![ -~].))")
_GAP_BEFORE_MARK = re.compile(r" (?=[,.!?:;])")

_AUXILIARIES = "do does did is are was were has have had should would could"
_SPELLINGS = {
    **{f"{verb}nt": f"{verb} not" for verb in _AUXILIARIES.split()},
    **{
        short: full
        for full, shorts in {
            "can not": "cant cannot",
            "will not": "wont",
            "is not": "aint isn",
            "does not": "doesn dosent doesent dosnt deosnt",
            "did not": "didn didint dint",
            "i am": "im",
            "i have": "ive",
            "you": "u",
            "your": "ur",
            "you are": "youre",
            "you have": "youve",
            "we have": "weve",
            "they are": "theyre",
            "it is": "its",
            "that is": "thats",
            "there is": "theres",
            "what is": "whats",
            "let us": "lets",
            "are": "r",
            "no": "noo",
            "what": "wat wut waht wht whta",
            "that": "taht",
            "the": "teh",
            "wrong": "worng wrogn wrng wong wron",
            "incorrect": "incorect inccorect",
            "still": "stil sitll",
            "meant": "ment meen",
            "actually": "actualy acutally actaully atually",
            "forgot": "forgt frogot fogot",
            "sense": "sence sens",
            "working": "workin wokring",
            "please": "pls plz",
            "thanks": "thx ty",
        }.items()
        for short in shorts.split()
    },
}


def spelled(text: str) -> str:
    """Return the text in the one spelling, quotations included. Of a long text, only the two ends are kept."""
    return _sentences(_folded(_readable(_ends(text, _KEPT))))


def own_words(text: str, *, echo_of: str = "") -> str:
    """Return only the author's words, with no code, logs, quotations, or lines copied from ``echo_of``."""
    source = " ".join(_readable(echo_of).replace("*", "").replace("`", "").split())
    lines = [line for line in _FENCED.sub("\n", _readable(text)).strip().split("\n") if not is_pasted(line, source)]
    said = _QUOTED.sub("§", _folded("\n".join(lines)))
    return _sentences(_ends(said, _KEPT))


def is_pasted(line: str, source: str) -> bool:
    bare = " ".join(line.replace("*", "").replace("`", "").split()).lstrip("-0123456789. ")
    return not bare or bool(_PASTED_LINE.match(line)) or (len(bare) >= 40 and bare in source)


def _readable(text: str) -> str:
    # Compatibility forms can be many times longer, hence the second cut.
    text = clean(_ends(text, _READ))
    if text.isascii():
        return text
    return _ends(unicodedata.normalize("NFKC", text.translate(_PUNCTUATION)), _READ).translate(_TRADITIONAL)


def _ends(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    # The mark keeps a cut from passing for the start or the end of a sentence.
    return f"{text[: limit * 2 // 3]}§\n§{text[-limit // 3 :]}"


def _folded(text: str) -> str:
    return text.casefold().replace("n`t", "n't").replace("i'd ", "i would ").replace("i'll ", "i will ")


def _sentences(text: str) -> str:
    text = _WORD.sub(_respelled, _STRESS.sub("", text))
    text = _GAP_BEFORE_MARK.sub("", "\n".join(" ".join(line.split()) for line in text.split("\n")))
    lines = _SENTENCE_END.sub(_end_of_sentence, text).split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))


def _respelled(match: re.Match[str]) -> str:
    word = _STRETCHED.sub(lambda run: run[1] * (2 if run[1] in "lm" else 1), match[0])
    return _SPELLINGS.get(word, word)


def _end_of_sentence(match: re.Match[str]) -> str:
    """End the line. Of the closing marks, only a question mark says something and is kept."""
    return "?\n" if "?" in match[1] else "\n"


SURE, STRONG, LIKELY, FAINT = 4, 3, 2, 1

_OPENING = 30

_FILLER = re.compile(
    r"^(?:(?:h+m+|u+m+|uh(?! oh)|erm?|oh|ah|ok|okay|well|so|and|sorry|hey|dude|bro|lol|yeah|\d\d?\)?|-)(?:[ ,:\n]+|$)"
    r"|[嗯呃哎唉额啊哦]+,?)+",
    re.MULTILINE,
)
_WAIT = re.compile(
    r"^(?:(?:wait|but|no(?! (?:need|change|difference|luck|effect|more|one|idea))|nope|actually|hmm)[ ,-]+)+",
    re.MULTILINE,
)


class Sign(NamedTuple):
    """Represents one piece of evidence. Without a name it says that something is wrong, and not what."""

    points: int
    name: str = ""
    mark: bool = False
    """Whether it is a turn of grammar, and not a set phrase."""
    opening: bool = False
    """Whether it stands in the first words of the reply, where people put their objection."""


_Tables = list[tuple[Sign, str]]


def _strongest_first(*languages: dict[str, dict[int, str]], mark: bool = False) -> _Tables:
    tables = [
        (Sign(points, name, mark), table)
        for language in languages
        for name, by_points in language.items()
        for points, table in by_points.items()
    ]
    return sorted(tables, key=lambda entry: -entry[0].points)


_ENGLISH = _strongest_first(phrases.CUES)
_BOTH = _strongest_first(phrases.CUES, phrases.CHINESE_CUES)
_MARKS = _strongest_first(phrases.MARKS, mark=True)


def asserted(said: str) -> str:
    """Return what the user claims, without the fillers that open a sentence."""
    return _FILLER.sub("", without_harmless(said)).strip()


def without_harmless(said: str) -> str:
    """Return the text with ``¤`` in place of thanks, conditions, reported speech and the user's own mistakes."""
    for table in (phrases.HARMLESS_ENGLISH, phrases.HARMLESS_CHINESE):
        for pattern in _candidates(table, said):
            said = pattern.sub("¤", said)
    return said


def cue_signs(claims: str, *, about_work: bool) -> list[Sign]:
    """Return the cues in the text. The strongest are looked for first, and words that serve one serve no other."""
    text = _WAIT.sub("", claims)
    tables = _ENGLISH if text.isascii() else _BOTH
    if not about_work:
        return list(_search(tables, text, []))
    # A faint cue must not take the words of a mark.
    tables = sorted(tables + _MARKS, key=lambda entry: entry[0].points == FAINT)
    return list(_search(tables, text, phrases.neutral_spans(text)))


def _search(tables: _Tables, text: str, neutral: list[tuple[int, int]]) -> Iterator[Sign]:
    taken: list[tuple[int, int]] = []
    for sign, table in tables:
        for pattern in _candidates(table, text):
            for match in pattern.finditer(text):
                closed = taken + neutral if sign.mark else taken
                if not any(match.start() < end and start < match.end() for start, end in closed):
                    taken.append(match.span())
                    yield sign._replace(opening=match.start() < _OPENING)
                    break


def _candidates(table: str, text: str) -> Iterator[re.Pattern[str]]:
    return (compiled(phrase + "(?:(?<![a-z])|(?![a-z]))") for phrase in candidates(table, text))
