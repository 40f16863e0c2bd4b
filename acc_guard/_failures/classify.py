"""Turns an exception, a text or a failed result into a Failure."""

import re
from collections.abc import Mapping, Sequence

from acc_guard._failures.evidence import Evidence, gather
from acc_guard._failures.message import message_of
from acc_guard._failures.methods import method_in
from acc_guard._failures.prose import prose, without_echoes
from acc_guard._failures.protocols import smtp_code_in
from acc_guard._failures.reach import reach_of
from acc_guard._failures.redact import redact
from acc_guard._failures.rules import bugs, limits, request
from acc_guard._failures.rules.order import decide, decide_smtp, guess
from acc_guard._failures.rules.rule import Rule
from acc_guard._failures.signature import signature_of
from acc_guard._failures.status import statuses_in
from acc_guard._failures.text import clean, clip
from acc_guard._failures.user_rules import UserRule
from acc_guard._failures.wait import asked_wait
from acc_guard._records.failure import Failure

_WINDOW = 8000
_GENERIC_CLASSES = frozenset({"Exception", "BaseException", "object"})


def classify(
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
    wait = asked_wait(evidence.headers, f"{stated}\n{context}", limited=rule.cause == limits.RATE.cause, now=now)
    told_to_wait = wait is not None and (status in (429, 503) or rule.transient is None)
    failure = Failure(
        category=rule.category,
        transient=True if told_to_wait and rule.cause != limits.QUOTA.cause else rule.transient,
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
        return limits.RATE
    if rule is request.COMMAND and re.search(request.POSIX_ON_WINDOWS.name, _window(evidence.stated)):
        return request.POSIX_ON_WINDOWS
    if rule is not None and rule is not bugs.EXCEPTION:
        return rule
    # The failure itself says little. Its base classes, its other fields and what was being handled may say more.
    bases = [name for name in dict.fromkeys(evidence.classes) if name not in _GENERIC_CLASSES]
    bare = without_echoes("\n".join([context, *bases]))
    found = decide(prose(bare, arguments), next(iter(statuses_in(bare)), None))
    return found or rule or guess(words)
