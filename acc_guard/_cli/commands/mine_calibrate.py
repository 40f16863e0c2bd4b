"""``acc-guard mine calibrate``."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import wording
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._records.turn import Cue
    from acc_guard._transcripts.calibration import Calibrated, Score

_SAMPLE = 50
_MAX_SAMPLE = 2000


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="*", help="transcripts to draw from; default: those that `mine` reads")
    add("--sample", metavar="N", type=_size, help=f"how many exchanges to draw; default: {_SAMPLE}; 0 draws none")
    add("--dry-run", action="store_true", help="store nothing; models are still asked")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="only list the cues")
    instead("--drop", metavar="CUE", nargs="+", action="extend", help="only drop these for good, by id or phrase")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._transcripts import cue_choice

    if not (arguments.list or arguments.drop):
        return _calibrate(context, arguments)
    if arguments.paths or arguments.sample is not None:
        raise InputError("--list and --drop take no PATH and no --sample")
    if arguments.drop:
        listed = cue_choice.drop(context.repository, arguments.drop, dry_run=arguments.dry_run)
    else:
        context.mention_missing_store()
        listed = cue_choice.stored(context.repository)
    return {"dry_run": arguments.dry_run, "total": len(listed), "cues": list(map(_cue, listed))}


def show(screen: Screen, result: Json) -> None:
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


def _size(text: str) -> int:
    if not text.isdecimal() or int(text) > _MAX_SAMPLE:
        raise ArgumentTypeError(f"must be a whole number from 0 to {_MAX_SAMPLE}")
    return int(text)


def _calibrate(context: Context, arguments: Namespace) -> Json:
    from acc_guard._cli.progress import Progress
    from acc_guard._llm.chain import Models
    from acc_guard._transcripts import calibration, mining, reading
    from acc_guard._transcripts.calibration import calibrate

    repository, size = context.repository, _SAMPLE if arguments.sample is None else arguments.sample
    paths = (arguments.paths or mining.default_paths(repository.settings, context.places)) if size else []
    models = Models(timeout=repository.settings.models.timeout_seconds)
    with Progress("Sampling") as progress:
        exchanges = calibration.read(reading.find(paths, progress), paths, progress)
        done = calibrate(repository, context.places.agent, exchanges, size, models=models, dry_run=arguments.dry_run)
    passed_over = {"passed_over": progress.listed, "passed_over_total": progress.total}
    return {"dry_run": arguments.dry_run, **_view(done), **passed_over}


def _view(done: Calibrated) -> Json:
    counts = ("exchanges", "already_imported", "drawn", "labelled", "unanswered")
    cues = [
        _cue(cue) | {"was": was.status if (was := done.was.get(cue.id)) else None}
        for cue in (fate.cue for fate in done.fates)
    ]
    return {
        "sample": {name: getattr(done.sample, name) for name in counts} | {"unlabelled": done.unlabelled},
        "labels": {"total": done.labels, "corrections": done.corrections, "scored": done.scored},
        "before": _score(done.before),
        "after": _score(done.after),
        "caveats": [caveat._asdict() for caveat in done.caveats],
        "total": len(cues),
        "cues": cues,
    }


def _cue(cue: Cue) -> Json:
    return {"id": cue.id, "phrase": cue.phrase, "status": cue.status, "reason": cue.reason}


def _score(score: Score) -> Json:
    return {"precision": score.precision, "recall": score.recall, **score._asdict()}


def _show_figures(screen: Screen, result: Json) -> None:
    from acc_guard._cli.progress import show_passed_over

    sample, labels = result["sample"], result["labels"]
    if sample["exchanges"]:
        screen.field("Drawn", f"{sample['drawn']:,} of {_text.number(sample['exchanges'], 'exchange')}")
    if sample["already_imported"]:
        screen.field("Left out", f"{sample['already_imported']:,} from before the imported watermark")
    if sample["labelled"] or sample["unanswered"]:
        screen.field("Models", wording.breakdown({name: sample[name] for name in ("labelled", "unanswered")}))
    corrections = _text.number(labels["corrections"], "correction")
    scored = f"; scored on the {labels['scored']:,} drawn at random" * (labels["scored"] < labels["total"])
    screen.field("Labels", f"{_text.number(labels['total'], 'turn')}, with {corrections}{scored}")
    for name in ("before", "after"):
        score = result[name]
        precision, recall = (_share(score["found"], score[other]) for other in ("false_alarms", "missed"))
        screen.field(name.capitalize(), f"precision {precision}, recall {recall}")
    show_passed_over(screen, result)


def _share(found: int, others: int) -> str:
    return f"{found / (found + others):.2f} ({found} of {found + others})" if found + others else "unknown"
