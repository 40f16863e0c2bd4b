"""Marks the sentences of a passage that are a fix which still stands. It knows English and Chinese, and does no I/O."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from acc_guard._failures.redact import printable
from acc_guard._failures.untrusted import clip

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
FIX_COLUMN = re.compile(rf"(?i){_FIX_LABELS}|what to do|action|\bdo\b|instead")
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
    r"|\[ \]|\?\W{0,3}$|？|~~|也许|可能要|待查|: wait, then retry\W*$"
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
WITHDRAWN = re.compile(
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
_QUOTED = re.compile(rf'`{_COMMAND.pattern}[^`]*`|(`[^`]*`|"[^"]*")')
_BOOKKEEPING = re.compile(r"(?i)\W*(?:resolved|commit(?:/pr)?)\W*:")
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
    episode: str = ""
    """The id of the stored cycle that it is the guard's copy of."""

    @property
    def text(self) -> str:
        return "\n".join(sentence.text for sentence in self.sentences)

    @property
    def is_entry(self) -> bool:
        return any(map(RECORD.match, self.context.split(" / ")))

    @property
    def has_fix(self) -> bool:
        return any(sentence.fix for sentence in self.sentences)

    @property
    def speaks_against(self) -> bool:
        return any(cue.search(sentence.text) for sentence in self.sentences for cue in (NO_FIX, PROHIBITION))


def sentences_of(line: int, text: str, label: str | None = None, *, is_prose: bool = True) -> list[Sentence]:
    """Return a line's sentences. ``label`` is its field's group in ``LABEL``, or ``quoted`` for a tool's words."""
    if _ATTEMPT.match(text) and label != "fix":
        # It quotes a tool, whose words are no fix. The outcome decides whether the attempt is one.
        return [Sentence(line, printable(clip(text, _MAX_SENTENCE)))]
    parts = _SENTENCE_END.split(clip(text, _MAX_LINE)) if is_prose else [text]
    plain = filter(None, (printable(clip(part, _MAX_SENTENCE)) for part in parts))
    return [Sentence(line, part, _fix_in(part, label, is_prose)) for part in plain]


def _fix_in(text: str, label: str | None, is_prose: bool) -> Fix:
    said = text[own.end() :] if (own := LABEL.match(text)) else text
    if _PLACEHOLDER.fullmatch(said) or _MERE_RETRY.fullmatch(said) or NO_FIX.search(text):
        return Fix.NO
    if _DOUBT.search(text) and (is_prose or label != "fix"):
        return Fix.NO
    if label == "fix":
        return Fix.NO if _BOOKKEEPING.match(text) else Fix.STATED
    if label == "quoted":
        return Fix.NO
    # What an error itself advises is in quotes or backticks, and is no finding of the writer's.
    unquoted = _QUOTED.sub(lambda match: "X" if match[1] else match[0], text) if is_prose else text
    if stated := STATED_FIX.search(unquoted):
        return Fix.NO if _says_nothing(stated) else Fix.STATED
    cue = ADVICE if label in (None, "note") else _ARROW_TO_COMMAND
    return Fix.ADVICE if is_prose and label != "other" and cue.search(unquoted) else Fix.NO


def _says_nothing(stated: re.Match[str]) -> bool:
    """Return whether a stated fix names no action, as in "went away after an hour" or '"fix": null'."""
    before, after = stated.string[: stated.start()], stated.string[stated.end() :]
    if re.search(r"(?i)(?:\b(?:by|with|after|when|once|is|was)|[:=])$", stated[0]):
        return bool(_MERE_RETRY.fullmatch(after) or _PLACEHOLDER.fullmatch(after.split(",")[0]))
    return bool(_MERE_RETRY.fullmatch(after) and _MERE_RETRY.fullmatch(re.split("[,;:]", before.rstrip(", "))[-1]))


def states_an_error(text: str) -> bool:
    """Return whether an error comes before any talk of a fix: "fixed by raising the timeout" states none."""
    error = ERROR.search(text)
    return error is not None and all(
        error.start() < found.start() for cue in (STATED_FIX, NO_FIX) if (found := cue.search(text))
    )


def passage_of(sentences: list[Sentence], titles: Sequence[str] = ()) -> Passage:
    """Return the passage, with only those fixes that the rest of it leaves standing."""
    whole = "\n".join([*titles, *(sentence.text for sentence in sentences)])
    attempts = [at for at, sentence in enumerate(sentences) if _ATTEMPT.match(sentence.text)]
    is_swept = bool(_SWEEP.search(whole))
    stands = not WITHDRAWN.search(whole) and (not is_swept or bool(_TRIAGED.search(whole)))
    found = []
    for at, (line, text, fix) in reversed(list(enumerate(sentences))):
        if attempts and at == attempts[-1] and _SUCCEEDED.search(whole):
            fix = Fix.NO if _MERE_RETRY.fullmatch(text.rpartition("->")[0] or text) else Fix.STATED
        found.append(Sentence(line, text, fix if stands and not (is_swept and _REVIEW.search(text)) else Fix.NO))
        stands = stands and (at in attempts or not NO_FIX.search(text))
    return Passage(_shortened(found[::-1]), printable(clip(" / ".join(titles), _MAX_SENTENCE)))


def _shortened(sentences: list[Sentence]) -> list[Sentence]:
    """Cut a long traceback or story down to its start, its fix and what states an error."""
    if len(sentences) <= _MAX_SENTENCES:
        return sentences
    fixes = [index for index, sentence in enumerate(sentences) if sentence.fix][: _MAX_SENTENCES // 4]
    errors = [index for index, sentence in enumerate(sentences) if ERROR.search(sentence.text)]
    wanted = dict.fromkeys([0, *fixes, *errors[:10], *reversed(errors), *range(_MAX_SENTENCES)])
    return [sentences[index] for index in sorted(list(wanted)[:_MAX_SENTENCES])]
