"""Draws the page of ``acc-guard audit --html``."""

from acc_guard._cli.audit.lists import Lists, Ranking, Row, loops_in_words
from acc_guard._cli.report import charts, page
from acc_guard._cli.report.page import Content, Html, Series, card, more, prose, quoted, section, tag
from acc_guard._records.codec import Json
from acc_guard._text import counted

_LONGER = "`--limit N` lists more."


def audit_page(audit: Json) -> str:
    lists, calls, failed = Lists(audit), audit["calls"]["total"], audit["failures"]["total"]
    period = f" · {page.days(audit['first_seen'], audit['last_seen'])}" if audit["first_seen"] else None
    headline = f"{failed:,} of {counted(calls, 'tool call')} failed" if calls else "No tool call could be read"
    if calls and not audit["calls"]["by_tool"]:
        headline = f"{counted(calls, 'tool call')}, none with a result to judge"
    repeats = f"{sum(audit['repeats'].values()):,} had happened before."
    lead = f"{repeats if failed else 'There is no failure to learn from.'} {loops_in_words(audit['loops'])}"
    lessons = [page.example(f"- {lesson}", 600) for lesson in audit["lessons"]]
    skips = [tag("p", quoted(line, 400)) for line in lists.passed_over]
    other_skips = more(audit["passed_over_total"] - len(skips), "")
    return page.document(
        "audit",
        (f"{counted(audit['runs'], 'run')} in {counted(audit['files'], 'file')}", period),
        page.lead_section("What would the guard have found?", headline, lead, _key_figures(audit)),
        _ranking(lists.priorities),
        section("Lessons", "To paste into AGENTS.md or CLAUDE.md", card(None, lessons)) if lessons else None,
        _failures(audit, lists) if failed else None,
        map(_ranking, lists.rankings),
        section("Passed over", None, card(None, skips, other_skips)) if skips else None,
        footer=("File: ", quoted(lists.only_file)) if lists.only_file else "No tool was run, and no model was asked.",
    )


def _key_figures(audit: Json) -> Html:
    fixes, claims, corrections = audit["fixes"], audit["claims"], audit["corrections"]
    failed = audit["failures"]["total"]
    return page.tiles(
        [
            ("Repeats", page.percent(sum(audit["repeats"].values()), failed), f"of {counted(failed, 'failure')}"),
            ("Fixes to learn", f"{fixes['total']:,}", f"a hint for {counted(fixes['offered'], 'later failure')}"),
            ('Doubtful "done"', f"{claims['total']:,}", f"of {counted(claims['checked'], 'claim')}"),
            ("Corrections", f"{corrections['total']:,}", f"and {corrections['doubtful']['total']:,} doubtful"),
        ]
    )


def _failures(audit: Json, lists: Lists) -> Html:
    failures, calls, repeats = audit["failures"], audit["calls"], audit["repeats"]
    classes = [(page.CLASSES[name], count) for name, count in failures["by_category"].items() if count]
    tools = [(quoted(tool, 80), failed / made, f"{failed:,} of {made:,}") for tool, failed, made in lists.tools]
    kinds = [
        (Series("First of its kind", "blue"), failures["total"] - sum(repeats.values())),
        (Series("Again in the same run", "amber"), repeats["within_runs"]),
        (Series("Again in another run", "violet"), repeats["across_runs"]),
    ]
    apart = f"Not counted: {calls['unanswered']:,} declined or unanswered, {calls['refused']:,} refused by the guard"
    legend = page.note("Most failures first. A bar is the share of the tool's calls that failed.")
    return section(
        "Failures",
        apart if calls["unanswered"] or calls["refused"] else None,
        card("By class", charts.shares(sorted(classes, key=lambda each: -each[1]))),
        card("By tool", charts.bars(tools, full=1), legend, more(len(failures["by_tool"]) - len(tools), _LONGER)),
        card("Share of repeats", charts.shares(kinds)),
    )


def _ranking(ranking: Ranking) -> Content:
    rows = page.entries(map(_entry, ranking.rows))
    return section(ranking.title, None, rows, more(ranking.left_out, _LONGER)) if ranking.rows else None


def _entry(row: Row) -> Html:
    label, advice = row.advice
    return page.entry(
        row.figure,
        row.unit,
        (prose(row.title), row.category and (" ", page.class_of(row.category))),
        row.example and page.example(row.example),
        page.fields((label, advice and prose(advice))),
        tag("p", quoted(row.place), class_="note"),
    )
