"""``acc-guard mine review``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from acc_guard._cli import options, wording
from acc_guard._cli.lookup import find
from acc_guard._memory.patterns import failure_named
from acc_guard._records.codec import OWNER, to_json
from acc_guard._records.errors import InputError
from acc_guard._records.turn import CORRECTION, NO_CORRECTION, WAITING, Turn
from acc_guard._transcripts import turns

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_FIELDS = ("id", "at", "agent", "scope", "assistant_text", "user_text", "status", "judge", "name", "mitigation")
_ASSISTANT_SHOWN = 240


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--accept", metavar="ID", nargs="+", action="extend", default=[], help="count these as corrections")
    add("--reject", metavar="ID", nargs="+", action="extend", default=[], help="these are none; takes a count back")
    add("--name", metavar="NAME", help="the pattern of those accepted; default: the guess that is listed")
    add("--mitigation", metavar="TEXT", help="how to avoid those accepted; it replaces the pattern's earlier one")
    add("--all", action="store_true", help="list the turns that have been judged too")
    options.add_scope(parser)


def run(context: Context, arguments: Namespace) -> Json:
    _check(arguments)
    repository, stored = context.repository, turns.stored(context.repository)
    # Every id is resolved before anything changes, so that a mistyped one changes nothing.
    accepted, rejected = (
        {turn.id: turn for turn in (find(context, id_, stored, "turn") for id_ in ids)}
        for ids in (arguments.accept, arguments.reject)
    )
    if both := sorted(accepted.keys() & rejected.keys()):
        raise InputError(f"{both[0]} is both accepted and rejected")
    verdicts = [replace(turn, status=NO_CORRECTION, mitigation="") for turn in rejected.values()]
    verdicts += [_accepted(turn, arguments) for turn in accepted.values()]
    judged = [turns.settle(repository, replace(turn, judge="person")) for turn in sorted(verdicts, key=lambda t: t.at)]
    context.mention_missing_store()
    listed = turns.stored(repository) if judged else stored
    listed = [
        turn for turn in listed if (arguments.all or _needs_a_verdict(turn)) and context.agent in (None, turn.agent)
    ]
    return {
        "accepted": [_view(turn) for turn in judged if turn.id in accepted],
        "rejected": [_view(turn) for turn in judged if turn.id in rejected],
        "total": len(listed),
        "turns": list(map(_view, listed)),
    }


def show(screen: Screen, result: Json) -> None:
    waiting = sum(turn["status"] == WAITING for turn in result["turns"])
    for turn in result["accepted"]:
        screen.say(f"Accepted {turn['id']} as {turn['name']}.")
    for turn in result["rejected"]:
        screen.say(f"Rejected {turn['id']}.")
    has_judged = result["accepted"] or result["rejected"]
    if not has_judged and result["turns"]:
        for turn in result["turns"]:
            _show_turn(screen, turn)
        screen.say("Answer with `acc-guard mine review --accept ID...` or `--reject ID...`.")
    else:
        screen.say(wording.awaiting_review(waiting) if waiting else "Nothing waits for review.")


def _needs_a_verdict(turn: Turn) -> bool:
    """A sampled turn needs its label even where the rules are sure."""
    return turn.status == WAITING or (turn.sampled and turn.judge == "rules")


def _check(arguments: Namespace) -> None:
    if not arguments.accept and (arguments.name is not None or arguments.mitigation is not None):
        raise InputError("--name and --mitigation go with --accept ID")
    if arguments.name is not None and failure_named(arguments.name) is None:
        raise InputError("--name: a name needs a letter or a digit")


def _accepted(turn: Turn, arguments: Namespace) -> Turn:
    # Accepting a turn says nothing of a model's mitigation, which must not pass for a person's.
    return replace(turn, status=CORRECTION, name=arguments.name or turn.name, mitigation=arguments.mitigation or "")


def _view(turn: Turn) -> Json:
    return {name: to_json(getattr(turn, name)) for name in _FIELDS} | {"path": turn.file, "line": turn.line}


def _show_turn(screen: Screen, turn: Json) -> None:
    standing = {WAITING: "waiting", CORRECTION: "a correction"}.get(turn["status"], "no correction")
    judge = "" if turn["status"] == WAITING else f" (judge: {turn['judge']})"
    screen.say(f"{turn['id']} at {wording.moment(turn['at'])}: {standing}{judge}")
    screen.field("Scope", "" if turn["scope"] == OWNER else turn["scope"], indent=2)
    said = turn["assistant_text"]
    screen.field("Assistant", said if len(said) <= _ASSISTANT_SHOWN else f"...{said[-_ASSISTANT_SHOWN:]}", indent=2)
    screen.field("User", turn["user_text"], indent=2)
    screen.field("Name", turn["name"] if turn["status"] != NO_CORRECTION else "", indent=2)
    screen.field("Mitigation", turn["mitigation"], indent=2)
    screen.field("From", turn["path"] + (f":{turn['line']}" if turn["line"] else ""), indent=2, whole=True)
    screen.gap()
