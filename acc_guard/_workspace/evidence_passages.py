"""Groups a file's blocks into passages, each about one error at most, and marks the sentences that are a fix."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from itertools import chain
from typing import NamedTuple

from acc_guard._failures.redact import printable
from acc_guard._failures.untrusted import clip
from acc_guard._words import STOP_WORDS, stem, terms
from acc_guard._workspace.evidence_files import Block, markdown_blocks, without_ours

# The words by which notes mark an error, a fix, and a fix that did not work.

_OPENING = r"[\W\d_]{0,12}"

_ERROR_LABELS = (
    r"error(?: message| output| text)?|problem|issue|symptoms?|signature|what happened|failure|blocker"
    r"|错误|报错|问题|现象|症状"
)
_FIX_LABELS = (
    r"(?:(?:suggested|the|real|actual|final|quick|permanent) )?"
    r"(?:fix|solution|resolution|work-?around|mitigation|remedy)"
    r"|fixed|solved|how to fix|suggested action|what worked|do differently|lesson(?: learned)?|prevention"
    r"|(?:reusable )?rule|解决(?:办法|方法|方案)?|修复(?:办法|方法|方案)?|处理(?:办法|方法|方式)?|对策|教训"
)
_OTHER_LABELS = (
    r"summary|context|why(?: \d)?|impact|metadata|logged|priority|area|date|severity"
    r"|class|tool|command|objective|task|agent|artifact(?:/evidence)?|evidence|attempt ?\d{0,2}|action|result|tried"
    r"|status|final(?: status)?|outcome|source|状态|结果"
)
_NOTE_LABELS = r"notes?|details?|(?:root )?cause|原因|根因"
_LABELS = rf"(?:(?P<error>{_ERROR_LABELS})|(?P<fix>{_FIX_LABELS})|(?P<note>{_NOTE_LABELS})|(?P<other>{_OTHER_LABELS}))"

LABEL = re.compile(rf"(?i){_OPENING}{_LABELS}(?: \([^()]{{0,30}}\))?[*_ ]{{0,4}}(?:[:：]|[—–] |- )[*_ ]{{0,4}}")
"""Matches a label at the start of a line."""
_FIELD = re.compile(rf"(?i){_OPENING}{_LABELS}(?: \([^()]{{0,30}}\))?[\W_]{{0,4}}")
"""Matches a label that is a whole heading, or a column's title."""
_FIX_COLUMN = re.compile(rf"(?i){_FIX_LABELS}|what to do|action|\bdo\b|instead")
RECORD = re.compile(rf"(?i){_OPENING}(?:[A-Z]{{2,4}}-\d{{8}}|problem #?\d|(?:daily )?self-heal)")
"""Matches the title of an entry, all of whose parts are about one error."""

ERROR = re.compile(
    r"(?i:error|exception|\bfail|fatal|panic|denied|refus|reject|invalid|cannot|can't|couldn't|could not|unable"
    r"|not found|no such|no module|missing|timed? ?out|timeout|unauthori|forbidden|exceed|expired|crash|\bbroke"
    r"|locked|too (?:many|long|large)|rate.?limit|no space|already in use|unavailable|overloaded|\bdied\b|unbound"
    r"|not recognized|throttl|\bhangs?\b)"
    r"|(?<![\w.:/-])(?:4[0-2]\d|5[02]\d)s?(?![\w:/-]|\.\d)|\bE[A-Z]{4,}\b|错误|失败|报错|异常|超时|拒绝|无法|失效"
    r"|不足|没有权限|已满|不存在|找不到|过期|超过限制"
)
_TOPIC = re.compile(
    rf"(?i){_OPENING}(?:(?:common|known|recent|open|other|today's) )?"
    r"(?:errors|failures|常见错误|error (?:log|notebook|handling))\W*"
)
"""Matches a title that gathers errors and states none."""

STATED_FIX = re.compile(
    r"(?i)\b(?:(?:fixed|solved|resolved|cured|cleared|worked around)(?: (?:it|this|that))? (?:by|with|after)"
    r"|(?:fixed|solved|resolved|cured|cleared) (?:it|this|that)\b|(?:fix|solution|workaround|trick|cure) (?:is|was)"
    r"|(?:fix|fixed|solution|workaround|resolution|mitigation|remedy)[\"*]{0,2}[:=]|to fix (?:it|this|that)"
    r"|(?:fixes|solves|cures|clears) (?:it|this|that)|did the trick|went away (?:after|when|once)|what worked"
    r"|(?:it|that|which|this|and|then) work(?:ed|s)\b|works? (?:now|again)|now works)"
    r"|解决(?:办法|方法|方案)|(?:后|就)(?:解决|修复|恢复|正常|好了|成功)|即可"
)
"""Matches a sentence that calls itself a fix."""
_VERBS = (
    "use|run|re-?run|set|unset|export|install|reinstall|add|pass|switch|restart|start|stop|kill|delete|remove|clear"
    "|prune|raise|increase|lower|reduce|rotate|refresh|renew|enable|disable|upgrade|downgrade|update|pin|split|send"
    "|call|activate|source|create|convert|wrap|quote|replace|change|point|open|close|attach|log in|sign in|batch"
    "|cache|trim|truncate|compress|chunk|fetch|pull|rebase|free|move|write|load|apply|ask|invite|keep|put|sleep|cast"
)
_DONE = (
    "switched|installed|reinstalled|added|restarted|killed|deleted|removed|cleared|pruned|raised|increased|lowered"
    "|reduced|rotated|refreshed|renewed|enabled|disabled|upgraded|downgraded|pinned|replaced|changed|moved|bumped"
    "|exported|converted|had to|needed to|ended up"
)
_PROGRAMS = (
    "pip3?|pipx|uv|poetry|conda|python3?|npm|npx|pnpm|yarn|nvm|apt(?:-get)?|apk|dnf|yum|brew|cargo|gem|bundle|git|gh"
    "|docker|kubectl|systemctl|launchctl|gcloud|aws|az|openclaw|playwright|rm|mv|cp|ln|mkdir|chmod|chown|p?kill|ulimit"
    "|export|unset|source|ssh-add|ssh-keygen"
)
_COMMAND = re.compile(rf"(?:sudo )?(?:{_PROGRAMS}) (?!(?:is|was|error|ERR)\b|fail|exit|crash)\S")
# After a mere colon comes the command that failed as often as its cure, so only one that mends counts there.
_MENDING = rf"(?:(?:sudo|python3? -m|uv) )?(?:(?:{_PROGRAMS}) (?:install|add|upgrade|restart)|chmod|chown|mkdir) "
_ARROW_TO_COMMAND = re.compile(rf"(?:->|=>|→) ?`?{_COMMAND.pattern}")
ADVICE = re.compile(
    rf"(?i)(?:^{_OPENING}|[,;:—–→] ?|(?:->|=>| -) |\b(?:so|then|just|always|must|should|need to|have to) )"
    rf"(?:(?:i|we) )?(?:{_VERBS}|{_DONE})(?= [^ ])(?! (?:fail|is\b|was\b|error|timed|returned|of\b))"
    rf"|{_ARROW_TO_COMMAND.pattern}|(?<!failed)(?<!command)(?<!ran)(?<!running)(?:[:—–]| -) `?{_MENDING}"
    r"|\binstead\b(?! of)|改用|换成|改成|改为|需要先|请先|要先|加上|重启|重新安装"
)
"""Matches a sentence that tells what to do or what was done, which is a fix only beside an error."""
NO_FIX = re.compile(
    r"(?i)\b(?:did|does|do|has|have|was|is|would|wo|could|ca)(?: not|n['’]?t) (?:\w+ )?"
    r"(?:help|work|fix|solve|resolve|change anything)"
    r"|\bno (?:known )?(?:fix|solution|workaround|luck|effect|change|difference)"
    r"|\bnot (?:yet )?(?:fixed|solved|resolved)"
    r"|\bstill (?:fail|broken|happen|get|see|the same|time|error|[45]\d\d)|\bsame (?:error|result|thing)"
    r"|\bun(?:re)?solved|\bgave up|\bmade it worse|\bnothing (?:helped|work)|\bcame back|\bno longer work"
    r"|\bno longer (?:help|fix)|\b(?:useless|pointless|waste of time|to no avail|did nothing|changed nothing)"
    r"|\b(?:makes|made) (?:it|things) worse|\b(?:is|was) (?:not the fix|a mistake|a bad idea)|\bnever (?:help|work)"
    r"|不管用|不起作用|没有用|没有?效果|未解决|没有?解决|没用|无效果|仍然|还是(?:不行|失败|报)|待解决"
)
"""Matches a sentence that takes back what came before."""
PROHIBITION = re.compile(
    r"(?i)(?:(?:^|[,;:] | - )\W{0,12}(?:(?:please|just|you) )?"
    r"(?:do(?: not|n['’]?t)|never|avoid|no need to|should(?: not|n['’]t))\b"
    r"(?! (?:forget|know|see|have|skip))|不要再?|别再|不能再)"
)
"""Matches a clause that starts by forbidding something."""
_DOUBT = re.compile(
    r"(?i)\b(?:todo|tbd|maybe|perhaps|might|not sure|untested|tomorrow|investigate|look into|will try|plan to)\b"
    r"|\[ \]|\?\W{0,3}$|？|~~|也许|可能要|待查"
)
_PLACEHOLDER = re.compile(
    r"(?i)[\W_]*(?:(?:none|null|false|n/a|unknown|open|pending|nothing|not (?:yet )?(?:known|found|recorded)"
    r"|be more careful|无|暂无)(?: (?:yet|known|found|so far|needed))*[\W_]*)?"
)
_MERE_RETRY = re.compile(
    r"(?i)(?:[\W\d_]|\b(?:attempt\d*|retry|retried|retrying|wait|waited|waiting|again|and|then|after|a|the|same|call"
    r"|it|ok|success|succeeded|worked|works|for|backoff|try|later|unchanged|on|s|ms|seconds?|min|minutes?|hours?"
    r"|an|few|some|two|five|ten|while|itself|its|own|time|once|twice)\b|(?<=\d)m?s\b)*+"
)
"""Matches advice that only says to try again, which the guard has done before it escalates."""
_RULE_TO_RETRY = re.compile(r"(?i): wait, then retry\W*$")
_WITHDRAWN = re.compile(
    rf"(?im)^{_OPENING}(?:status|final(?: status)?|outcome|状态)[*_ ]{{0,4}}[:：][\W_]{{0,12}}"
    r"(?:blocked|fail|escalated|refused|unverified|not fixed|unresolved|won'?t.?fix|superseded|obsolete|deprecated"
    r"|outdated|wrong|invalid|rejected|superceded|retracted|withdrawn|dismissed|(?:will )?not.fix|未解决|已废弃)"
    r"|\bsuperseded by\b|[\[(](?:superseded|obsolete|deprecated|outdated)\b|\bno longer (?:applies|true|needed)"
    rf"|^{_OPENING}(?:superseded|obsolete|outdated)\b"
)
"""Matches a sign that the whole entry is no advice."""
_SWEEP = re.compile(r"(?i)source[*_]{0,2}:[*_ ]{0,4}openclaw-error-sweep")
"""Matches an entry that a hook wrote, whose suggestion only asks for a review."""
_TRIAGED = re.compile(rf"(?im)^{_OPENING}status[*_ ]{{0,4}}:[\W_]{{0,12}}(?:resolved|fixed|promoted)")
_REVIEW = re.compile(r"(?i)\b(?:review|triage|(?:this|the) (?:\w+ )?entry)\b")
_SUCCEEDED = re.compile(rf"(?im)^{_OPENING}(?:final|status|outcome)[*_ ]{{0,4}}:[\W_]{{0,12}}(?:success|resolved|pass)")
_ATTEMPT = re.compile(rf"(?i){_OPENING}(?:attempt ?\d{{1,2}}|action)[*_ ]{{0,4}}:")


# A passage as its sentences, some of which are the fix.

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)\s{1,3}(?=[A-Z`*\"(])|(?<=[。！？])")
_MAX_LINE = 4000
_MAX_SENTENCE = 600
_MAX_SENTENCES = 40


class Fix(IntEnum):
    """Says how surely a sentence is a fix."""

    NO = 0
    ADVICE = 1
    STATED = 2


class Sentence(NamedTuple):
    line: int
    text: str
    fix: int = Fix.NO


class Passage(NamedTuple):
    sentences: list[Sentence]
    context: str = ""
    """The headings above it, which may name the service."""
    is_echo: bool = False
    """Whether it is a cycle that the guard wrote."""

    @property
    def text(self) -> str:
        return "\n".join(sentence.text for sentence in self.sentences)

    @property
    def is_entry(self) -> bool:
        return any(map(RECORD.match, self.context.split(" / ")))

    @property
    def is_withdrawn_entry(self) -> bool:
        return self.is_entry and bool(_WITHDRAWN.search(self.text))

    @property
    def has_fix(self) -> bool:
        return any(sentence.fix for sentence in self.sentences)

    @property
    def speaks_against(self) -> bool:
        return any(cue.search(sentence.text) for sentence in self.sentences for cue in (NO_FIX, PROHIBITION))


def _sentences_of(block: Block, label: str | None = None, *, advice: bool = True) -> list[Sentence]:
    """Return a block's sentences. ``label`` names its field; without ``advice``, only fields tell the fix."""
    found = []
    for number, line in _unwrapped(block):
        own = LABEL.match(line) if block.kind == "prose" else None
        # Under "Resolution", "Notes:" still holds the fix.
        if own and not (label == "fix" and re.match("(?i)note|action|command", own["note"] or own["other"] or "")):
            label = own.lastgroup
        if _ATTEMPT.match(line) and label != "fix":
            # It quotes a tool, whose words are no fix. The outcome decides whether the attempt is one.
            found.append(Sentence(number, printable(clip(line, _MAX_SENTENCE))))
            continue
        for sentence in _SENTENCE_END.split(line) if block.kind == "prose" else [line]:
            if text := printable(clip(sentence, _MAX_SENTENCE)):
                found.append(Sentence(number, text, _fix_in(text, block.kind, label, advice)))
    return found


def _unwrapped(block: Block) -> Iterator[tuple[int, str]]:
    """Yield the block's lines with their numbers, joining those of a sentence that was wrapped by hand."""
    start, text = block.line, ""
    for number, line in enumerate(block.lines, block.line):
        goes_on = block.kind == "prose" and re.match("[a-z`]", line.lstrip()) and not LABEL.match(line)
        if text and goes_on and len(text) < _MAX_SENTENCE and not text.endswith((".", "!", "?")):
            text += f" {line.strip()}"
        else:
            yield start, text
            start, text = number, clip(line.strip(), _MAX_LINE)
    yield start, text


def _fix_in(text: str, kind: str, label: str | None, advice: bool) -> Fix:
    own = LABEL.match(text)
    said = text[own.end() :] if own else text
    if _PLACEHOLDER.fullmatch(said) or _MERE_RETRY.fullmatch(said) or NO_FIX.search(text):
        return Fix.NO
    if kind != "code" and (_DOUBT.search(text) or _RULE_TO_RETRY.search(text)):
        return Fix.NO
    if label == "fix":
        # "Resolved: 2026-04-02" and "Commit: 1a2b3c" are bookkeeping.
        return Fix.NO if re.match(r"(?i)\W*(?:resolved|commit(?:/pr)?)\W*:", text) else Fix.STATED
    if kind in ("code", "heading") or (label == "error" and not advice):
        return Fix.NO
    # What an error itself advises is in quotes or backticks, and is no finding of the writer's.
    unquoted = text if kind == "log" else re.sub(r'`[^`]*`|"[^"]*"', _masked, text)
    if stated := STATED_FIX.search(unquoted):
        return Fix.NO if _says_nothing(stated) else Fix.STATED
    is_free = advice and kind == "prose" and label in (None, "note")
    cue = ADVICE if is_free else _ARROW_TO_COMMAND if kind == "prose" and label == "error" else None
    return Fix.ADVICE if cue and cue.search(unquoted) else Fix.NO


def _masked(quoted: re.Match[str]) -> str:
    return quoted[0] if quoted[0].startswith("`") and _COMMAND.match(quoted[0], 1) else "X"


def _says_nothing(stated: re.Match[str]) -> bool:
    """Return whether a stated fix names no action, as in "went away after an hour" or '"fix": null'."""
    before, after = stated.string[: stated.start()], stated.string[stated.end() :]
    if re.search(r"(?i)(?:\b(?:by|with|after|when|once|is|was)|[:=])$", stated[0]):
        return bool(_MERE_RETRY.fullmatch(after) or _PLACEHOLDER.fullmatch(after.split(",")[0]))
    return bool(_MERE_RETRY.fullmatch(after) and _MERE_RETRY.fullmatch(re.split("[,;:]", before.rstrip(", "))[-1]))


def _passage_of(sentences: list[Sentence], titles: Sequence[str] = ()) -> Passage:
    """Return the passage, with only those fixes that the rest of it leaves standing."""
    context = printable(clip(" / ".join(titles), _MAX_SENTENCE))
    whole = "\n".join([*titles, *(sentence.text for sentence in sentences)])
    sentences = list(sentences)
    attempts = [index for index, sentence in enumerate(sentences) if _ATTEMPT.match(sentence.text)]
    if attempts and _SUCCEEDED.search(whole):
        last = sentences[attempts[-1]]
        action = last.text.rpartition("->")[0] or last.text
        sentences[attempts[-1]] = last._replace(fix=Fix.NO if _MERE_RETRY.fullmatch(action) else Fix.STATED)
    stands = not _WITHDRAWN.search(whole)
    if _SWEEP.search(whole):
        stands = stands and bool(_TRIAGED.search(whole))
        sentences = [
            sentence._replace(fix=Fix.NO) if _REVIEW.search(sentence.text) else sentence for sentence in sentences
        ]
    for index in reversed(range(len(sentences))):
        sentence = sentences[index]
        if not stands:
            sentences[index] = sentence._replace(fix=Fix.NO)
        elif NO_FIX.search(sentence.text) and not _ATTEMPT.match(sentence.text):
            stands = False
    return Passage(_shortened(sentences), context)


def _shortened(sentences: list[Sentence]) -> list[Sentence]:
    """Cut a long traceback or story down to its start, its fix and what states an error."""
    if len(sentences) <= _MAX_SENTENCES:
        return sentences
    fixes = [index for index, sentence in enumerate(sentences) if sentence.fix][: _MAX_SENTENCES // 4]
    errors = [index for index, sentence in enumerate(sentences) if ERROR.search(sentence.text)]
    wanted = dict.fromkeys([0, *fixes, *errors[:10], *reversed(errors), *range(_MAX_SENTENCES)])
    return [sentences[index] for index in sorted(list(wanted)[:_MAX_SENTENCES])]


# The words of an error, and how much each says about which error it is.

_FILLER = """
    error errors exception err fatal failed fail failure please try again later line column char url http https
    traceback most recent call last errno winerror code message type caused object client server info warning
    bash sh zsh max retries httpconnectionpool httpsconnectionpool host port redacted can see more information
    错误 失败 报错
"""
_COMMON = """
    access address after all api argument available bad before command connect connection could data default denied
    directory down exceeded exist exit file forbidden found gateway get got input internal invalid key limit many
    missing must name new no non not now one only open operation out path permission process rate read refused
    request required reset response result returned run service set status such time timeout too tool unable
    unauthorized unavailable unexpected unknown up use user valid value work write zero exec shell fetch send
    econnrefused etimedout econnreset enotfound enoent eacces eperm 连接 超时 请求 服务
"""
_SPELLINGS = re.compile(
    r"(?i)\b(?:(?P<timeout>tim(?:ed?|es|ing)[ -]out)|(?P<cannot>can['’]t|can not|could ?n['’o]t))\b"
)
_PLURAL_STATUS = re.compile(r"(?<=^[45]\d\d)s$")


def words(text: str) -> list[str]:
    """Return the stems of the text's words, in their order and without stop words."""
    plain = _SPELLINGS.sub(lambda match: match.lastgroup or "", text)
    return [stem(_PLURAL_STATUS.sub("", term)) for term in terms(plain) if term not in STOP_WORDS]


@cache
def _weights() -> dict[str, float]:
    """Return the weights of the common words. They are stemmed at first use, so that importing loads no stemmer."""
    return dict.fromkeys(words(_COMMON), 0.5) | dict.fromkeys(words(_FILLER), 0.1)


def weight(word: str) -> float:
    """Return how much a word says about which error it is, up to 1 for a word that few errors have."""
    if word in _weights():
        return _weights()[word]
    if word.isdecimal():
        return 0.5 if len(word) == 3 else 0.1
    # Notes often leave out the class of an exception, whose stem is "except". A Chinese word is in two pairs.
    return 0.3 if word.endswith(("error", "except")) else 1.0 if word.isascii() else 0.6


def distinctive_words(text: str) -> set[str]:
    return {word for word in words(text) if weight(word) > 0.5 and len(word) > 1}


# Grouping blocks into passages.

_NOTES = re.compile(r"(?i)(?!.*(?:^|/)logs?/.*\.txt$).*(?:\.(?:md|mdx|markdown|txt|rst)|(?:^|/)[^./]+)")
_MAX_BLOCKS = 40
_LOG_REACH = 5


def passages(name: str, text: str, first_line: int = 1) -> list[Passage]:
    """Return the file's passages. Of those that differ only in their times, as a log's do, the last is kept."""
    text = without_ours(text)
    found = _of_notes(markdown_blocks(text, first_line)) if _NOTES.fullmatch(name) else _of_log(text, first_line)
    return list({_without_times(each): each for each in found if each.sentences and not _is_title(each)}.values())


def _is_title(passage: Passage) -> bool:
    return passage.context.endswith(passage.text.replace("\n", " ")) and not ERROR.search(passage.text)


def _without_times(passage: Passage) -> str:
    text = " ".join([passage.context, *(f"{sentence.text}{sentence.fix}" for sentence in passage.sentences)])
    return re.sub(r"\d{1,4}(?:[-:.T]\d{1,9}){2,7}", "", text)


def _of_log(text: str, first_line: int) -> Iterator[Passage]:
    """Yield a log's passages. A log is mostly noise, so a fix must call itself one and closely follow its error."""
    error: list[Sentence] = []
    for number, line in enumerate(text.split("\n"), first_line):
        is_near = bool(error) and number - error[-1].line <= _LOG_REACH
        if is_near and (STATED_FIX.search(line) or NO_FIX.search(line)) and not _states_an_error(line):
            error += _sentences_of(Block("log", number, [line]))
        elif ERROR.search(line):
            yield _passage_of(error)
            error = _sentences_of(Block("log", number, [line]))
    yield _passage_of(error)


def _states_an_error(text: str) -> bool:
    """Return whether an error comes before any talk of a fix: "fixed by raising the timeout" states none."""
    error = ERROR.search(text)
    marks = [found.start() for cue in (STATED_FIX, NO_FIX) if (found := cue.search(text))]
    return error is not None and error.start() < min(marks, default=len(text))


@dataclass
class _Group:
    titles: list[Block]
    """The headings above it, outermost first."""
    is_record: bool = False
    is_titled: bool = False
    """Whether its own heading states the error."""
    blocks: list[Block] = field(default_factory=list)
    sentences: list[Sentence] = field(default_factory=list)
    has_error: bool = False

    @property
    def has_fix(self) -> bool:
        return any(sentence.fix for sentence in self.sentences)

    def add(self, block: Block, label: str | None) -> None:
        self.blocks.append(block)
        self.sentences += _sentences_of(block, label, advice=not self.is_record)
        self.has_error = self.has_error or label == "error" or bool(ERROR.search(block.text))

    def takes(self, block: Block, under_field: bool) -> bool:
        if self.is_record or not self.blocks:
            return True
        if len(self.blocks) >= _MAX_BLOCKS:
            return False
        first, last = self.blocks[0], self.blocks[-1]
        if label := LABEL.match(block.text):
            return not (label["error"] and self.has_error and (self.has_fix or LABEL.match(first.text)))
        if under_field:
            return True
        if block.kind == "code":
            return not (self.has_fix and ERROR.search(block.text))
        if _states_an_error(block.text):
            return not self.has_error and not block.is_item and not self.has_fix
        is_child = block.depth > first.depth and (first.is_item or last.is_item or _ends_in_colon(last))
        is_against = any(cue.search(block.text) for cue in (NO_FIX, _WITHDRAWN))
        is_warning = not self.has_fix and PROHIBITION.search(block.text) and not ADVICE.search(block.text)
        if is_child or _ends_in_colon(last) or is_against or is_warning:
            return self.has_error or self.is_titled
        if self.has_fix:
            return self.is_titled
        if self.is_titled or (self.has_error and (last.kind == "code" or STATED_FIX.search(block.text))):
            return True
        # The next line of a day's notes is as likely to be about lunch.
        return self.has_error and not distinctive_words(block.text).isdisjoint(distinctive_words(first.text))

    def passage(self) -> Passage:
        return _passage_of(self.sentences, [title.text for title in self.titles])


def _ends_in_colon(block: Block) -> bool:
    return block.text.rstrip("*_ ").endswith((":", "："))


def _of_notes(found: Iterable[Block]) -> Iterator[Passage]:
    group, heading_label, label, header = _Group([]), None, None, None
    for block in chain.from_iterable(map(_by_error, found)):
        if block.kind == "heading":
            if _is_field(block, group):
                heading_label = label = _label_of(_FIELD.fullmatch(block.text)) or "other"
                if label == "error" and group.has_fix and not group.is_record:
                    yield group.passage()
                    group = _Group(group.titles)
                group.sentences += _sentences_of(block, "other") if ":" in block.text else []
            else:
                yield group.passage()
                group, heading_label, label = _opened(block, group.titles), None, None
        elif block.kind == "cycle_end":
            if group.is_record:
                yield group.passage()._replace(is_echo=True)
                group, heading_label, label = _Group(group.titles[:-1]), None, None
        elif block.kind == "header":
            header = block
        elif block.kind == "row" and header and not group.is_record:
            yield _passage_of(_row(block, header), [title.text for title in group.titles])
        else:
            if not group.takes(block, heading_label is not None):
                yield group.passage()
                group, label = _Group(group.titles), None
            group.add(block, label)
            # "Fix:" on a line of its own labels the list or the code below it.
            if last := LABEL.match(block.lines[-1]):
                label = _label_of(last) if last.end() == len(block.lines[-1]) else heading_label
            elif not block.is_item:
                label = heading_label
    yield group.passage()


def _by_error(block: Block) -> Iterator[Block]:
    """Split a block at each line that states another error, since people leave no blank line between two."""
    start, has_error = 0, False
    for index, line in enumerate(block.lines if block.kind == "prose" and block.lines[1:] else ()):
        if _states_an_error(line):
            if has_error and not re.match("[a-z`]", line.lstrip()) and not block.lines[index - 1].endswith(":"):
                yield block._replace(line=block.line + start, lines=block.lines[start:index])
                start = index
            has_error = True
    yield block._replace(line=block.line + start, lines=block.lines[start:]) if start else block


def _is_field(heading: Block, group: _Group) -> bool:
    if not group.titles or heading.depth <= group.titles[-1].depth or RECORD.match(heading.text):
        return False
    return group.is_record or bool(_FIELD.fullmatch(heading.text))


def _opened(heading: Block, above: list[Block]) -> _Group:
    return _Group(
        [*(title for title in above if title.depth < heading.depth), heading],
        # "# Self-heal log" is a file of entries, and "# Self-Heal Cycle - 2026-03-12" is one.
        is_record=bool(RECORD.match(heading.text) and re.search(r"[\d:]", heading.text)),
        is_titled=bool(ERROR.search(heading.text) and not _TOPIC.fullmatch(heading.text)),
        sentences=_sentences_of(heading, "other"),
    )


def _label_of(match: re.Match[str] | None) -> str | None:
    return match.lastgroup if match else None


def _row(row: Block, header: Block) -> list[Sentence]:
    cells, titles = (re.split(r"(?<!\\)\|", block.text.strip().strip("|")) for block in (row, header))
    found = []
    for cell, title in zip(cells, titles, strict=False):
        text = f"Status: {cell}" if title.strip(" *").lower() == "status" else cell
        found += _sentences_of(Block("prose", row.line, [text]), "fix" if _FIX_COLUMN.search(title) else None)
    return found
