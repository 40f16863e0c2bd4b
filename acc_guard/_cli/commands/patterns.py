"""Defines the commands that count, list and resolve patterns, and the notebook of the problems behind them."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from acc_guard import _clock
from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_limit, add_run_scope, add_scope
from acc_guard._cli.screen import Screen
from acc_guard._dates import from_iso
from acc_guard._failures.redact import printable, redact
from acc_guard._guard import views
from acc_guard._memory import hardening, instructions
from acc_guard._memory.patterns import failure_named, redacted_text
from acc_guard._records.codec import OWNER, Json, to_json
from acc_guard._records.errors import InputError
from acc_guard._records.failure import Category, Failure
from acc_guard._records.pattern import STATUSES, WHYS, Pattern, Problem, Severity, padded_whys, problem_id, trimmed_whys


class Log(Command):
    example = 'acc-guard log --pattern wrong_timezone --mitigation "Ask for the time zone first."'
    json_fields = "pattern <pattern>"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--pattern", metavar="NAME", required=True, help="a name, or a pattern's id")
        parser.add_argument("--context", metavar="TEXT", help="what happened this time")
        parser.add_argument("--mitigation", metavar="TEXT", help="how to avoid it; it replaces the earlier one")
        add_run_scope(parser, "whose words these are; default: the operator's, which reach every scope")

    def run(self, context: Context, arguments: Namespace) -> Json:
        if (failure := _known_failure(context, arguments.pattern) or failure_named(arguments.pattern)) is None:
            raise InputError("--pattern: a name needs a letter or a digit")
        texts = {"context": redacted_text(arguments.context), "mitigation": redacted_text(arguments.mitigation)}
        return {"pattern": views.of_pattern(context.repository.log(failure, agent=context.places.agent, **texts))}

    def show(self, screen: Screen, result: Json) -> None:
        pattern = result["pattern"]
        screen.say(f"Logged {pattern['signature']} ({pattern['id']}): count {pattern['count']}, {pattern['severity']}.")
        screen.field("Regression", wording.regression(pattern))
        screen.field("Despite", pattern["failed_lesson"])
        if pattern["severity"] == "critical":
            change = "amends its rule, which is now flagged" if pattern["rules"] else "makes its lesson a rule"
            screen.say(f"`acc-guard rules harden {pattern['id']}` {change}.")


def _known_failure(context: Context, wanted: str) -> Failure | None:
    """Return the failure of the pattern whose id or signature is given, so that neither becomes a new name."""
    if not re.fullmatch(r"(?=.*[a-f])(?=.*\d)[0-9a-f]{6,16}|[0-9a-f]{12,16}", wanted):
        return None
    known = [each for each in context.repository.patterns() if each.id.startswith(wanted) or each.signature == wanted]
    if not known:
        return None
    pattern = context.find(wanted, known, "pattern")
    return Failure(
        category=pattern.category,
        transient=pattern.transient,
        signature=pattern.signature,
        message=pattern.example,
        tool=pattern.tool,
    )


class ListPatterns(Command):
    example = "acc-guard patterns --severity critical"
    json_fields = """
        total (before --limit), patterns [<pattern>]; without a filter also requests [{id, text, scope, corrections}]
        (what two or more corrections have asked for)
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tool", metavar="NAME", help="only this tool's")
        for option, kind, name in (("--category", Category, "CLASS"), ("--severity", Severity, "LEVEL")):
            choices = [member.value for member in kind]
            parser.add_argument(option, metavar=name, choices=choices, help=f"one of {', '.join(choices)}")
        add_limit(parser, "only the first N")
        which = parser.add_mutually_exclusive_group().add_argument
        which("--resolved", action="store_true", help="only the resolved ones, with their lessons")
        which("--all", action="store_true", help="the active and the resolved ones")
        add_scope(parser)

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        context.mention_missing_store()
        if not (context.store_exists or arguments.json):
            return None
        found = [
            pattern
            for pattern in context.repository.patterns()
            if (arguments.all or bool(pattern.resolved_at) == arguments.resolved)
            and arguments.tool in (None, pattern.tool)
            and arguments.category in (None, pattern.category)
            and arguments.severity in (None, pattern.severity)
        ]
        result = {"total": len(found), "patterns": [views.of_pattern(pattern) for pattern in found[: arguments.limit]]}
        if arguments.tool or arguments.category or arguments.severity or arguments.resolved:
            return result
        requests = [
            {"id": group.said.id, "text": group.said.text, "scope": group.said.scope, "corrections": group.corrections}
            for group in instructions.asked_for(instructions.stored(context.repository))
            if group.corrections >= instructions.ENOUGH
        ]
        return result | {"requests": requests[: arguments.limit]}

    def show(self, screen: Screen, result: Json) -> None:
        if result["patterns"]:
            screen.patterns(result["patterns"])
        else:
            screen.say("No patterns found.")
        if len(result["patterns"]) < result["total"]:
            screen.remark(f"Showing {len(result['patterns'])} of {result['total']}.")
        if requests := result.get("requests", ()):
            screen.heading("What corrections keep asking for")
        for each in requests:
            screen.say(f"{each['id']}  {wording.times(each['corrections'])}: {each['text']}")
            screen.field("Scope", None if each["scope"] == OWNER else each["scope"], indent=2)


class ShowPattern(Command):
    example = "acc-guard patterns show wrong_timezone"
    json_fields = """
        pattern <pattern>, problem (its notebook entry's number), fixes [<fix>], episodes [<episode>] (the latest
        five, newest first)
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="PATTERN", help="a pattern's name, signature or id, or the start of its id")
        add_scope(parser)

    def run(self, context: Context, arguments: Namespace) -> Json:
        return pattern_details(context, context.pattern(arguments.id))

    def show(self, screen: Screen, result: Json) -> None:
        pattern = result["pattern"]
        screen.record(pattern, "id tool signature category severity count first_seen last_seen resolved_at")
        screen.field("Calls", wording.calls(pattern))
        screen.field("Regression", wording.regression(pattern))
        screen.field("Despite", pattern["failed_lesson"])
        screen.record(pattern, "example next_action contexts")
        is_proposed = pattern["mitigation"] == pattern["proposal"]
        screen.field("A model says" if is_proposed else "Mitigation", pattern["mitigation"])
        if result["problem"]:
            screen.field("Notebook", f"`acc-guard patterns notebook show {result['problem']}`")
        if pattern["rules"]:
            screen.heading("Rule")
            screen.rules(pattern["rules"])
        if result["fixes"]:
            screen.heading("Fixes")
            screen.fixes(result["fixes"])
        for episode in result["episodes"]:
            _show_episode(screen, episode)


def pattern_details(context: Context, pattern: Pattern) -> Json:
    fixes = views.of_fixes(fix for fix in context.repository.fix_table.all() if fix.tool == pattern.tool)
    problem = context.repository.notebook.of_pattern(pattern.id)
    episodes = filter(context.shows, reversed(context.repository.episodes_of(pattern)))
    return {
        "pattern": views.of_pattern(pattern),
        "problem": problem.number if problem else None,
        "fixes": views.without_copies(fix for fix in fixes if fix["signature"] == pattern.signature),
        "episodes": list(map(views.of_episode, episodes)),
    }


def _show_episode(screen: Screen, episode: Json) -> None:
    screen.heading(f"Episode {episode['id']} of {wording.moment(episode['at'])}")
    screen.record(episode, "agent scope text task objective", indent=2)
    previous = None
    for position, attempt in enumerate(episode["attempts"], 1):
        error = "the same error" if attempt["error"] == previous else attempt["error"]
        outcome = "ok" if attempt["ok"] else f"failed: {error}"
        screen.field(f"Attempt {position}", f"{attempt['detail']} -> {outcome}", indent=2)
        previous = attempt["error"]
    screen.record(episode, "outcome evidence rule", indent=2)


class Resolve(Command):
    example = 'acc-guard patterns resolve wrong_timezone --lesson "Ask first."'
    json_fields = "cleared [<pattern>], and the counts active and resolved"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="PATTERN", nargs="?", help="close this one now, though it is not yet quiet")
        parser.add_argument("--lesson", metavar="TEXT", help="with PATTERN, what to remember of it")

    def run(self, context: Context, arguments: Namespace) -> Json:
        repository, lesson = context.repository, redacted_text(arguments.lesson) or None
        if arguments.lesson is not None and arguments.id is None:
            raise InputError("--lesson needs the PATTERN that it belongs to")
        patterns = repository.patterns()
        named = [] if arguments.id is None else [context.find(arguments.id, patterns, "pattern")]
        due = named or hardening.resolved_but_open(patterns)
        closed = hardening.close_patterns(repository, due, agent=context.places.agent, lesson=lesson)
        cleared = list(map(views.of_pattern, closed))
        context.mention_missing_store()
        closed_now = {pattern["id"] for pattern in cleared}
        active = sum(not (pattern.resolved_at or pattern.id in closed_now) for pattern in patterns)
        return {"cleared": cleared, "active": active, "resolved": len(patterns) - active}

    def show(self, screen: Screen, result: Json) -> None:
        for pattern in result["cleared"]:
            about = f"`{pattern['tool']}`: " if pattern["tool"] else ""
            screen.field("Cleared", f"{pattern['id']} {about}{pattern['example']}")
            screen.field("Last seen", wording.moment(pattern["last_seen"]), indent=2)
            screen.field("Lesson", pattern["mitigation"] or pattern["lesson"], indent=2)
        news = f"{len(result['cleared'])} cleared" if result["cleared"] else "Nothing has cleared since the last report"
        screen.say(f"{news}; {result['active']} active, {result['resolved']} resolved in all.")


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
"""Each action takes this argument and these options."""
_PROBLEM_FIELDS = "id number title date severity symptoms whys fix prevention status notes pattern draft updated"


class Notebook(Command):
    example = 'acc-guard patterns notebook add "Invoice sent twice" --why "The job ran twice."'
    json_fields = """
        total and problems [<problem>] for list; problem <problem> for show, add and edit; markdown for markdown
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = "%(prog)s [list | show N | add TITLE | edit N | markdown] [options]"
        # Otherwise an option between `add` and the title would end the positional arguments.
        parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]
        add = parser.add_argument
        add("action", nargs="?", default="list", choices=_ACTIONS, metavar="ACTION", help="as above; default: list")
        add("subject", nargs="?", metavar="N|TITLE", help="an entry's number, or a new entry's title")
        add("--title", metavar="TEXT", help="a new title")
        add("--date", metavar="DATE", help="such as 2026-03-02; default: now")
        levels = f"one of {', '.join(_SEVERITIES)}; default: warning; also filters the list"
        add("--severity", type=str.lower, choices=_SEVERITIES, metavar="LEVEL", help=levels)
        add("--symptom", action="append", metavar="TEXT", help="what was seen; may be repeated; replaces earlier ones")
        add("--why", action="append", metavar="TEXT", help="a cause; may be repeated, in order; replaces the chain")
        add("--set-why", action="append", nargs=2, metavar=("N", "TEXT"), help="answer one why and leave the others")
        add("--fixed-by", dest="fix", metavar="TEXT", help="what put it right")
        add("--prevention", metavar="TEXT", help="what keeps it from coming back")
        add("--status", type=str.lower, choices=STATUSES, help="default: open; also filters the list")
        add("--pattern", metavar="PATTERN", help="link it to a pattern, in place of that one's draft")

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        _check_usage(arguments)
        if arguments.action == "add":
            return {"problem": _problem_json(_add_problem(context, arguments))}
        problems = context.repository.notebook.all()
        if arguments.action in ("show", "edit"):
            problem = _numbered_problem(context, arguments.subject, problems)
            if arguments.action == "edit":
                problem = _edit_problem(context, problem, arguments)
            return {"problem": _problem_json(problem)}
        context.mention_missing_store()
        if arguments.action == "markdown":
            return _markdown(problems, as_json=arguments.json)
        severity = _SEVERITIES.get(arguments.severity)
        chosen = [p for p in problems if severity in (None, p.severity) and arguments.status in (None, p.status)]
        return {"total": len(chosen), "problems": list(map(_problem_json, chosen))}

    def show(self, screen: Screen, result: Json) -> None:
        if "problem" in result:
            _show_problem(screen, result["problem"])
            return
        for each in result["problems"]:
            facts = f"{each['date'][:10]}, {each['severity']}, {each['status']}{', draft' * each['draft']}"
            screen.field(f"Problem {each['number']:03} ", f"{each['title']} ({facts})")
        if not result["problems"]:
            screen.say("No entries. `acc-guard patterns notebook add TITLE` makes one; critical patterns get drafts.")


def _show_problem(screen: Screen, problem: Json) -> None:
    screen.field(f"Problem {problem['number']:03} ", problem["title"])
    screen.record(problem, "id date severity symptoms")
    for place, why in enumerate(problem["whys"], 1):
        screen.field(f"Why {place}", why or "(open)")
    for name in ("fix", "prevention"):
        for index, line in enumerate(problem[name].split("\n")):
            screen.field("" if index else name.capitalize(), line)
    for label, text in problem["notes"].items():
        screen.field("Note", f"{label}: {text}")
    screen.field("Status", problem["status"] + " (a draft, which follows its pattern)" * problem["draft"])
    screen.field("Pattern", problem["pattern"])


def _problem_json(problem: Problem) -> Json:
    fields = {name: to_json(getattr(problem, name)) for name in _PROBLEM_FIELDS.split()}
    return fields | {"whys": padded_whys(problem.whys)}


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
        fault = f"does not take --{'fixed-by' if stray[0] == 'fix' else stray[0].replace('_', '-')}"
    elif action == "edit" and not given:
        fault = "needs an option that says what to change"
    else:
        return
    raise InputError(f"`{action}` {fault}; see `acc-guard patterns notebook --help`")


def _numbered_problem(context: Context, wanted: str, problems: list[Problem]) -> Problem:
    match = re.fullmatch(r"#?(\d{1,12})", wanted.strip())
    for problem in problems:
        if problem.id == wanted or (match and problem.number == int(match[1])):
            return problem
    raise InputError(f"{context.places.store_name}: the notebook has no problem {redact(wanted)!r}")


def _add_problem(context: Context, arguments: Namespace) -> Problem:
    arguments.title, now = arguments.subject, _clock.current.now()
    new = _changed(Problem(id=os.urandom(6).hex(), title="", date=now, updated=now), arguments)
    if not arguments.pattern:
        return context.repository.notebook.add(new)
    pattern = context.pattern(arguments.pattern)
    new = replace(new, id=problem_id(pattern.id), pattern=pattern.id)
    there = context.repository.notebook.add(new if arguments.severity else replace(new, severity=pattern.severity))
    if there.draft:
        return context.repository.notebook.edit(there.id, lambda draft: _changed(draft, arguments))
    if there.updated != now:
        raise InputError(f"pattern {pattern.id} already has problem {there.number}; edit that one")
    return there


def _edit_problem(context: Context, problem: Problem, arguments: Namespace) -> Problem:
    notebook = context.repository.notebook
    _changed(problem, arguments)  # A bad value must stop it before the entry is moved.
    if arguments.pattern is not None:
        link = context.pattern(arguments.pattern).id if arguments.pattern else None
        if link != problem.pattern:
            problem = notebook.move(problem, problem_id(link) if link else os.urandom(6).hex(), link)
    return notebook.edit(problem.id, lambda current: _changed(current, arguments))


def _changed(problem: Problem, arguments: Namespace) -> Problem:
    """Return the problem with the changes that the options ask for."""
    given = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    values: dict[str, Any] = {name: _checked_text(name, given[name]) for name in ("fix", "prevention") if name in given}
    if "title" in given:
        values["title"] = printable(_checked_text("title", given["title"]))
        if not values["title"]:
            raise InputError("the title is empty")
    if "date" in given:
        values["date"] = _parse_date(given["date"])
    if "symptom" in given:
        values["symptoms"] = tuple(filter(None, (_checked_text("symptom", text) for text in given["symptom"])))
    whys = padded_whys([_checked_text("why", text) for text in given["why"]] if "why" in given else problem.whys)
    for place, text in given.get("set_why", ()):
        if place not in map(str, range(1, len(whys) + 1)):
            raise InputError(f"--set-why: {redact(place)!r} is not a number from 1 to {len(whys)}")
        whys[int(place) - 1] = _checked_text("why", text)
    if len(given.get("why", ())) > max(WHYS, len(problem.whys)):
        raise InputError(f"--why: a chain has {WHYS} whys, and {len(given['why'])} are given")
    severity, status = _SEVERITIES.get(arguments.severity, problem.severity), arguments.status or problem.status
    return replace(problem, whys=trimmed_whys(whys), severity=severity, status=status, **values)


def _checked_text(name: str, text: str) -> str:
    if len(text) > _MAX_TEXT:
        raise InputError(f"the {name} has {len(text):,} characters, and the limit is {_MAX_TEXT:,}")
    return redact(text, limit=sys.maxsize).strip()


def _parse_date(text: str) -> datetime:
    try:
        return from_iso(text.strip()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"--date: {redact(text)!r} is not a date such as 2026-03-02") from None
