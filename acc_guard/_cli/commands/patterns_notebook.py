"""``acc-guard patterns notebook``."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from acc_guard import _clock
from acc_guard._cli.lookup import find
from acc_guard._failures.redact import printable, redact
from acc_guard._records.codec import to_json
from acc_guard._records.errors import InputError
from acc_guard._records.pattern import STATUSES, WHYS, Problem, Severity, chain, padded, problem_id

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_MAX_TEXT = 16_000
_SEVERITIES = {**{each.value: each for each in Severity}, **dict(zip(("low", "medium", "high"), Severity, strict=True))}
_OPTIONS = ("title", "date", "severity", "symptom", "why", "set_why", "fix", "prevention", "status", "pattern")
_ACTIONS = {
    "list": ("", ("severity", "status")),
    "show": ("N", ()),
    "add": ("TITLE", _OPTIONS[1:]),
    "edit": ("N", _OPTIONS),
    "markdown": ("", ()),
}
"""Each one's argument and options."""
_SHOWN = "id number title date severity symptoms whys fix prevention status notes pattern draft updated"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [list | show N | add TITLE | edit N | markdown] [options]"
    # Or an option between `add` and the title would end the positional arguments.
    parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]
    add = parser.add_argument
    add(
        "action",
        nargs="?",
        default="list",
        choices=_ACTIONS,
        metavar="ACTION",
        help="one of those above; default: list",
    )
    add("subject", nargs="?", metavar="N|TITLE", help="an entry's number, or a new entry's title")
    add("--title", metavar="TEXT", help="a new title")
    add("--date", metavar="DATE", help="such as 2026-03-02; default: now")
    levels = f"one of {', '.join(_SEVERITIES)}; default: warning; also filters the list"
    add("--severity", type=str.lower, choices=_SEVERITIES, metavar="LEVEL", help=levels)
    add("--symptom", action="append", metavar="TEXT", help="what was seen; may be repeated; replaces earlier ones")
    add("--why", action="append", metavar="TEXT", help="a cause; may be repeated, in order; replaces the chain")
    add("--set-why", action="append", nargs=2, metavar=("N", "TEXT"), help="answer one why and leave the others")
    add("--fix", metavar="TEXT", help="what put it right")
    add("--prevention", metavar="TEXT", help="what keeps it from coming back")
    add("--status", type=str.lower, choices=STATUSES, help="default: open; also filters the list")
    add("--pattern", metavar="PATTERN", help="link it to a pattern, in place of that one's draft")


def run(context: Context, arguments: Namespace) -> Json | None:
    _check_usage(arguments)
    if arguments.action == "add":
        return {"problem": _view(_add(context, arguments))}
    problems = context.repository.notebook.all()
    if arguments.action in ("show", "edit"):
        problem = _numbered(context, arguments.subject, problems)
        return {"problem": _view(_edit(context, problem, arguments) if arguments.action == "edit" else problem)}
    context.mention_missing_store()
    if arguments.action == "markdown":
        return _markdown(problems, as_json=arguments.json)
    severity = _SEVERITIES.get(arguments.severity)
    chosen = [
        each for each in problems if severity in (None, each.severity) and arguments.status in (None, each.status)
    ]
    return {"total": len(chosen), "problems": list(map(_view, chosen))}


def show(screen: Screen, result: Json) -> None:
    if "problem" in result:
        _show_entry(screen, result["problem"])
        return
    for each in result["problems"]:
        facts = f"{each['date'][:10]}, {each['severity']}, {each['status']}{', draft' * each['draft']}"
        screen.field(f"Problem {each['number']:03} ", f"{each['title']} ({facts})")
    if not result["problems"]:
        screen.say(
            "No entries. `acc-guard patterns notebook add TITLE` makes one, and a critical pattern gets a draft."
        )


def _show_entry(screen: Screen, problem: Json) -> None:
    screen.field(f"Problem {problem['number']:03} ", problem["title"])
    screen.field("Id", problem["id"])
    screen.field("Date", problem["date"][:10])
    screen.field("Severity", problem["severity"], whole=True)
    for symptom in problem["symptoms"]:
        screen.field("Symptom", symptom)
    for place, why in enumerate(problem["whys"], 1):
        screen.field(f"Why {place}", why or "(open)")
    for name in ("fix", "prevention"):
        for index, line in enumerate(problem[name].split("\n")):
            screen.field("" if index else name.capitalize(), line)
    for label, text in problem["notes"].items():
        screen.field("Note", f"{label}: {text}")
    screen.field("Status", problem["status"] + " (a draft, which follows its pattern)" * problem["draft"])
    screen.field("Pattern", problem["pattern"])


def _view(problem: Problem) -> Json:
    return {name: to_json(getattr(problem, name)) for name in _SHOWN.split()} | {"whys": padded(problem.whys)}


def _markdown(problems: list[Problem], *, as_json: bool) -> Json | None:
    from acc_guard._workspace.notebook_document import render

    if as_json:
        return {"markdown": render(problems)}
    # In any other encoding a character that does not fit would be changed, and the entry would count as edited.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(encoding="utf-8")
    sys.stdout.write(render(problems))
    return None


def _check_usage(arguments: Namespace) -> None:
    action, (subject, allowed) = arguments.action, _ACTIONS[arguments.action]
    given = [name for name in _OPTIONS if getattr(arguments, name) is not None]
    if bool(subject) != (arguments.subject is not None):
        fault = f"needs {subject}" if subject else "takes no argument"
    elif stray := [name for name in given if name not in allowed]:
        fault = f"does not take --{stray[0].replace('_', '-')}"
    elif action == "edit" and not given:
        fault = "needs an option that says what to change"
    else:
        return
    raise InputError(f"`{action}` {fault}; see `acc-guard patterns notebook --help`")


def _numbered(context: Context, wanted: str, problems: list[Problem]) -> Problem:
    match = re.fullmatch(r"#?(\d{1,12})", wanted.strip())
    for problem in problems:
        if problem.id == wanted or (match and problem.number == int(match[1])):
            return problem
    raise InputError(f"{context.places.store_name}: the notebook has no problem {redact(wanted)!r}")


def _add(context: Context, arguments: Namespace) -> Problem:
    arguments.title, now = arguments.subject, _clock.current.now()
    new = _changed(Problem(id=os.urandom(6).hex(), title="", date=now, updated=now), arguments)
    if not arguments.pattern:
        return context.repository.notebook.add(new)
    pattern = find(context, arguments.pattern, context.repository.patterns(), "pattern")
    new = replace(new, id=problem_id(pattern.id), pattern=pattern.id)
    there = context.repository.notebook.add(new if arguments.severity else replace(new, severity=pattern.severity))
    if there.draft:
        return context.repository.notebook.edit(there.id, lambda draft: _changed(draft, arguments))
    if there.updated != now:
        raise InputError(f"pattern {pattern.id} already has problem {there.number}; edit that one")
    return there


def _edit(context: Context, problem: Problem, arguments: Namespace) -> Problem:
    notebook = context.repository.notebook
    _changed(problem, arguments)  # A bad value must stop it before the entry is moved.
    if arguments.pattern is not None:
        link = (
            find(context, arguments.pattern, context.repository.patterns(), "pattern").id if arguments.pattern else None
        )
        if link != problem.pattern:
            problem = notebook.move(problem, problem_id(link) if link else os.urandom(6).hex(), link)
    return notebook.edit(problem.id, lambda current: _changed(current, arguments))


def _changed(problem: Problem, arguments: Namespace) -> Problem:
    given = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    values: dict[str, Any] = {name: _text(name, given[name]) for name in ("fix", "prevention") if name in given}
    if "title" in given:
        values["title"] = printable(_text("title", given["title"]))
        if not values["title"]:
            raise InputError("the title is empty")
    if "date" in given:
        values["date"] = _date(given["date"])
    if "symptom" in given:
        values["symptoms"] = tuple(filter(None, (_text("symptom", text) for text in given["symptom"])))
    whys = padded([_text("why", text) for text in given["why"]] if "why" in given else problem.whys)
    for place, text in given.get("set_why", ()):
        if place not in map(str, range(1, len(whys) + 1)):
            raise InputError(f"--set-why: {redact(place)!r} is not a number from 1 to {len(whys)}")
        whys[int(place) - 1] = _text("why", text)
    if len(given.get("why", ())) > max(WHYS, len(problem.whys)):
        raise InputError(f"--why: a chain has {WHYS} whys, and {len(given['why'])} are given")
    severity = _SEVERITIES.get(arguments.severity, problem.severity)
    return replace(problem, whys=chain(whys), severity=severity, status=arguments.status or problem.status, **values)


def _text(name: str, text: str) -> str:
    if len(text) > _MAX_TEXT:
        raise InputError(f"the {name} has {len(text):,} characters, and the limit is {_MAX_TEXT:,}")
    return redact(text, limit=sys.maxsize).strip()


def _date(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"--date: {redact(text)!r} is not a date such as 2026-03-02") from None
