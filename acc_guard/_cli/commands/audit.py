"""Defines ``acc-guard audit``, which prints the totals, then the details, and last what to do."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from acc_guard._cli import wording
from acc_guard._cli.audit import Audit, Learner
from acc_guard._cli.audit.findings import place_of, summary
from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import page_path, positive_int, write_page
from acc_guard._cli.screen import Screen
from acc_guard._failures.untrusted import shortened
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError
from acc_guard._text import counted

_ROWS, _JSON_ROWS = 5, 100


class AuditRuns(Command):
    example = "acc-guard audit --html audit.html"
    json_fields = """
        files, files_without_calls, runs, first_seen, last_seen, calls {total, by_tool, unanswered, refused,
        feedback}, failures {total, by_tool, by_category}, patterns {total, top [{id, tool, signature, category,
        count, runs, example, fix, <place>}]}, repeats {within_runs, across_runs}, fixes {total, offered}, loops
        {total, spared, good_refused, good_after_end, stalls, top [{tool, spared, good_refused, <place>}]}, claims
        {checked, total, by_name, top [{name, text, <place>}]}, corrections {total, by_name, top, and the same under
        doubtful}, priorities [{kind (failure, correction or claim), name, problem, example, next_step, <place>}],
        lessons (their texts, best first), learned (null, or {patterns, fixes, corrections, doubtful}), html,
        passed_over [<skip>] (the first 100), passed_over_total
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        help_text = "files, folders, globs, or -; default: the sessions of coding agents in this project"
        parser.add_argument("paths", metavar="PATH", nargs="*", help=help_text)
        parser.add_argument(
            "--learn", action="store_true", help="keep the patterns, hints and corrections in the store"
        )
        parser.add_argument(
            "--limit",
            metavar="N",
            type=positive_int,
            help=f"the length of each list; default: {_ROWS}, or {_JSON_ROWS} with --json",
        )
        parser.add_argument("--html", metavar="FILE", help="also write it as a page; - for standard output")

    def takes_in_files(self, arguments: Namespace) -> bool:
        return bool(arguments.learn)

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        from acc_guard._cli.progress import Progress
        from acc_guard._cli.report.audit import audit_page
        from acc_guard._transcripts import reading, turns

        # Before the work, so that a bad name is refused with nothing learned.
        path = None if arguments.html is None else page_path(arguments.html, with_json=arguments.json)
        repository, paths = context.repository, arguments.paths or _own_transcripts(context)
        learner = Learner(repository, context.places.agent) if arguments.learn else None
        audit = Audit(repository.settings, cues=turns.active_cues(repository), learner=learner)
        with Progress() as progress:
            audit.read_all(reading.find(paths, progress), arguments.paths, progress)
        if not audit.findings.totals["files"]:
            cause = "; {path}: {reason}".format_map(progress.listed[0]) if progress.listed else ""
            raise InputError(f"no transcript in {', '.join(paths[:3])}{cause}")
        limit = arguments.limit or (_JSON_ROWS if arguments.json else _ROWS)
        result = {
            **summary(audit.findings, limit),
            "lessons": [lesson.text for lesson in audit.lessons()[:limit]],
            "learned": learner.learned if learner else None,
            "passed_over": progress.listed,
            "passed_over_total": progress.total,
            "html": path and str(path),
        }
        if arguments.html is None:
            return result
        write_page(path, audit_page(*_with_short_paths(result)))
        return result if path else None

    def show(self, screen: Screen, result: Json) -> None:
        result, only_file = _with_short_paths(result)
        screen.field("File", only_file, whole=True)
        _show_totals(screen, result)
        _show_tools(screen, result)
        _show_causes(screen, result["patterns"])
        _show_loops(screen, result["loops"])
        _show_examples(screen, 'Doubtful "done" claims', result["claims"], quote=False)
        _show_examples(screen, "Corrections", result["corrections"], quote=True)
        _show_examples(screen, "Doubtful corrections", result["corrections"]["doubtful"], quote=True)
        _show_passed_over(screen, result["passed_over"], result["passed_over_total"])
        _show_priorities(screen, result["priorities"])
        screen.remark(_closing_line(result))
        screen.field("Page", result["html"], whole=True)
        _show_lessons(screen, result["lessons"])


def _own_transcripts(context: Context) -> list[str]:
    """Return what ``mine`` reads by itself, and the sessions of coding agents in this project."""
    from acc_guard._config.places import state_folder
    from acc_guard._transcripts import mining, project_files

    places = context.places
    found = mining.default_paths(context.repository.settings, places)
    if found := found + project_files.project_transcripts(places.workspace):
        return found
    raise InputError(
        f"{places.workspace}: this project has no transcript in {project_files.projects_folder()} (Claude Code) or "
        f"{state_folder()} (OpenClaw), nor of Codex or Gemini CLI; run this in the project's folder, or give a PATH"
    )


_EXCERPT = 150
_TOOLS = 5
_PASSED_OVER = 5


def _with_short_paths(result: Json) -> tuple[Json, str | None]:
    """Return the result with paths that start at the working directory.

    A single file that lies elsewhere goes by its name. Its path is returned too, so that it can be shown once.
    """
    here, only_file = Path.cwd(), None

    def relative(path: str) -> str:
        return str(Path(path).relative_to(here)) if here in Path(path).parents else path

    def short(path: str) -> str:
        nonlocal only_file
        if result["files"] > 1 or relative(path) != path or not Path(path).is_absolute():
            return relative(path)
        only_file = path
        return Path(path).name

    # What was passed over may be another file.
    found = _paths_by(short, {**result, "passed_over": []})
    return {**found, "passed_over": _paths_by(relative, result["passed_over"])}, only_file


def _paths_by(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, list):
        return [{**each, "path": change(each["path"])} if isinstance(each, dict) else each for each in value]
    return {name: _paths_by(change, each) for name, each in value.items()} if isinstance(value, dict) else value


def _show_totals(screen: Screen, result: Json) -> None:
    calls, failures, loops, claims = (result[name] for name in ("calls", "failures", "loops", "claims"))
    days = " to ".join(dict.fromkeys(stamp[:10] for stamp in (result["first_seen"], result["last_seen"]) if stamp))
    screen.field(
        "Read", f"{counted(result['runs'], 'run')} in {counted(result['files'], 'file')}{', ' * bool(days)}{days}"
    )
    share = f" ({failures['total'] / calls['total']:.0%})" if failures["total"] * 100 >= calls["total"] > 0 else ""
    apart = [f"{calls['unanswered']:,} declined or unanswered"] * bool(calls["unanswered"])
    apart += [f"{calls['refused']:,} refused by the guard"] * bool(calls["refused"])
    if not calls["total"]:
        screen.field("Tool calls", "none could be read")
    else:
        failed = f"of which {failures['total']:,} failed{share}" if calls["by_tool"] else "none with a result to judge"
        if without := result["files_without_calls"]:
            apart.append(f"none could be read from {counted(without, 'file')}")
        screen.field("Tool calls", "; ".join([f"{calls['total']:,}, {failed}", *apart]))
    if feedback := calls["feedback"]:
        screen.field("Feedback", f"{feedback:,} more, such as failing tests, which are part of the work")
    screen.field("Classes", wording.breakdown(dict(sorted(failures["by_category"].items(), key=lambda kv: -kv[1]))))
    within, across = result["repeats"]["within_runs"], result["repeats"]["across_runs"]
    if failures["total"]:
        repeats = f"{within + across:,} had happened before: {within:,} within a run, {across:,} across runs"
        screen.field("Repeats", repeats if within + across else "none")
        spared, good = counted(loops["spared"], "failing call"), counted(loops["good_refused"], "good one")
        screen.field("Loops", f"the guard would have spared {spared} and refused {good}" if loops["total"] else "none")
    if (fixes := result["fixes"])["total"]:
        hinted = f", a hint for {counted(fixes['offered'], 'later failure')}" * bool(fixes["offered"])
        screen.field("Fixes", f"{fixes['total']:,} to learn from the agent's retries{hinted}")
    screen.field('"Done"', f"{claims['total']:,} doubtful, of {counted(claims['checked'], 'claim')}")
    screen.field(
        "Corrections",
        f"{result['corrections']['total']:,} sure, {result['corrections']['doubtful']['total']:,} doubtful",
    )


def _show_tools(screen: Screen, result: Json) -> None:
    if not (failed := result["failures"]["by_tool"]):
        return
    screen.heading("Failures by tool")
    shown = max(_TOOLS, len(result["patterns"]["top"]))
    for tool, count in islice(failed.items(), shown):
        screen.field(f"{count:,} of {result['calls']['by_tool'][tool]:,} ", tool, indent=2, whole=True)
    _show_rest(screen, len(failed) - shown)


def _show_causes(screen: Screen, patterns: Json) -> None:
    if patterns["top"]:
        screen.heading("Failures by cause")
    for each in patterns["top"]:
        screen.field(
            f"{each['count']:,} in {counted(each['runs'], 'run')} ", f"{each['tool']} ({each['category']})", indent=2
        )
        _show_detail(screen, _quoted(each["example"]))
        _show_detail(screen, each["fix"] and f"What worked: {_excerpt(each['fix'])}")
        _show_detail(screen, place_of(each), whole=True)
    _show_rest(screen, patterns["total"] - len(patterns["top"]))


def _show_loops(screen: Screen, loops: Json) -> None:
    if loops["top"] or loops["stalls"]:
        screen.heading("Loops")
    for each in loops["top"]:
        cost = f", but {counted(each['good_refused'], 'good call')} refused" * bool(each["good_refused"])
        screen.field(f"{each['spared']:,} spared ", each["tool"] + cost, indent=2)
        _show_detail(screen, place_of(each), whole=True)
    _show_rest(screen, loops["total"] - len(loops["top"]))
    if loops["good_after_end"]:
        lost = counted(loops["good_after_end"], "good call")
        screen.say(f"{lost} came after the guard would have ended the turn, had its warnings gone unheeded.", indent=2)
    if loops["stalls"]:
        stalls = counted(loops["stalls"], "stall")
        screen.say(f"{stalls} (the same calls, the same results) would have earned the model a note.", indent=2)


def _show_examples(screen: Screen, title: str, found: Json, *, quote: bool) -> None:
    if found["total"]:
        screen.heading(title)
    for each in found["top"]:
        screen.say(_quoted(each["text"]) if quote else _excerpt(each["text"]), indent=2)
        count = found["by_name"][each["name"]]
        screen.say(f"{each['name']}{f' (one of {count:,})' * (count > 1)} at {place_of(each)}", indent=4)
    _show_rest(screen, found["total"] - len(found["top"]))


def _show_passed_over(screen: Screen, passed: Sequence[Json], total: int) -> None:
    if passed:
        screen.heading("Passed over")
    for each in passed[:_PASSED_OVER]:
        screen.say(wording.skip_line(each), indent=2)
    _show_rest(screen, total - _PASSED_OVER)


def _show_priorities(screen: Screen, priorities: Sequence[Json]) -> None:
    if priorities:
        screen.heading("Most worth fixing")
    for rank, each in enumerate(priorities, 1):
        if rank > 1:
            screen.gap()
        headline, stop, detail = each["problem"].partition(". ")
        screen.say(f"{rank}. {headline}{stop}")
        screen.say(detail, indent=3)
        screen.field("Example", _excerpt(each["example"]), indent=3)
        screen.field("First at", place_of(each), indent=3, whole=True)
        screen.field("Next step", each["next_step"], indent=3)


def _show_lessons(screen: Screen, lessons: Sequence[str]) -> None:
    if not lessons:
        screen.say("There is no lesson for AGENTS.md yet: no repeated mistake has a proven fix.")
        return
    screen.heading("Lessons to paste into AGENTS.md or CLAUDE.md")
    for lesson in lessons:
        screen.command(f"- {lesson}", indent=0)


def _closing_line(result: Json) -> str:
    if (learned := result["learned"]) is None:
        has_lessons = result["failures"]["total"] or result["corrections"]["total"]
        return "Nothing was stored." + " --learn keeps the patterns, fixes and corrections." * bool(has_lessons)
    if not any(learned.values()):
        return "There was nothing new to learn."
    fixes = counted(learned["fixes"], "fix", "fixes")
    kept = f"{counted(learned['patterns'], 'pattern')}, {fixes} and {counted(learned['corrections'], 'correction')}"
    review = f" {learned['doubtful']:,} more to judge with `acc-guard mine review`." * bool(learned["doubtful"])
    return f"Learned {kept}; `acc-guard status` sums them up.{review}"


def _show_detail(screen: Screen, text: str | None, *, whole: bool = False) -> None:
    screen.field("", text, indent=2, whole=whole)


def _show_rest(screen: Screen, count: int) -> None:
    if count > 0:
        screen.say(f"and {count:,} more", indent=2)


def _quoted(text: str) -> str:
    return f'"{_excerpt(text)}"'


def _excerpt(text: str) -> str:
    return shortened(text, _EXCERPT)
