"""Defines the commands that find users' corrections in transcripts, review the doubtful ones, and learn cues from the
labels.

The readers and the detector are imported late, so that help loads neither.
"""

from __future__ import annotations

import json
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.options import STANDARD_STREAM, add_scope, is_stores_own, path_of, positive_int, private_file
from acc_guard._cli.progress import Progress
from acc_guard._memory.patterns import failure_named
from acc_guard._records.codec import OWNER, to_json
from acc_guard._records.errors import InputError
from acc_guard._records.turn import CORRECTION, NO_CORRECTION, WAITING, Turn
from acc_guard._text import counted
from acc_guard._transcripts import turns

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_NO_PATHS = "no transcripts are named, and this workspace has none in OpenClaw; give a PATH, or set mining.paths"


class Mine(Command):
    example = "acc-guard mine ~/.claude/projects"
    json_fields = """
        the numbers files, exchanges, corrections, doubtful, dismissed, unanswered, already_imported, waiting and
        dropped; complete, by_name, pending (null, or {path, total}), passed_over [<skip>] (the first 100),
        passed_over_total
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "paths", metavar="PATH", nargs="*", help="a file, folder, glob or -; default: mining.paths, else OpenClaw's"
        )
        add("--full", action="store_true", help="read from the start; nothing is counted twice")
        add(
            "--limit", metavar="N", type=positive_int, help="judge at most N exchanges; the next run goes on from there"
        )
        add("--pending", metavar="FILE", help="write the candidates as JSON, for another agent to judge")

    def takes_in_files(self, arguments: Namespace) -> bool:
        return True

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        from acc_guard._llm import Models
        from acc_guard._transcripts import mining

        repository, places = context.repository, context.places
        if not (paths := arguments.paths or mining.default_paths(repository.settings, places)):
            raise InputError(_NO_PATHS)
        pending = None if arguments.pending is None else _PendingFile(arguments.pending, places.store)
        with Progress("Mining") as progress:
            mined = mining.mine(
                repository,
                places,
                paths,
                models=Models(timeout=repository.settings.models.timeout_seconds),
                listener=progress,
                full=arguments.full,
                limit=arguments.limit,
                pending=pending.write if pending else None,
            )
        if pending and pending.path is None:
            return None
        written = {"path": str(pending.path), "total": pending.total} if pending else None
        return {
            **asdict(mined),
            "pending": written,
            "passed_over": progress.listed,
            "passed_over_total": progress.total,
        }

    def show(self, screen: Screen, result: Json) -> None:
        exchanges, files = counted(result["exchanges"], "exchange"), counted(result["files"], "file")
        screen.say(f"Judged {exchanges} in {files}, and found {counted(result['corrections'], 'new correction')}.")
        screen.field("Patterns", wording.breakdown(dict(sorted(result["by_name"].items(), key=lambda row: -row[1]))))
        for label, name, what in (
            ("Dismissed", "dismissed", "in which a model saw no correction"),
            ("Unanswered", "unanswered", "that the rules decided, since every model failed"),
            ("Left out", "already_imported", "from before the imported watermark; --full reads those too"),
            ("Dropped", "dropped", "of the oldest doubtful ones, since the queue is full; --full finds those again"),
        ):
            screen.field(label, f"{result[name]:,} {what}" if result[name] else None)
        if pending := result["pending"]:
            screen.field("Pending", f"{counted(pending['total'], 'exchange')} in {pending['path']}", whole=True)
        screen.passed_over(result["passed_over"], result["passed_over_total"])
        if result["waiting"]:
            screen.say(wording.awaiting_review(result["waiting"]))
        if not result["complete"]:
            screen.say("The limit was reached. The next run, without --full, goes on from there.")


class _PendingFile:
    """Represents the file in which ``--pending`` hands candidates to another agent.

    Its path is checked before mining, since a run that could not write it would have moved the watermarks already.
    """

    def __init__(self, name: str, store: Path) -> None:
        self.path = None if name in STANDARD_STREAM else path_of(name)
        """This is None for standard output."""
        self.total = 0
        if self.path and (fault := _why_unwritable(Path(os.path.realpath(self.path)), store)):
            raise InputError(f"--pending: {self.path}: {fault}")

    def write(self, candidates: Iterable[Turn]) -> None:
        rows = [
            {"id": turn.id, "assistant_text": turn.assistant_text, "user_text": turn.user_text}
            | {"timestamp": to_json(turn.at)}
            for turn in candidates
        ]
        self.total, text = len(rows), json.dumps(rows, ensure_ascii=False, indent=2) + "\n"
        if self.path is None:
            sys.stdout.write(text)
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--pending: {self.path}: {error.strerror}") from None
        with private_file(self.path) as file:
            file.write(text.encode())


def _why_unwritable(path: Path, store: Path) -> str | None:
    if path.is_dir():
        return "this is a folder"
    if is_stores_own(path, store):
        return "this is one of the store's own files"
    if path.is_file() and _is_transcript(path):
        return "this is a transcript, and it would be replaced"
    if path.exists() and not path.is_file():
        return None
    folder = next(each for each in path.parents if each.exists())
    return None if folder.is_dir() and os.access(folder, os.W_OK) else f"nothing can be written in {folder}"


def _is_transcript(path: Path) -> bool:
    from acc_guard._transcripts import entries, reading

    try:
        return any(True for _ in reading.entries(path, entries.Listener()))
    except InputError:
        return False


_TURN_FIELDS = ("id", "at", "agent", "scope", "assistant_text", "user_text", "status", "judge", "name", "mitigation")
_ASSISTANT_SHOWN = 240


class ReviewTurns(Command):
    example = "acc-guard mine review --accept 91c4e2 --pattern wrong_timezone"
    json_fields = "accepted, rejected and turns [<turn>], total"

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--accept", metavar="ID", nargs="+", action="extend", default=[], help="count these as corrections")
        add("--reject", metavar="ID", nargs="+", action="extend", default=[], help="these are none; takes a count back")
        add("--pattern", metavar="NAME", help="the pattern of those accepted; default: the guess that is listed")
        add("--mitigation", metavar="TEXT", help="how to avoid those accepted; it replaces the pattern's earlier one")
        add("--all", action="store_true", help="list every turn, not only the ten that matter most")
        add_scope(parser)

    def run(self, context: Context, arguments: Namespace) -> Json:
        _check_review(arguments)
        repository, stored = context.repository, turns.stored(context.repository)
        # Every id is resolved before anything changes, so that a mistyped one changes nothing.
        accepted, rejected = (
            {turn.id: turn for turn in (context.find(id_, stored, "turn") for id_ in ids)}
            for ids in (arguments.accept, arguments.reject)
        )
        if both := sorted(accepted.keys() & rejected.keys()):
            raise InputError(f"{both[0]} is both accepted and rejected")
        verdicts = [replace(turn, status=NO_CORRECTION, mitigation="") for turn in rejected.values()]
        verdicts += [_accepted(turn, arguments) for turn in accepted.values()]
        judged = [
            turns.settle(repository, replace(turn, judge="person")) for turn in sorted(verdicts, key=lambda t: t.at)
        ]
        context.mention_missing_store()
        listed = turns.stored(repository) if judged else stored
        listed = [turn for turn in listed if context.agent in (None, turn.agent)]
        if not arguments.all:
            queue = turns.review_queue(
                repository, [each for each in listed if each.status == WAITING and not each.sampled]
            )
            listed = [turn for turn in listed if turn in queue or _needs_a_label(turn)]
        return {
            "accepted": [_turn_json(turn) for turn in judged if turn.id in accepted],
            "rejected": [_turn_json(turn) for turn in judged if turn.id in rejected],
            "total": len(listed),
            "turns": list(map(_turn_json, listed)),
        }

    def show(self, screen: Screen, result: Json) -> None:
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


def _needs_a_label(turn: Turn) -> bool:
    """Return whether the turn was drawn for calibration, which needs its label even if the rules are sure."""
    return turn.sampled and (turn.status == WAITING or turn.judge == "rules")


def _check_review(arguments: Namespace) -> None:
    if not arguments.accept and (arguments.pattern is not None or arguments.mitigation is not None):
        raise InputError("--pattern and --mitigation go with --accept ID")
    if arguments.pattern is not None and failure_named(arguments.pattern) is None:
        raise InputError("--pattern: a name needs a letter or a digit")


def _accepted(turn: Turn, arguments: Namespace) -> Turn:
    # Accepting a turn says nothing of a model's mitigation, which must not pass for a person's.
    return replace(turn, status=CORRECTION, name=arguments.pattern or turn.name, mitigation=arguments.mitigation or "")


def _turn_json(turn: Turn) -> Json:
    return {name: to_json(getattr(turn, name)) for name in _TURN_FIELDS} | {"path": turn.file, "line": turn.line}


def _show_turn(screen: Screen, turn: Json) -> None:
    verdict = {WAITING: "waiting", CORRECTION: "a correction"}.get(turn["status"], "no correction")
    judge = "" if turn["status"] == WAITING else f" (judge: {turn['judge']})"
    screen.say(f"{turn['id']} at {wording.moment(turn['at'])}: {verdict}{judge}")
    screen.field("Scope", "" if turn["scope"] == OWNER else turn["scope"], indent=2)
    said = turn["assistant_text"]
    screen.field("Assistant", said if len(said) <= _ASSISTANT_SHOWN else f"...{said[-_ASSISTANT_SHOWN:]}", indent=2)
    screen.field("User", turn["user_text"], indent=2)
    screen.field("Name", turn["name"] if turn["status"] != NO_CORRECTION else "", indent=2)
    screen.field("Mitigation", turn["mitigation"], indent=2)
    screen.field("From", turn["path"] + (f":{turn['line']}" if turn["line"] else ""), indent=2, whole=True)
    screen.gap()


_SAMPLE = 50
_MAX_SAMPLE = 2000


class Calibrate(Command):
    example = "acc-guard mine calibrate --sample 100"
    json_fields = """
        dry_run, total, cues [{id, phrase, status, reason}]. Without --list or --drop each cue also has was, and there
        are sample {exchanges, already_imported, drawn, labelled, unanswered, unlabelled}, labels {total, corrections,
        scored}, before and after {precision, recall, found, false_alarms, missed}, caveats [{code, message}],
        passed_over [<skip>] (the first 100), passed_over_total
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("paths", metavar="PATH", nargs="*", help="transcripts to draw from; default: those that `mine` reads")
        add(
            "--sample",
            metavar="N",
            type=_sample_size,
            help=f"how many exchanges to draw; default: {_SAMPLE}; 0 draws none",
        )
        add("--dry-run", action="store_true", help="store nothing; models are still asked")
        instead = parser.add_mutually_exclusive_group().add_argument
        instead("--list", action="store_true", help="only list the cues")
        instead("--drop", metavar="CUE", nargs="+", action="extend", help="only drop these for good, by id or phrase")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._transcripts import calibration, cue_choice

        if not (arguments.list or arguments.drop):
            return _calibrate(context, arguments)
        if arguments.paths or arguments.sample is not None:
            raise InputError("--list and --drop take no PATH and no --sample")
        if arguments.drop:
            listed = cue_choice.drop(context.repository, arguments.drop, dry_run=arguments.dry_run)
        else:
            context.mention_missing_store()
            listed = cue_choice.stored(context.repository)
        return {"dry_run": arguments.dry_run, "total": len(listed), "cues": list(map(calibration.cue_json, listed))}

    def show(self, screen: Screen, result: Json) -> None:
        if "sample" in result:
            _show_figures(screen, result)
            screen.gap()
        for cue in result["cues"]:
            change = {cue["status"]: "", None: " (new)"}.get(was := cue.get("was", cue["status"]), f" (was {was})")
            screen.say(f'{cue["id"]} "{cue["phrase"]}": {cue["status"]}{change}')
            screen.say(cue["reason"], indent=2)
        if not result["cues"]:
            screen.say("No cue was learned." if "sample" in result else "No cues.")
        for caveat in result.get("caveats", ()):
            screen.gap()
            screen.say(caveat["message"])
        if result["dry_run"]:
            screen.say("This was a dry run: nothing was stored.")


def _sample_size(text: str) -> int:
    if not text.isdecimal() or int(text) > _MAX_SAMPLE:
        raise ArgumentTypeError(f"must be a whole number from 0 to {_MAX_SAMPLE}")
    return int(text)


def _calibrate(context: Context, arguments: Namespace) -> Json:
    from acc_guard._llm import Models
    from acc_guard._transcripts import calibration, mining

    repository, size = context.repository, _SAMPLE if arguments.sample is None else arguments.sample
    paths = (arguments.paths or mining.default_paths(repository.settings, context.places)) if size else []
    models = Models(timeout=repository.settings.models.timeout_seconds)
    with Progress("Sampling") as progress:
        exchanges, agent = calibration.read_exchanges(paths, progress), context.places.agent
        done = calibration.calibrate(repository, agent, exchanges, size, models=models, dry_run=arguments.dry_run)
    return {"dry_run": arguments.dry_run, **done, "passed_over": progress.listed, "passed_over_total": progress.total}


def _show_figures(screen: Screen, result: Json) -> None:
    sample, labels = result["sample"], result["labels"]
    if sample["exchanges"]:
        screen.field("Drawn", f"{sample['drawn']:,} of {counted(sample['exchanges'], 'exchange')}")
    if sample["already_imported"]:
        screen.field("Left out", f"{sample['already_imported']:,} from before the imported watermark")
    if sample["labelled"] or sample["unanswered"]:
        screen.field("Models", wording.breakdown({name: sample[name] for name in ("labelled", "unanswered")}))
    corrections = counted(labels["corrections"], "correction")
    scored = f"; scored on the {labels['scored']:,} drawn at random" * (labels["scored"] < labels["total"])
    screen.field("Labels", f"{counted(labels['total'], 'turn')}, with {corrections}{scored}")
    for name in ("before", "after"):
        score = result[name]
        precision, recall = (_share(score["found"], score[other]) for other in ("false_alarms", "missed"))
        screen.field(name.capitalize(), f"precision {precision}, recall {recall}")
    screen.passed_over(result["passed_over"], result["passed_over_total"])


def _share(found: int, others: int) -> str:
    return f"{found / (found + others):.2f} ({found} of {found + others})" if found + others else "unknown"
