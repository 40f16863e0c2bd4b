"""Chooses and stores cues, which are the short phrases by which one store's users correct an agent.

Phrases are proposed from the corrections that the rules miss, and each is tried against the labelled turns and against
ordinary messages before it becomes active.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._failures import escape
from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._memory import tables
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.errors import InputError
from acc_guard._records.turn import ACTIVE, CANDIDATE, CORRECTION, DROPPED, JUDGES, NO_CORRECTION, REFUSED, Cue, Turn
from acc_guard._transcripts.corrections import holds_cue, judge

# Praise, thanks, requests and answers. A store's labels are few, so a cue must keep clear of these as well.

_ORDINARY = """
This is a great result, exactly what I had in mind.
This is a good start. That is a really nice touch.
That's perfect. That's it. That's the one. That's much better.
That's right, you got it. You were right about the cache.
Good job! Well done. Nice work, you nailed it.
It works now. It looks good to me. All the tests pass.
Not bad at all. I can't complain. I could not be happier.
Wow, I didn't expect it to be that fast. Seriously impressive.
I didn't know that, how interesting. I never thought of it.
You did it again, brilliant. You always find a way.
No errors any more, and the problem is gone. The bug is fixed.
It still works after the upgrade, and nothing is missing or broken.
Actually that is even better than what I asked for.
That makes sense, I understand now. I see what you mean.
Cool, awesome, excellent, amazing. I love it. I like this version.
Oh wow. Ah, I see. Haha, that's funny. Hmm, interesting.
太好了，这正是我想要的。
不错，做得很好，就是这样。
没错，你说得对，完全正确。
现在可以了，没有问题，测试都通过了。
真的很厉害，没想到这么快。
原来如此，我明白了，我知道了。
这个看起来很好，我觉得非常棒。
Thanks again! Thank you so much for your help.
Thanks, that is all I need for today. Bye, have a good day.
No problem. No worries. No rush, take your time.
Sorry for the late reply, I was away. My mistake, I sent the old link.
Hi there, hello, good morning. How are you?
Got it, thanks. I appreciate it. You too.
谢谢，再次感谢你的帮助，辛苦了。
没关系，不着急，慢慢来。
你好，早上好。今天就到这里，再见。
不好意思，我刚才不在。
Fix the login bug, please. Then run the tests again.
Can you add a test for this? Could you also update the docs?
Please commit and push the changes, and open a pull request.
Now do the same for the other files. Do it for all of them.
Let's move on to the next step. Let me know when it is done.
I want a short summary. I want to see the numbers. I want you to check the logs.
I need a table for two at seven. I need to leave on Friday.
I would like to book a room. I'd like a cheap one, if there is one.
I am looking for a place to eat. I'm looking for something to read.
Write a function that returns an error if the input is wrong or missing.
Make sure that it does not fail on an empty list, and don't forget the header.
Remove the old one and use the new one instead. Change the title too.
We should also handle retries. It should be configurable. We need to ship it today.
I think we can merge it. I think you should go first. Maybe we could try that later.
What is the difference? What does this do? What about the others? What's next?
How does it work? How do I install it? Why is the sky blue? Where is the file?
Do you know a good one? Did you see the news? Have you heard of it? Are you able to help?
Is there a faster way? Is it possible to sort them? Is that all? Is this ready?
Tell me more about it. Show me the result. Give me an example. Explain it to me.
Take a look at this and find out what causes the issue. Review the code.
Stop the server, wait a minute, and start it once more. Try it with the new settings.
One more thing: by the way, I have a question. Also, just keep it simple.
请帮我修复登录的问题，然后再运行一次测试。
能不能加一个测试？可以顺便更新一下文档吗？
我想订一张明天的票，我要两个房间，我需要一份总结。
如果输入有错误或者不存在，就返回空值。
接下来把其他文件也改一下，不要忘记提交代码。
这是什么意思？为什么天是蓝的？怎么安装？应该怎么做？
你能告诉我还有哪些选择吗？给我看看结果。
我们重新开始一个新的任务，先检查一下日志。
No, thanks. No, thank you. No, that's all. Nope, nothing else.
No, I don't need anything else. No need. Not yet. Not now. Not really.
I don't mind. I don't care, either is fine. It doesn't matter. I don't have a preference.
I don't know, you decide. I'm not sure yet. I do not have one. I haven't decided.
Yes, please go ahead. Yeah, sure. Yep. OK, do that. Okay, continue. Alright, proceed.
The first one. The second option sounds good. Both, please. Only the last one.
Well, that would be fine, but tomorrow is better. That will do.
I have never been there. I was there last year. I did that already.
You can skip that step. You don't have to ask. You are welcome to change it.
Here is the output. Here's the file you asked for. As you said, it is in the folder.
不用了，谢谢。不需要，没有别的了。
好的，可以，请继续。是的，对，就这样吧。
我不知道，都可以，你决定吧。还没有，我不确定。
第一个吧，还是第二个比较好。
"""


# The short literal phrases of a message that could be cues, and what disqualifies a phrase.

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

_DETERMINERS = frozenset({"the", "my", "our", "your", "his", "her", "their", "its"})
"""The word that follows one of these names a thing."""
_OPEN_ENDS = _DETERMINERS | {"a", "an", "and", "or", "but", "of", "to", "for", "in", "with", "as", "if", "i", "we"}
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


def normalized(text: str) -> str:
    return printable(unicodedata.normalize("NFKC", text).replace("\u2019", "'")).lower()


def proposed(assistant_text: str, user_text: str) -> set[str]:
    """Return the phrases that could be cues. Words that the assistant used too are the topic, and are left out."""
    said = normalized(assistant_text)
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
    """Return why the phrase can be no cue, whatever the labels say, or None."""
    if len(phrase) > MAX_LENGTH:
        return f"it is longer than {MAX_LENGTH} characters"
    if REDACTED.lower() in phrase or redact(phrase) != phrase:
        return "it holds a secret"
    for turn in _ORDINARY.splitlines():
        if holds_cue(turn, phrase):
            sentences = re.findall(r"[^.!?。？]+.", turn)
            example = next((each for each in sentences if holds_cue(each, phrase)), turn)
            return f'it fires on an ordinary message: "{example.strip()}"'
    return "it has nothing but function words" if _is_function_words(phrase) else None


def _runs(text: str) -> Iterator[list[str]]:
    """Yield runs of plain words. Punctuation, code, quotations, numbers and names each end a run."""
    prose = _NOT_PROSE.sub(";", text.replace("\u2019", "'"))
    prose = unicodedata.normalize("NFKC", prose).replace("。", "!").replace("、", ",")
    run: list[str] = []
    opens_sentence, previous = True, ""
    for match in _TOKEN.finditer(prose):
        if match.start() > _OPENING:
            break
        token = match[0]
        word = token.rstrip(".:")
        is_plain = _is_plain(word, opens_sentence) and previous not in _DETERMINERS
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


# The turns that a model or a person has judged, and what a phrase would change among them.

MAX_LABELS = 2000
_SHORT = 40
"""A message up to this length may well be typed twice. A longer one that repeats was pasted."""


class Labels:
    """Holds the labelled turns. Each is known by its place in ``turns``, where the oldest comes first."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        distinct = {_wording(turn): turn for turn in sorted(filter(is_labelled, turns), key=_age, reverse=True)}
        self.turns = list(distinct.values())[:MAX_LABELS][::-1]
        self.all = frozenset(range(len(self.turns)))
        self.corrections = frozenset(n for n in self.all if self.turns[n].status == CORRECTION)
        self.found = frozenset(n for n in self.all if self._is_found(n))
        """The turns that the rules take for corrections with no cue."""
        self.proposers: defaultdict[str, list[int]] = defaultdict(list)
        """For each phrase, the missed corrections that suggest it."""
        for n in sorted(self.corrections - self.found):
            for phrase in proposed(self.turns[n].assistant_text, self.turns[n].user_text):
                self.proposers[phrase].append(n)
        self._texts = [normalized(turn.user_text) for turn in self.turns]
        self._letters = [_letters(text) for text in self._texts]
        self._gains: dict[str, frozenset[int]] = {}

    def gained(self, phrase: str) -> frozenset[int]:
        """Return the turns that count as corrections with this cue and not without, rightly or wrongly."""
        if phrase not in self._gains:
            letters = _letters(phrase)
            likely = (n for n in self.all - self.found if letters in self._letters[n])
            self._gains[phrase] = frozenset(n for n in likely if self._is_found(n, phrase))
        return self._gains[phrase]

    def apart_from(self, cue: Cue) -> frozenset[int]:
        """Return the turns that the cue gains, without those that it was drawn from."""
        example = normalized(cue.example)
        return frozenset(
            n
            for n in self.gained(cue.phrase)
            if self.turns[n].id not in cue.drawn_from and not (example and self._texts[n].startswith(example))
        )

    def _is_found(self, n: int, *cues: str) -> bool:
        return judge(self.turns[n].assistant_text, self.turns[n].user_text, cues).verdict == "correction"


def is_labelled(turn: Turn) -> bool:
    return turn.judge in JUDGES[1:] and turn.status in (CORRECTION, NO_CORRECTION)


def _age(turn: Turn) -> tuple[object, ...]:
    return turn.at, turn.line, turn.id


def _wording(turn: Turn) -> str:
    text = normalized(turn.user_text)
    return text if len(text) > _SHORT else turn.id


def _letters(text: str) -> str:
    """Return only letters and digits, for a quick first test that passes all that the detector would."""
    return "".join(filter(str.isalnum, text))


# The stored cues.


def new_cue(phrase: str, now: datetime, *, drawn_from: tuple[str, ...] = ()) -> Cue:
    """Make a cue. One phrase has one id in every store."""
    return Cue(id=digest("cue", phrase), phrase=phrase, drawn_from=drawn_from, updated=now)


def stored(repository: Repository) -> list[Cue]:
    """Return the stored cues, the active ones first."""
    return sorted(repository.cues.scan(tables.CUES), key=lambda cue: (cue.status != ACTIVE, cue.status, cue.phrase))


def save(repository: Repository, cue: Cue, was: Cue | None) -> None:
    """Store a cue unless it has changed since it was read. Only a new status counts as a change for other stores."""
    changed = cue if was and was.status == cue.status else replace(cue, updated=_clock.current.now())
    if changed != was:
        repository.cues.update(tables.CUES + cue.id, lambda current: changed if current == was else current)


def add(repository: Repository, cue: Cue, *, dry_run: bool) -> bool:
    """Add a cue. Return False if the store has it, since what has been decided about a phrase stands."""
    key = tables.CUES + cue.id
    is_new = repository.records.get(key) is None
    if is_new and not dry_run:
        repository.cues.update(key, lambda current: current or cue)
    return is_new


def drop(repository: Repository, names: Iterable[str], *, dry_run: bool) -> list[Cue]:
    """Drop cues by id or phrase, all or none. They stay stored, or the next calibration would learn them again."""
    known, now = stored(repository), _clock.current.now()
    named = {cue.id: cue for cue in (_named(name, known) for name in names)}
    dropped = [replace(cue, status=DROPPED, reason="a person dropped it", updated=now) for cue in named.values()]
    if not dry_run:
        repository.cues.put({tables.CUES + cue.id: cue for cue in dropped})
    return dropped


def _named(name: str, known: list[Cue]) -> Cue:
    for cue in known:
        if name == cue.id or normalized(name) == normalized(cue.phrase):
            return cue
    raise InputError(f"--drop: {escape.quoted(redact(name), 80)} is no cue; `acc-guard mine calibrate --list` has them")


# Deciding each cue's status from the labelled turns. Nothing is stored here.

MAX_ACTIVE = 50
MIN_HELPS = 2
"""It is more than one, since among the hundreds of phrases that are tried, several recur once by chance."""
_HELPS_PER_MISFIRE = 3


class _Trial(NamedTuple):
    cue: Cue
    helps: frozenset[int]
    """The corrections that the rules miss and it finds, without those that it was drawn from."""
    misfires: frozenset[int]


def choose(labels: Labels, among: frozenset[int], stored: Sequence[Cue], now: datetime) -> list[Cue]:
    """Decide on the stored cues that are active or candidates, and on the new phrases that recur."""
    in_play = [*(cue for cue in stored if cue.status in (ACTIVE, CANDIDATE)), *_proposals(labels, among, stored, now)]
    right, wrong = among & labels.corrections, among - labels.corrections
    trials = [_Trial(cue, labels.apart_from(cue) & right, labels.gained(cue.phrase) & wrong) for cue in in_play]
    decided: list[_Trial] = []
    covered: set[int] = set()
    for trial in sorted(trials, key=_rank):
        fresh = sorted(trial.helps - covered)
        status, reason = _status_and_reason(trial, len(fresh))
        cue = replace(trial.cue, status=status, reason=reason)
        if status == ACTIVE:
            covered |= labels.gained(cue.phrase)
            if trial.cue.status != ACTIVE:
                cue = replace(cue, confirmed_by=tuple(labels.turns[n].id for n in fresh[:MIN_HELPS]))
        decided.append(trial._replace(cue=cue))
    active = sorted((each for each in decided if each.cue.status == ACTIVE), key=lambda each: -len(each.helps))
    reason = f"{MAX_ACTIVE} cues that help as much or more are active, which is the limit"
    surplus = {each.cue.id: replace(each.cue, status=CANDIDATE, reason=reason) for each in active[MAX_ACTIVE:]}
    return [surplus.get(each.cue.id, each.cue) for each in decided]


def _proposals(labels: Labels, among: frozenset[int], stored: Sequence[Cue], now: datetime) -> Iterator[Cue]:
    known = {cue.phrase for cue in stored}
    # Or a dropped cue would come back with a word more or less.
    spent = {n for cue in stored if cue.status == DROPPED for n in labels.gained(cue.phrase)}
    for phrase, proposers in labels.proposers.items():
        origins = [n for n in proposers if n in among and n not in spent]
        if len(origins) > MIN_HELPS and phrase not in known:
            yield new_cue(phrase, now, drawn_from=(labels.turns[origins[0]].id,))


def _rank(trial: _Trial) -> tuple[object, ...]:
    """Order cues by worth. Among equals two words are best: one has too many uses, and four seldom come again."""
    phrase = trial.cue.phrase
    words = len(phrase.split()) if phrase.isascii() else len(phrase) / 2
    worth = len(trial.helps) - _HELPS_PER_MISFIRE * len(trial.misfires)
    return trial.cue.status != ACTIVE, -worth, abs(words - 2), -len(phrase), phrase


def _status_and_reason(trial: _Trial, fresh: int) -> tuple[str, str]:
    is_active, helps, misfires = trial.cue.status == ACTIVE, len(trial.helps), len(trial.misfires)
    record = f"it finds {helps} more correction{'s' * (helps != 1)} and misfires on {misfires}"
    if fault := fault_of(trial.cue.phrase):
        return DROPPED if is_active else REFUSED, fault
    if helps < _HELPS_PER_MISFIRE * misfires:
        return DROPPED if is_active else REFUSED, record
    if is_active or fresh >= MIN_HELPS:
        return ACTIVE, record
    if helps >= MIN_HELPS:
        return CANDIDATE, "another cue finds the same corrections"
    return CANDIDATE, f"{record}; it needs {MIN_HELPS} that it was not drawn from"
