import random
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from acc_guard._records.errors import InputError
from acc_guard._records.pattern import trimmed_whys
from acc_guard._workspace.notebook_document import render
from acc_guard._workspace.notebook_sync import recognises
from tests.workspace.notebook.entries import SECRET, THEIRS, batch_of, entries_in, fail, imported, problem

DAY = datetime(2026, 1, 12, tzinfo=UTC)


def only(body):
    (entry,) = entries_in(f"### Problem 1: Slow\n\n{body}\n")
    return entry


def test_the_template():
    first, second = entries_in(THEIRS)
    assert (first.title, first.date, first.severity, first.status) == (
        "Invoice goes out twice",
        DAY,
        "critical",
        "fixed",
    )
    assert (first.symptoms, first.whys) == (("Two mails arrive",), ("A timeout is retried",))
    assert (first.fix, first.prevention, first.notes) == ("Look in the outbox first", "Never retry a send", {})
    assert (second.number, second.severity, second.status, second.fix, second.whys) == (2, "normal", "open", "", ())
    assert batch_of(THEIRS).skipped == []


@pytest.mark.parametrize(
    "text",
    [
        "## Problem #7 - Slow\nDate: 2026/1/12\nSeverity: high\nSymptoms: a\nCause: b\nSolution: c\nStatus: Resolved",
        "# 🐛 Issue 7: Slow\n- **Date:** 2026-01-12\n- **Priority:** P0\n- **Symptom:** a\n- **Root cause:**\n  - b\n"
        "- **Fix:** c\n- **Status:** ✅\n\n---",
        "### 问题 007：Slow\n**日期**：2026年1月12日\n**严重程度：** 🔴 高\n"
        "**现象**：\n1、a\n**根本原因**（5 Why）：\n- b\n"
        "**解决方案**：c\n**状态**：✅ 已修复",
        "## 7. Slow\n**Date**: January 12, 2026 | **Severity**: 🔴 | **Status**: fixed\n### 🔍 Symptoms\n* a\n"
        "### Root cause (5 whys)\n1. b\n2. TBD\n### Fix\nc",
        "## Problem 7: Slow\n1. **Date**: 2026-01-12\n2. **Severity**: high\n3. **Symptoms**: a\n4. **Root cause**: b\n"
        "5. **Fix**: c\n6. Status: fixed",
        "## Problem 7: Slow\n- Date: 2026-01-12\n- Severity: high\n### Symptoms\n- a\n- **Root cause**: b\n"
        "### Fix\n- c\n- **Status**: fixed",
        "#### **Problem 7: Slow**\n| Date | 2026-01-12 |\n| Severity | High |\n| Status | Done |\n\n"
        "📋 **Symptoms**\n\n\t- a\n\n__Why 1__: b\n\n**Fix**:\n\n+ c",
    ],
)
def test_other_spellings(text):
    (entry,) = entries_in(text)
    assert recognises(text)
    assert (entry.number, entry.title, entry.date, entry.severity) == (7, "Slow", DAY, "critical")
    assert (entry.symptoms, entry.whys, entry.fix, entry.status, entry.notes) == (("a",), ("b",), "c", "fixed", {})


@pytest.mark.parametrize(
    ("body", "whys"),
    [
        ("**5 Whys**:\n1. Why? a\n2. Why? → b", ("a", "b")),
        ("**Root Cause**:\n- Why 1: a\n- Why 2: (open)\n- Why 3: c", ("a", "", "c")),
        ("**Root Cause**:\n**Why 1**: a\n**Why 4:** d", ("a", "", "", "d")),
        ("**Root Cause**:\nWhy 1: a\nWhy 2: b", ("a", "b")),
        ("**根因**：\n- 为什么1：a\n- 为什么2：待定", ("a",)),
        ("**Root Cause**:\n1. Why was it late? The queue was full", ("Why was it late? The queue was full",)),
        ("**Root Cause**:\n- Why 1: (open)\n- Why 2: (open)\n- it was DNS", ()),
        ("**Root Cause**: unknown", ()),
    ],
)
def test_whys_keep_their_places(body, whys):
    assert only(body).whys == whys


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("⚠️ Pending", "pending"),
        ("not yet resolved", "open"),
        ("isn't fixed", "open"),
        ("partially fixed", "pending"),
        ("Fixed, was open for a week", "fixed"),
        ("未解决", "open"),
        ("待验证", "pending"),
    ],
)
def test_statuses(said, status):
    assert only(f"**Status**: {said}").status == status


def test_text_that_fits_no_field_is_kept():
    entry = only(
        "Seen at night.\n\n**Date**: 01/02/2026\n**Impact**: two hours\n**Root cause**: no index\n**5 Whys**:\n1. a\n"
        "#### Timeline\n- 09:00 paged\n**Status**: Fixed in 1.2\nAsk again in May."
    )
    assert entry.notes == {
        "Notes": "Seen at night.\nAsk again in May.",
        "Date as written": "01/02/2026",
        "Impact": "two hours",
        "Timeline": "09:00 paged",
        "Status as written": "Fixed in 1.2",
        "Conclusion": "no index",
    }


@pytest.mark.parametrize("space", ["\xa0", " \x1b[0m", " \u200b"])
def test_pasted_text_reads_like_typed_text(space):
    assert [(each.id, each.fix) for each in entries_in(THEIRS.replace(" ", space))] == [
        (each.id, each.fix) for each in entries_in(THEIRS)
    ]


@pytest.mark.parametrize("fields", [{"fix": "- ```\n"}, {"notes": {"Why 2: " * 20: "a"}}, {"fix": "```\n\xa0\n```"}])
def test_rare_texts_come_back_too(fields):
    assert entries_in(render([problem(**fields)])) == [problem(**fields)]


def test_labels_in_lists_and_code_are_text():
    entry = only(
        "**Symptoms**:\n- Status: 500\n- **Cache**: stale\n\n**Fix**:\n```sh\n### Problem 2: x\nStatus: fixed\n```"
    )
    assert (entry.symptoms, entry.status) == (("Status: 500", "**Cache**: stale"), "open")
    assert entry.fix == "```sh\n### Problem 2: x\nStatus: fixed\n```"
    assert "\n  ### Problem 2: x\n" in render([entry])


def test_a_guessed_date_is_reported():
    [skip] = batch_of("### Problem 1: Slow\n**Date**: 01/02/2026\n**Fix**: Wait\n").skipped
    assert "taken for 2026-01-02" in skip.reason


def test_a_blank_template_and_other_text_are_reported():
    text = THEIRS + "\n### Problem XXX: [title]\n**Date**: YYYY-MM-DD\n**Symptoms**:\n**Fix**:\n\n## Totals\n2"
    assert (len(entries_in(text)), [skip.place for skip in batch_of(text).skipped]) == (2, ["line 32", "line 37"])


@pytest.mark.parametrize(
    "text",
    [
        "# Notes\n\n## Lunch\nSoup",
        "## [ERR-20260101-001] pip\n**Status**: pending\n### Fix\nx",
        "## 2026-01-02 deploy\n**What happened**: x\n**Fix**: y",
        '{"version": "2.0"}',
        "",
    ],
)
def test_other_files_are_not_notebooks(text):
    assert not recognises(text)


@pytest.mark.parametrize("end", ["### Problem 003: Ha", "**Preven", "```sh\nls"])
def test_a_cut_off_file_is_refused(end):
    with pytest.raises(InputError, match=r"notebook\.md: line \d+: .*(cut off|never closed)"):
        batch_of(f"{THEIRS}\n{end}")


def test_our_file_is_refused_wherever_its_last_entry_is_cut():
    text = render([problem(number=1, symptoms=("a b",), fix="c d")])
    for end in range(text.index("Upload"), text.index("**Status**") + len("**Status**:")):
        with pytest.raises(InputError, match="cut off"):
            batch_of(text[:end])


PIECES = (
    *("\n", "\n", "\n\n", "\r", "\t", " ", "  ", "    ", "- ", "* ", "1. ", "# ", "#", "> ", "---", "===", "|", "-|-"),
    *(
        "```",
        "```\n",
        "~~~",
        "`",
        "**",
        ":",
        "：",
        "\\",
        "&",
        "&lt;",
        "&#10;",
        "<b>",
        "![a](b)",
        "[a]: b",
        "(open)",
        "?",
    ),
    *(
        "<!-- acc-guard:begin -->",
        "<!-- acc-guard:end -->",
        "<!-- acc-guard:entry ",
        "[acc-guard]",
        "\x1b[2J",
        "\u2028",
    ),
    *(
        "### Problem 009: x",
        "**Status**: ✅ Fixed",
        "**Fix**:",
        "Why 2: ",
        "Fix",
        "Notes",
        "word",
        "word",
        "问题",
        "\xa0",
    ),
)


def hostile(seed):
    choose = random.Random(seed)

    def text():
        return "".join(choose.choices(PIECES, k=choose.randint(1, 7)))

    return problem(
        text(),
        number=seed + 1,
        symptoms=(text(), text()),
        whys=trimmed_whys([choose.choice(["", text()]) for _ in range(6)]),
        fix=text(),
        prevention=text(),
        notes={text(): text()},
        status=choose.choice(["open", "pending", "fixed", text()]),
        draft=choose.random() < 0.5,
        id=f"{seed:012x}",
        pattern=choose.choice([None, "0123456789ab"]),
    )


def test_hostile_text_comes_back_exactly_and_does_nothing():
    problems = list(map(hostile, range(400)))
    text = render(problems)
    assert entries_in(text) == problems
    tokens = MarkdownIt().enable("table").parse(text)
    kinds = [token.type for token in tokens] + [child.type for token in tokens for child in token.children or ()]
    assert (kinds.count("heading_open"), kinds.count("html_block")) == (401, 400)
    assert not {"table_open", "html_inline", "image", "link_open", "blockquote_open", "hr"} & set(kinds)
    assert [
        live for live in ("<!-- acc-guard:begin", "<!-- acc-guard:end", "[acc-guard]", "\x1b") if live in text
    ] == []


def test_unknown_whys_are_shown_open():
    assert "- Why 1: (open)\n- Why 2: b\n- Why 3: (open)\n- Why 4: (open)\n- Why 5: (open)\n" in render(
        [problem(whys=("", "b"))]
    )


def test_importing_our_own_file_adds_nothing(repository):
    fail(repository)
    repository.notebook.add(problem())
    before = repository.notebook.all()
    assert imported(render(before), repository) == {("unchanged", "problem"): 2}
    assert repository.notebook.all() == before
    assert before[0].draft


def test_free_numbers_are_kept(repository):
    repository.notebook.add(problem("Here"))
    imported(render([problem("A", number=1), problem("B", number=2), problem("C", number=3)]), repository)
    assert {entry.title: entry.number for entry in repository.notebook.all()} == {"Here": 1, "B": 2, "C": 3, "A": 4}


def test_a_second_import_adds_nothing_and_secrets_go(repository):
    text = f"{THEIRS}\n### Problem 2: Key {SECRET}\n**Fix**: a\n\n### Problem 2: Key {SECRET}\n**Password**: hunter22\n"
    assert imported(text, repository) == {("added", "problem"): 4}
    assert imported(text, repository) == {("unchanged", "problem"): 4}
    stored = render(repository.notebook.all())
    assert SECRET not in stored
    assert "hunter22" not in stored
