"""The events that every such host has. Each loads only what it needs, since the agent waits for it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from acc_guard._hooks import glance
from acc_guard._hooks.site import Site

if TYPE_CHECKING:
    from acc_guard._hooks.answers import Judged
    from acc_guard._transcripts.entries import Entry

Conversation = Callable[[], "Iterable[Entry] | None"]


def briefing(site: Site) -> str:
    if not glance.has_records(site, "rule/", "pattern/"):
        return ""
    from acc_guard._hooks.opening import core_at
    from acc_guard._patterns.briefing import compose

    return str(compose(core_at(site).repository.within(site.scope)))


def new_turn(site: Site) -> None:
    """A new turn has begun, so a call that failed may be tried again."""
    with suppress(OSError):
        site.task_file.unlink()


def hear(site: Site, conversation: "Iterable[Entry]") -> None:
    from acc_guard._transcripts import corrections
    from acc_guard._transcripts.reading.pairing import latest_exchange

    entries = list(conversation)
    if site.unusable or (exchange := latest_exchange(entries)) is None:
        return
    is_plain = corrections.judge(exchange.assistant_text, exchange.user_text).verdict == "none"
    if not is_plain or glance.has_records(site, "cue/"):
        from acc_guard._hooks.opening import core_at
        from acc_guard._hosting import hearing

        hearing.hear(core_at(site), site.scope, entries)


def answered(site: Site, text: str, conversation: Conversation, folder: object, *, is_again: bool) -> "Judged | None":
    from acc_guard._checks.done.contract import Answer

    answer = Answer(text)
    if site.unusable or (answer.is_plain and not glance.awaits_success(site, "")):
        return None
    from acc_guard._hooks import answers

    return answers.judge(site, answer, conversation, folder, is_again=is_again)
