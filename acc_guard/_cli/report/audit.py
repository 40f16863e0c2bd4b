"""Draws the page of ``acc-guard audit --html``."""

from itertools import islice

from acc_guard._cli.audit.findings import place_of
from acc_guard._cli.report import charts, class_of, example, page
from acc_guard._cli.report.page import (
    Content,
    Html,
    Series,
    card,
    days,
    document,
    entries,
    entry,
    fields,
    lead_section,
    more,
    note,
    percent,
    prose,
    quoted,
    section,
    tag,
    tiles,
)
from acc_guard._cli.wording import skip_line
from acc_guard._records.codec import Json
from acc_guard._text import counted

_TOOLS = 5
_LONGER = "`--limit N` lists more."


def audit_page(audit: Json, only_file: str | None) -> str:
    """Return the page. ``only_file`` is the path of a file that the findings give by its name alone."""
    calls, failed = audit["calls"]["total"], audit["failures"]["total"]
    period = f" · {days(audit['first_seen'], audit['last_seen'])}" if audit["first_seen"] else None
    headline = f"{failed:,} of {counted(calls, 'tool call')} failed" if calls else "No tool call could be read"
    if calls and not audit["calls"]["by_tool"]:
        headline = f"{counted(calls, 'tool call')}, none with a result to judge"
    return document(
        "audit",
        (f"{counted(audit['runs'], 'run')} in {counted(audit['files'], 'file')}", period),
        lead_section("What would the guard have found?", headline, _repeats(audit), _key_figures(audit)),
        _ranking("Most worth fixing", [_priority(*each) for each in enumerate(audit["priorities"], 1)]),
        _lessons(audit["lessons"]),
        _failures(audit) if failed else None,
        _ranking("Failures by cause", [*map(_cause, audit["patterns"]["top"])], audit["patterns"]["total"]),
        _ranking("Loops", [*map(_loop, audit["loops"]["top"])], audit["loops"]["total"]),
        _claims_and_corrections(audit),
        _passed_over(audit),
        footer=("File: ", quoted(only_file)) if only_file else "No tool was run, and no model was asked.",
    )


def _repeats(audit: Json) -> str:
    if not audit["failures"]["total"]:
        return "There is no failure to learn from."
    loops, repeats = audit["loops"], sum(audit["repeats"].values())
    spared, good = counted(loops["spared"], "failing call"), counted(loops["good_refused"], "good one")
    lost = f" {counted(loops['good_after_end'], 'good call')} came after it would have ended the turn."
    guarded = f" The guard would have spared {spared} and refused {good}." * bool(loops["total"])
    return f"{repeats:,} had happened before.{guarded}{lost * bool(loops['good_after_end'])}"


def _key_figures(audit: Json) -> Html:
    failed, fixes, claims, corrections = (
        audit["failures"]["total"],
        audit["fixes"],
        audit["claims"],
        audit["corrections"],
    )
    return tiles(
        [
            ("Repeats", percent(sum(audit["repeats"].values()), failed), f"of {counted(failed, 'failure')}"),
            ("Fixes to learn", f"{fixes['total']:,}", f"a hint for {counted(fixes['offered'], 'later failure')}"),
            ('Doubtful "done"', f"{claims['total']:,}", f"of {counted(claims['checked'], 'claim')}"),
            ("Corrections", f"{corrections['total']:,}", f"and {corrections['doubtful']['total']:,} doubtful"),
        ]
    )


def _lessons(lessons: list[str]) -> Content:
    lines = [tag("p", quoted(f"- {lesson}", 600), class_="example") for lesson in lessons]
    return section("Lessons", "To paste into AGENTS.md or CLAUDE.md", card(None, lines)) if lines else None


def _failures(audit: Json) -> Html:
    failures, calls, repeats = audit["failures"], audit["calls"], audit["repeats"]
    classes = [(page.CLASSES[name], count) for name, count in failures["by_category"].items() if count]
    shown = islice(failures["by_tool"].items(), max(_TOOLS, len(audit["patterns"]["top"])))
    made = calls["by_tool"]
    tools = [(quoted(tool, 80), count / made[tool], f"{count:,} of {made[tool]:,}") for tool, count in shown]
    kinds = [
        (Series("First of its kind", "blue"), failures["total"] - sum(repeats.values())),
        (Series("Again in the same run", "amber"), repeats["within_runs"]),
        (Series("Again in another run", "violet"), repeats["across_runs"]),
    ]
    apart = f"Not counted: {calls['unanswered']:,} declined or unanswered, {calls['refused']:,} refused by the guard"
    return section(
        "Failures",
        apart if calls["unanswered"] or calls["refused"] else None,
        card("By class", charts.shares(sorted(classes, key=lambda each: -each[1]))),
        card(
            "By tool",
            charts.bars(tools, full=1),
            note("Most failures first. A bar is the share of the tool's calls that failed."),
            more(len(failures["by_tool"]) - len(tools), _LONGER),
        ),
        card("Share of repeats", charts.shares(kinds)),
    )


def _ranking(title: str, rows: list[Html], total: int = 0) -> Content:
    return section(title, None, entries(rows), more(total - len(rows), _LONGER)) if rows else None


def _priority(rank: int, found: Json) -> Html:
    step = fields(("Next step", prose(found["next_step"])))
    return entry(f"{rank}.", "", prose(found["problem"]), example(found["example"]), step, _place(found))


def _cause(found: Json) -> Html:
    title = quoted(found["tool"], 80), " ", class_of(found["category"])
    fix = fields(("What worked", found["fix"] and prose(found["fix"])))
    runs = f"in {counted(found['runs'], 'run')}"
    return entry(f"{found['count']:,}", runs, title, example(found["example"]), fix, _place(found))


def _loop(found: Json) -> Html:
    cost = tag("p", f"But {counted(found['good_refused'], 'good call')} refused.") if found["good_refused"] else None
    return entry(f"{found['spared']:,}", "spared", quoted(found["tool"], 80), cost, _place(found))


def _claims_and_corrections(audit: Json) -> Content:
    kinds = {
        'Doubtful "done" claims': audit["claims"],
        "Corrections": audit["corrections"],
        "Doubtful corrections": audit["corrections"]["doubtful"],
    }
    cards = [
        card(title, map(_said, found["top"]), more(found["total"] - len(found["top"]), _LONGER))
        for title, found in kinds.items()
        if found["total"]
    ]
    return section("Claims and corrections", None, cards) if cards else None


def _said(found: Json) -> Content:
    return example(found["text"]), tag("p", quoted(f"{found['name']} at {place_of(found)}"), class_="note")


def _passed_over(audit: Json) -> Content:
    listed = audit["passed_over"][:_TOOLS]
    lines = [tag("p", quoted(skip_line(skip), 400)) for skip in listed]
    rest = more(audit["passed_over_total"] - len(listed), "")
    return section("Passed over", None, card(None, lines, rest)) if lines else None


def _place(found: Json) -> Html:
    return tag("p", quoted(place_of(found)), class_="note")
