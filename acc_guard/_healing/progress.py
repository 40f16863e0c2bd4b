"""Notices a run whose calls no longer bring anything new. A hook loads this after every call, so it imports little.

A call is stale if the task has made it before with the same result. So is a read with other options that only gets a
long result again, or a reworded search that finds the same again. Any result for another target is news: thirty files
may hold one licence, and thirty questions may have no answer. Waiting for a job, pressing a key, taking the next item
and whatever is declared `repeatable` are never stale.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

WINDOW = 200
"""How many calls a new one is compared with."""
_LONG_RESULT = 100
_MAX_READ = 2000
_CYCLES_AFTER_WARNING = 5

_WAITS = r"(?i)(?<![a-z])(?:wait|sleep|poll|watch)|Output$"
_TAKES_THE_NEXT = r"(?i)(?<![a-z])(?:next|pop|step|advance|tick|dequeue|consume|claim|batch)"
_ASKS_STATE = r"(?i)status|progress"
_FINISHED = r"(?i)\b(?:done|completed?|finished|ok|succe\w+|failed|cancell?ed|closed|delivered|shipped|paid)\b"
_UNFINISHED = (
    r"(?i)\b(?:pending|running|queued|in[ _-]?progress|processing|building|starting|waiting|not (?:yet )?(?:ready|done)"
    r"|provisioning|deploying|creating|submitted|scheduled|started|initiali[sz]ing|preparing|uploading)"
    r"\b|\b(?:done|ready|finished|completed?)\W{1,4}false"
    r"|\d ?%|进行中|处理中|排队"
)
_MAX_EMPTY_ANSWER = 300
_FOUND_NOTHING = r"(?i)\A\W*\w*\W*\Z|\b(?:no|not|none|nothing|empty|zero)\b|n't\b|(?<![\w.])0(?![\w.])|\[\]|[没未无]"
NAMES_A_TARGET = r"(?i)(?:^|_)(?:id|path|file|name|key|url|uri)s?$|(?-i:Id|Path|Name)s?$"
_QUERIES = ("q", "query", "search", "question", "keywords", "search_query")

Stage = Literal["", "stalled", "nearly over", "over"]


class Seen(NamedTuple):
    """Stands for one call, by digests."""

    whole: object
    """The call together with its result."""
    result: object
    """The result together with the call's targets."""
    cycles: int = 0
    """How often the same has come back since the task last met anything new."""
    is_varied: bool = False


def targets_in(arguments: Mapping[str, object], command: str | None) -> str:
    """Return what a call is about. A query of one word looks something up, and cannot be a rewording."""
    if command:
        return " ".join(word for word in command.partition(" #")[0].split() if not word.startswith("-"))
    return " ".join(
        str(value)[:_MAX_READ]
        for name, value in sorted(arguments.items())
        if re.search(NAMES_A_TARGET, name) or (name in _QUERIES and " " not in str(value))
    )


def is_waiting(command: str) -> bool:
    return re.search(r"(?i)\b(?:sleep|wait|watch|gh pr checks)\b", command) is not None


def judged(call: Seen, earlier: Sequence[Seen], describe: "Callable[[], Described]") -> Seen:
    """Return the call with its count of cycles. Most calls are new at a glance, and need no description."""
    if all(each.result != call.result for each in earlier):
        return call
    is_varied = all(each.whole != call.whole for each in earlier)
    if not _is_stale(describe(), is_varied=is_varied):
        return call
    for each in reversed(earlier):
        if not each.cycles:
            break
        if each.whole == call.whole or (each.result == call.result and (is_varied or each.is_varied)):
            return call._replace(cycles=each.cycles + 1, is_varied=is_varied or each.is_varied)
    return call._replace(cycles=1, is_varied=is_varied)


def stage_of(call: Seen, earlier: Sequence[Seen], *, first: int, last: int) -> Stage:
    """Return the stage that a loop reaches with this call. The model is told early, and again before the end."""
    if call.cycles >= last:
        return "over"
    for each in reversed(earlier):
        if not each.cycles:
            break
        if each.cycles >= call.cycles:
            return ""
    if call.cycles == max(last - _CYCLES_AFTER_WARNING, 1):
        return "nearly over"
    return "stalled" if call.cycles == first and not call.is_varied else ""


class Described(NamedTuple):
    tool: str
    arguments: Mapping[str, object]
    result: str
    is_repeatable: bool = False


def _is_stale(call: Described, *, is_varied: bool) -> bool:
    from acc_guard._healing import effects
    from acc_guard._healing.effects.command_lines import command_in
    from acc_guard._healing.effects.names import Kind, kind_of
    from acc_guard._records.effect import Effect

    command = command_in(call.tool, call.arguments)
    waits = is_waiting(command) if command else re.search(_WAITS, call.tool)
    says_unfinished = len(call.result) <= _MAX_READ and re.search(_UNFINISHED, call.result)
    # Each service has its own words for a job that runs, and fewer for one that is over.
    is_unfinished = says_unfinished or (re.search(_ASKS_STATE, call.tool) and not re.search(_FINISHED, call.result))
    if waits or is_unfinished or call.is_repeatable or kind_of(call.tool, call.arguments) is Kind.GESTURE:
        return False
    if not is_varied:
        # A tool that is not known to read may work through a queue, and say "ok" of each item.
        may_work_unseen = kind_of(call.tool, call.arguments) is Kind.OTHER and not call.arguments
        is_taking = not command and bool(re.search(_TAKES_THE_NEXT, call.tool))
        return effects.infer(call.tool, call.arguments) is Effect.READ or not (may_work_unseen or is_taking)
    if len(call.result) <= _MAX_EMPTY_ANSWER and re.search(_FOUND_NOTHING, call.result):
        return False
    is_telling = len(call.result) >= _LONG_RESULT or any(name in call.arguments for name in _QUERIES)
    return is_telling and effects.infer(call.tool, call.arguments) is Effect.READ
