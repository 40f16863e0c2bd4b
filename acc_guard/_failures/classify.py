"""Turns an exception, a text or a failed result into a Failure."""

import re
import textwrap
from collections.abc import Mapping, Sequence

from acc_guard._failures import request_rules, service_rules
from acc_guard._failures.evidence import Evidence, asked_wait, gather
from acc_guard._failures.phrases import Rule, UserRule, search
from acc_guard._failures.prose import prose, statuses_in, without_echoes
from acc_guard._failures.reach import reach_of
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.requests import method_in, smtp_code_in
from acc_guard._failures.rules import decide, decide_smtp, guess
from acc_guard._failures.signature import signature_of
from acc_guard._failures.untrusted import clean, clip
from acc_guard._records.failure import Failure

# Shortens a failure's text to the part that states its cause.

LIMIT = 500

_PIECE = 240
_FILLER = r"(?m)^For more information check: \S+$"
_FRAMES = r'(?m)^(?:[ |]*File "[^\n]*(?:\n {4}[^\n]*)*|[ \t]+at [^\n]*|Traceback \(most recent call last\):)'
_TELLING = r"(?i)error|exception|fail|fatal|panic|^E |错误|失败"


def message_of(text: str, rule: Rule) -> str:
    """One line of at most LIMIT characters, from redacted text."""
    text = re.sub(_FILLER, "", text)
    if len(whole := printable(text)) <= LIMIT:
        return whole
    lines = (printable(line) for line in re.sub(_FRAMES, "", text).splitlines())
    pieces = [piece for line in lines for piece in textwrap.wrap(line, _PIECE, break_on_hyphens=False)]
    telling = [index for index, piece in enumerate(pieces) if re.search(_TELLING, piece)]
    backwards = range(len(pieces) - 1, -1, -1)
    cause = _last_stating(rule, pieces, range(len(pieces)))
    chosen: set[int] = set()
    room = LIMIT
    for index in dict.fromkeys([*cause, *telling[:1], *reversed(telling), *range(len(pieces))[:1], *backwards]):
        if (cost := len(pieces[index]) + len(" ... ")) <= room:
            chosen.add(index)
            room -= cost
    parts = (pieces[i] if i - 1 in chosen or i == min(chosen) else f"... {pieces[i]}" for i in sorted(chosen))
    return " ".join(parts) or whole[:LIMIT]


def _last_stating(rule: Rule, pieces: list[str], among: range) -> list[int]:
    """The index of the last piece that the rule matches, if any. Halving spares a search of each."""
    if not among or not search(rule.phrases, prose(without_echoes("\n".join(pieces[among.start : among.stop])))):
        return []
    if len(among) == 1:
        return [among.start]
    half = len(among) // 2
    return _last_stating(rule, pieces, among[half:]) or _last_stating(rule, pieces, among[:half])


# Turns an exception, a text or a failed result into a Failure.

_WINDOW = 8000
_GENERIC_CLASSES = frozenset({"Exception", "BaseException", "object"})


def classify_failure(
    error: BaseException | str,
    *,
    tool: str | None = None,
    arguments: Mapping[str, object] | None = None,
    rules: Sequence[UserRule] = (),
    now: float | None = None,
) -> Failure:
    """Classifies an exception or an error text. ``now``, in epoch seconds, dates a ``Retry-After``."""
    return classify_result(error, tool=tool, arguments=arguments, rules=rules, now=now)


def classify_result(
    result: object,
    *,
    tool: str | None = None,
    arguments: Mapping[str, object] | None = None,
    rules: Sequence[UserRule] = (),
    now: float | None = None,
) -> Failure:
    """Classifies a returned value, of any type, that is already known to be a failure."""
    evidence = gather(result)
    # The rules read the text before redaction, which could take a word of the error for a secret. They emit none of it.
    stated, context = _window(evidence.stated), _window(evidence.context)
    shown = redact("\n".join(evidence.stated), arguments=arguments, limit=_WINDOW)
    bare = without_echoes(stated)
    words = prose(bare, arguments)
    mail = None if evidence.statuses else smtp_code_in(stated)
    status = None if mail else next(iter(evidence.statuses or statuses_in(bare)), None)
    rule = decide_smtp(words, mail) if mail else _rule_for(evidence, words, status, context, arguments)
    wait = asked_wait(evidence.headers, f"{stated}\n{context}", limited=rule.cause == service_rules.RATE.cause, now=now)
    told_to_wait = wait is not None and (status in (429, 503) or rule.transient is None)
    failure = Failure(
        category=rule.category,
        transient=True if told_to_wait and rule.cause != service_rules.QUOTA.cause else rule.transient,
        signature=signature_of("\n".join(evidence.stated), arguments),
        message=message_of(shown, rule),
        retry_after=wait,
        cause=rule.cause,
        next_action=rule.next_action(shown),
        reach=reach_of(evidence, words=words, own_status=status, arguments=arguments),
        method=evidence.method or ("POST" if mail else method_in(stated, arguments)),
        tool=tool,
    )
    own = next((own for own in rules if own.applies((stated, context), evidence.classes, tool)), None)
    return failure if own is None else own.applied_to(failure)


def output_of(failed: object, *, arguments: Mapping[str, object] | None = None, limit: int = 16000) -> str:
    """The redacted text of an exception or a failed result, for a model to read; past ``limit``, its head and tail."""
    return redact("\n".join(gather(failed).output), arguments=arguments, limit=limit)


def _window(texts: Sequence[str]) -> str:
    return clean(clip("\n".join(texts), _WINDOW))


def _rule_for(evidence: Evidence, words: str, status: int | None, context: str, arguments: object) -> Rule:
    rule = decide(words, status)
    if status == 403 and evidence.headers.get("x-ratelimit-remaining") == "0":
        return service_rules.RATE
    if rule is request_rules.COMMAND and re.search(request_rules.POSIX_ON_WINDOWS.name, _window(evidence.stated)):
        return request_rules.POSIX_ON_WINDOWS
    if rule is not None and rule is not request_rules.EXCEPTION:
        return rule
    # The failure itself says little. Its base classes, its other fields and what was being handled may say more.
    bases = [name for name in dict.fromkeys(evidence.classes) if name not in _GENERIC_CLASSES]
    bare = without_echoes("\n".join([context, *bases]))
    found = decide(prose(bare, arguments), next(iter(statuses_in(bare)), None))
    return found or rule or guess(words)


# The public face of the classifier, without the options that only the guard itself passes.


def classify(error: BaseException | str) -> Failure:
    """Classify an exception or an error's text with the built-in rules. It needs no store, and redacts secrets."""
    if not isinstance(error, BaseException | str):
        raise TypeError(f"classify takes an exception or text, not {type(error).__name__}")
    return classify_failure(error)
