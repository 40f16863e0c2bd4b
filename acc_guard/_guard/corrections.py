"""Learns from the user's latest message as a run starts: a correction, an instruction, or a reply about one."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._failures import escape
from acc_guard._faults import log
from acc_guard._guard.core import Core
from acc_guard._memory import hardening, instructions
from acc_guard._memory.opening import open_for_commands
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, digest, is_of_conversation
from acc_guard._records.errors import StoreError
from acc_guard._records.turn import Turn
from acc_guard._transcripts import corrections, turns
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.own_sentences import REPLY, own_sentences
from acc_guard._transcripts.pairing import latest_message

_cues: WeakKeyDictionary[Repository, tuple[float, tuple[str, ...]]] = WeakKeyDictionary()
"""This holds each store's cues, with the time until which they are fresh."""


def record_correction(core: Core, scope: str, conversation: Iterable[Entry], place: str | None = "") -> str:
    """Learn from the last thing that a person typed, and return what they should be told, if anything.

    ``place`` is equal when a host retries the message. It is None where only the conversation's words can show that.
    """
    entries, view = list(conversation), core.repository.within(scope)
    exchange = latest_message(entries)
    # An unscoped conversation has its opening message before it, and no later one will read its scope.
    if exchange is None or (not exchange.assistant_text and is_of_conversation(scope)):
        return ""
    if reply := REPLY.fullmatch(exchange.user_text):
        return _answer(view, reply["verb"].lower(), reply["id"].lower())
    sentences = own_sentences(exchange.user_text, exchange.assistant_text)
    noted = instructions.note_said(view, exchange.user_text, sentences, exchange.at or _clock.current.now())
    cues, turn = _cues_of(core.repository), None
    judgement = (
        corrections.judge(exchange.assistant_text, exchange.user_text, cues) if exchange.assistant_text else None
    )
    # An instruction is registered too, or mining would later take another scope's for the owner's.
    if noted or (judgement and judgement.verdict != "none"):
        if place is None:
            words = [entry.text for entry in entries if entry.kind in ("human", "assistant")]
            place = turns.BY_WORDS + digest("" if is_of_conversation(scope) else scope, words, length=24)
        turn = turns.note_live(view, turns.turn_of(exchange, core.agent), place)
        if turn and judgement and judgement.verdict != "none":
            _settle(core, scope, replace(turn, status=turns.STATUS_OF[judgement.verdict], name=judgement.name or ""))
    return _offer(view, noted, turn.id if turn else "") if scope == OWNER and (noted or turn) else ""


def _offer(view: Repository, noted: list[str], turn: str) -> str:
    """Tell the owner of the instructions that this message has given, and of the replies that act on them."""
    lines = []
    for group in instructions.grouped(instructions.stored(view)):
        if not (group.holds and any(each.id in noted or turn in each.sources for each in group.tellings)):
            continue
        said = group.said
        lines.append(f"Noted for later conversations: {escape.quoted(said.text)} Reply `drop {said.id}` to undo that.")
        condition = hardening.drafted_condition(said.text, limited=said.limited)
        if condition and not instructions.rules_of(view, group.tellings):
            lines.append(f"Reply `enforce {said.id}` for a rule that {escape.advice(str(condition))}.")
        for rule in instructions.rules_of(view, group.replaced):
            lines.append(f"The rule {escape.quoted(rule.text)} still holds. Reply `drop {rule.id}` to remove it.")
    return " ".join(lines)


def _answer(view: Repository, verb: str, id_: str) -> str:
    """Act on a reply. Anybody may drop an instruction of their own, but a rule binds all, so it is the owner's."""
    own = [each for each in instructions.stored(view) if each.scope == view.scope]
    said, is_owner = next((each for each in own if each.id == id_), None), view.scope == OWNER
    if verb == "enforce":
        if not (said and is_owner):
            return ""
        condition = hardening.drafted_condition(said.text, limited=said.limited)
        rule = view.rule_table.put(hardening.rule_from(said.id, said.text, condition))
        view.rule_cache.expire()
        return f"Rule {rule.id} is in force. It {escape.advice(str(rule.condition or 'is in every briefing'))}."
    going = instructions.group_of(said, own) if said else []
    rules = instructions.rules_of(view, going or own) if is_owner else []
    rules = [rule for rule in rules if said or rule.id == id_]
    for rule in rules:
        view.rule_table.delete(rule.id)
    for each in going:
        instructions.erase(view, each)
    view.rule_cache.expire()
    return f"Dropped {id_}." if going or rules else ""


def _cues_of(repository: Repository) -> tuple[str, ...]:
    now, known = _clock.current.monotonic(), _cues.get(repository)
    if known is None or now >= known[0]:
        known = _cues[repository] = (
            now + repository.settings.rules.refresh_seconds,
            tuple(turns.active_cues(repository)),
        )
    return known[1]


def _settle(core: Core, scope: str, turn: Turn) -> None:
    """Count a turn. That reads before it writes, so it cannot use the guard's repository, which may put a write off."""
    try:
        with closing(open_for_commands(core.places, core.settings, _passed_over, follows=False)) as repository:
            turns.settle(repository.within(scope), turn)
    except StoreError:
        # Stored once the store works again, and counted by the next `acc-guard mine`.
        turns.keep(core.repository.within(scope), turn)


def _passed_over(error: StoreError) -> None:
    log.debug("A record was passed over: %s", error)
