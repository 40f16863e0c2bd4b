"""Shows an audit's findings on the terminal and on a page. Both say the same, from one set of lists."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from acc_guard._cli import wording
from acc_guard._cli.report import page
from acc_guard._cli.report.page import Content, card, more, prose, quoted, section
from acc_guard._cli.screen import Screen
from acc_guard._failures.untrusted import shortened
from acc_guard._records.codec import Json
from acc_guard._text import counted

_TOOLS = _PASSED_OVER = 5
_EXCERPT, _ADVICE = 150, 400
_LESSONS = "Lessons to paste into AGENTS.md or CLAUDE.md"


class _Row(NamedTuple):
    figure: str
    unit: str
    title: str
    place: str = ""
    example: str = ""
    advice: str = ""


class _Ranking(NamedTuple):
    title: str
    rows: list[_Row]
    total: int


def show_audit(screen: Screen, audit: Json) -> None:
    """Print the totals, then the details, and last what to do."""
    for label, text in _totals(audit):
        screen.field(label, text)
    for title, rows, total in _rankings(audit):
        screen.heading(title)
        for row in rows:
            screen.field(f"{row.figure} {row.unit} ", row.title, indent=2)
            screen.field("", row.example and f'"{shortened(row.example, _EXCERPT)}"', indent=2)
            screen.field("", shortened(row.advice, _ADVICE), indent=2)
            screen.field("", row.place, indent=2, whole=True)
        screen.more(total - len(rows))
    screen.remark(_closing_line(audit))
    screen.field("Page", audit["html"], whole=True)
    if audit["lessons"]:
        screen.heading(_LESSONS)
    else:
        screen.say("There is no lesson for AGENTS.md yet: no repeated mistake has a proven fix.")
    for lesson in audit["lessons"]:
        screen.command(f"- {lesson}", indent=0)


def audit_page(audit: Json) -> str:
    (_, read), (_, calls), *others = _totals(audit)
    headline, _, apart = calls.partition("; ")
    totals = page.fields(*((label, text and prose(text)) for label, text in others))
    lessons = [page.example(f"- {lesson}", 600) for lesson in audit["lessons"]]
    return page.document(
        "audit",
        read,
        page.lead_section("What would the guard have found?", f"Tool calls: {headline}", apart, totals),
        section(_LESSONS, None, card(None, lessons)) if lessons else None,
        map(_section, sorted(_rankings(audit), key=lambda each: each.title != "Most worth fixing")),
        footer="No tool was run, and no model was asked.",
    )


def _section(ranking: _Ranking) -> Content:
    entries = (
        page.entry(
            row.figure,
            row.unit,
            prose(row.title),
            row.example and page.example(row.example),
            page.tag("p", prose(row.advice)),
            page.muted(quoted(row.place)),
        )
        for row in ranking.rows
    )
    return section(ranking.title, None, entries, more(ranking.total - len(ranking.rows), "`--limit N` lists more."))


def _totals(audit: Json) -> Iterator[tuple[str, str]]:
    failures, claims, corrections = audit["failures"], audit["claims"], audit["corrections"]
    days = f", {wording.days(audit['first_seen'], audit['last_seen'])}" if audit["first_seen"] else ""
    yield "Read", f"{counted(audit['runs'], 'run')} in {counted(audit['files'], 'file')}{days}"
    yield "Tool calls", _calls(audit)
    if feedback := audit["calls"]["feedback"]:
        yield "Feedback", f"{feedback:,} more, such as failing tests, which are part of the work"
    yield "Classes", wording.breakdown(dict(sorted(failures["by_category"].items(), key=lambda each: -each[1])))
    within, across = audit["repeats"]["within_runs"], audit["repeats"]["across_runs"]
    if within or across:
        yield "Repeats", f"{within + across:,} had happened before: {within:,} within a run, {across:,} across runs"
    yield "Loops", _loops(audit["loops"])
    if (fixes := audit["fixes"])["total"]:
        hinted = f", a hint for {counted(fixes['offered'], 'later failure')}" * bool(fixes["offered"])
        yield "Fixes", f"{fixes['total']:,} to learn from the agent's retries{hinted}"
    yield '"Done"', f"{claims['total']:,} doubtful, of {counted(claims['checked'], 'claim')}"
    yield "Corrections", f"{corrections['total']:,} sure, {corrections['doubtful']['total']:,} doubtful"


def _calls(audit: Json) -> str:
    calls, failed, without = audit["calls"], audit["failures"]["total"], audit["files_without_calls"]
    if not calls["total"]:
        return "none could be read"
    judged = f"of which {failed:,} failed ({page.percent(failed, calls['total'])})"
    parts = (
        f"{calls['total']:,}, {judged if calls['by_tool'] else 'none with a result to judge'}",
        calls["unanswered"] and f"{calls['unanswered']:,} declined or unanswered",
        calls["refused"] and f"{calls['refused']:,} refused by the guard",
        without and f"none could be read from {counted(without, 'file')}",
    )
    return "; ".join(filter(None, parts))


def _loops(loops: Json) -> str:
    """Return what the guard would have made of the loops and stalls, or nothing if there were none."""
    spared, good = counted(loops["spared"], "failing call"), counted(loops["good_refused"], "good one")
    lost, stalls = counted(loops["good_after_end"], "good call"), counted(loops["stalls"], "stall")
    sentences = {
        "total": f"The guard would have spared {spared} and refused {good}",
        "good_after_end": f"{lost} came after it would have ended the turn, had its warnings gone unheeded",
        "stalls": f"{stalls} (the same calls, the same results) would have earned the model a note",
    }
    return ". ".join(sentence for count, sentence in sentences.items() if loops[count])


def _rankings(audit: Json) -> list[_Ranking]:
    failed, made = audit["failures"]["by_tool"], audit["calls"]["by_tool"]
    tools = [_Row(f"{count:,}", f"of {made[tool]:,}", tool) for tool, count in failed.items()]
    skips = [_Row("", "", wording.skip_line(skip)) for skip in audit["passed_over"][:_PASSED_OVER]]
    priorities = [
        _Row(f"{rank}.", "", each["problem"], _place(each), each["example"], f"Next step: {each['next_step']}")
        for rank, each in enumerate(audit["priorities"], 1)
    ]
    rankings = (
        _Ranking("Failures by tool", tools[: max(_TOOLS, len(audit["patterns"]["top"]))], len(tools)),
        _ranking("Failures by cause", audit["patterns"], _cause),
        _ranking("Loops", audit["loops"], _loop),
        _said('Doubtful "done" claims', audit["claims"]),
        _said("Corrections", audit["corrections"]),
        _said("Doubtful corrections", audit["corrections"]["doubtful"]),
        _Ranking("Passed over", skips, audit["passed_over_total"]),
        _Ranking("Most worth fixing", priorities, 0),
    )
    return [ranking for ranking in rankings if ranking.rows]


def _ranking(title: str, found: Json, row_of: Callable[[Json], _Row]) -> _Ranking:
    return _Ranking(title, list(map(row_of, found["top"])), found["total"])


def _cause(cause: Json) -> _Row:
    title, fix = f"{cause['tool']} ({cause['category']})", f"What worked: {cause['fix']}" if cause["fix"] else ""
    return _Row(
        f"{cause['count']:,}", f"in {counted(cause['runs'], 'run')}", title, _place(cause), cause["example"], fix
    )


def _loop(loop: Json) -> _Row:
    cost = f", but {counted(loop['good_refused'], 'good call')} refused" * bool(loop["good_refused"])
    return _Row(f"{loop['spared']:,}", "spared", loop["tool"] + cost, _place(loop))


def _said(title: str, found: Json) -> _Ranking:
    def row_of(each: Json) -> _Row:
        return _Row(f"{found['by_name'][each['name']]:,}", "in all", each["name"], _place(each), each["text"])

    return _ranking(title, found, row_of)


def _place(found: Json) -> str:
    path = wording.short_path(found["path"])
    if found["session"]:
        return f"{path}, session {found['session']}, event {found['line']}"
    return f"{path}:{found['line']}" if found["line"] else path


def _closing_line(audit: Json) -> str:
    if (learned := audit["learned"]) is None:
        has_lessons = audit["failures"]["total"] or audit["corrections"]["total"]
        return "Nothing was stored." + " --learn keeps the patterns, fixes and corrections." * bool(has_lessons)
    if not any(learned.values()):
        return "There was nothing new to learn."
    fixes = counted(learned["fixes"], "fix", "fixes")
    kept = f"{counted(learned['patterns'], 'pattern')}, {fixes} and {counted(learned['corrections'], 'correction')}"
    review = f" {learned['doubtful']:,} more to judge with `acc-guard mine review`." * bool(learned["doubtful"])
    return f"Learned {kept}; `acc-guard status` sums them up.{review}"
