"""Defines ``acc-guard audit``, which prints the totals, then the details, and last what to do."""

from argparse import ArgumentParser, Namespace

from acc_guard._cli import wording
from acc_guard._cli.audit import Audit, Learner
from acc_guard._cli.audit.findings import summary
from acc_guard._cli.audit.lists import Lists, Ranking, loops_in_words
from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_limit, page_path, write_page
from acc_guard._cli.progress import Progress
from acc_guard._cli.report.audit import audit_page
from acc_guard._cli.screen import Screen
from acc_guard._config.places import state_folder
from acc_guard._failures.untrusted import shortened
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError
from acc_guard._text import counted
from acc_guard._transcripts import mining, project_files, reading, turns

_ROWS, _JSON_ROWS = 5, 100
_EXCERPT, _ADVICE = 150, 400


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
        parser.add_argument("--learn", action="store_true", help="store the patterns, hints and corrections")
        add_limit(parser, f"the length of each list; default: {_ROWS}, or {_JSON_ROWS} with --json")
        parser.add_argument("--html", metavar="FILE", help="also write it as a page; - for standard output")

    def takes_in_files(self, arguments: Namespace) -> bool:
        return bool(arguments.learn)

    def run(self, context: Context, arguments: Namespace) -> Json | None:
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
        write_page(path, audit_page(result))
        return result if path else None

    def show(self, screen: Screen, result: Json) -> None:
        lists = Lists(result)
        screen.field("File", lists.only_file, whole=True)
        _show_totals(screen, result)
        if lists.tools:
            screen.heading("Failures by tool")
        for tool, failed, made in lists.tools:
            screen.field(f"{failed:,} of {made:,} ", tool, indent=2, whole=True)
        screen.more(len(result["failures"]["by_tool"]) - len(lists.tools))
        for ranking in lists.rankings:
            _show_ranking(screen, ranking)
        if lists.passed_over:
            screen.heading("Passed over")
        for line in lists.passed_over:
            screen.say(line, indent=2)
        screen.more(result["passed_over_total"] - len(lists.passed_over))
        _show_ranking(screen, lists.priorities)
        screen.remark(_closing_line(result))
        screen.field("Page", result["html"], whole=True)
        if result["lessons"]:
            screen.heading("Lessons to paste into AGENTS.md or CLAUDE.md")
        else:
            screen.say("There is no lesson for AGENTS.md yet: no repeated mistake has a proven fix.")
        for lesson in result["lessons"]:
            screen.command(f"- {lesson}", indent=0)


def _own_transcripts(context: Context) -> list[str]:
    """Return what ``mine`` reads by itself, and the sessions of coding agents in this project."""
    places = context.places
    found = mining.default_paths(context.repository.settings, places)
    if found := found + project_files.project_transcripts(places.workspace):
        return found
    raise InputError(
        f"{places.workspace}: this project has no transcript in {project_files.projects_folder()} (Claude Code) or "
        f"{state_folder()} (OpenClaw), nor of Codex or Gemini CLI; run this in the project's folder, or give a PATH"
    )


def _show_totals(screen: Screen, result: Json) -> None:
    calls, failures, claims, corrections = (result[name] for name in ("calls", "failures", "claims", "corrections"))
    days = " to ".join(dict.fromkeys(stamp[:10] for stamp in (result["first_seen"], result["last_seen"]) if stamp))
    read = f"{counted(result['runs'], 'run')} in {counted(result['files'], 'file')}"
    screen.field("Read", f"{read}, {days}" if days else read)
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
    if (in_loops := loops_in_words(result["loops"])) or failures["total"]:
        screen.field("Loops", in_loops.removesuffix(".") or "none")
    if (fixes := result["fixes"])["total"]:
        hinted = f", a hint for {counted(fixes['offered'], 'later failure')}" * bool(fixes["offered"])
        screen.field("Fixes", f"{fixes['total']:,} to learn from the agent's retries{hinted}")
    screen.field('"Done"', f"{claims['total']:,} doubtful, of {counted(claims['checked'], 'claim')}")
    screen.field("Corrections", f"{corrections['total']:,} sure, {corrections['doubtful']['total']:,} doubtful")


def _show_ranking(screen: Screen, ranking: Ranking) -> None:
    if ranking.rows:
        screen.heading(ranking.title)
    for index, row in enumerate(ranking.rows):
        if index and not row.unit:  # A priority is a paragraph of its own.
            screen.gap()
        label, advice = row.advice
        screen.field(f"{row.figure} {row.unit} ", row.title + f" ({row.category})" * bool(row.category), indent=2)
        screen.field("", row.example and f'"{shortened(row.example, _EXCERPT)}"', indent=2)
        screen.field("", advice and f"{label}: {shortened(advice, _ADVICE)}", indent=2)
        screen.field("", row.place, indent=2, whole=True)
    screen.more(ranking.left_out)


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
