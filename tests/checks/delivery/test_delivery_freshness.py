import json
from datetime import timedelta

import pytest

from acc_guard import Text
from tests.checks.delivery.samples import docx, paragraph, report

FORMS = [
    "2031-03-{d}",
    "2031/3/{d}",
    "2031.03.{d}",
    "203103{d}",
    "{d}/03/2031",
    "03/{d}/2031",
    "{d}.03.2031",
    "3/{d}/31",
    "March {d}, 2031",
    "Mar. {d}th 2031",
    "{d} March 2031",
    "{d}th of March, 2031",
    "{d}-Mar-31",
    "March {d}",
    "{d} Mar",
    "2031年3月{d}日",
    "2031 年 03 月 {d} 日",
    "3月{d}号",
    "2031-03-{d}T08:00:00Z",
    "2031-03-{d} 08:00",
    "2031-03-08 to 2031-03-{d}",
    "2031/03/08-03/{d}",
    "March 8–{d}, 2031",
    "8-{d} March 2031",
    "Feb 28 - Mar {d}",
    "3月8日至{d}日",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_title_must_not_be_older_than_today(desk, form):
    assert desk.of(report(f"日报 {form.format(d=14)}")) == []
    assert desk.of(report(f"日报 {form.format(d=13)}")) == ["stale_date"]


@pytest.mark.parametrize(
    "text",
    [
        "---\ndate: 2031-03-{d}\n---\n# Report\n\nFine.",
        '+++\ntitle = "Report 2031-03-{d}"\n+++\nFine.',
        "# 日报\n\n报告时间：2031-03-{d} 09:00\n\n正常。",
        "# 日报\n\n时间：2031-03-{d}\n\n正常。",
        "# 日报\n\n📅 2031-03-{d} | 作者：运维\n\n正常。",
        "# Report\n\nMarch {d}, 2031 · Prepared by Ops\n\nFine.",
        "# Report\n\nOps | Date: 2031-03-{d}\n\nFine.",
        "# Report\n\n## 2031-03-{d}\n\nFine.\n\n## Sales\n\nFine.",
        "# Report\n\n## 2031-03-12\n\nFine.\n\n## 2031-03-{d}\n\nFine.",
        "# Daily Report 3/{d}\n\nFine.",
        "# 日报 03-{d}\n\n正常。",
        "# 日报 3.{d}\n\n正常。",
        "# 3.{d} 运营日报\n\n正常。",
        "# 2031-03-{d} 日报：昨日回顾与今日计划\n\n正常。",
        "# daily-report-2031-03-{d}\n\nFine.",
        "```markdown\n# Report 2031-03-{d}\n\nFine.\n```\n",
        "\n    # Report 2031-03-{d}\n\n    Fine.\n",
        "# Report\n\n**Date:** March {d}, 2031\n\n## Sales\n\nFine.",
        "# Report\n\n*Friday, {d} March 2031*\n\nFine.",
        "# 日报\n\n日期：2031年3月{d}日\n\n正常。",
        "# Report 2031-03-{d}: sales vs plan since 1 March\n\nFine.",
        "Report for 2031-03-{d}\n\nFine.",
        "**Report 2031-03-{d}**\n\n**Sales**\n\nFine.\n\n**Costs**\n\nFine.",
        "<html><title>Report 2031-03-{d}</title><p>Fine.</p></html>",
        '{{"date": "2031-03-{d}", "rows": [1]}}',
    ],
)
def test_each_place_for_a_date_in_content_in_memory(desk, text):
    assert desk.codes(Text(text.format(d=14))) == []
    assert desk.codes(Text(text.format(d=13))) == ["stale_date"]
    assert desk.codes(text.format(d=13).encode("utf-16")) == ["stale_date"]


@pytest.mark.parametrize(
    "text",
    [
        report(body="Yesterday, 2031-03-13, sales fell. On March 1 they rose."),
        report("Report", ["Outage of 2031-03-10", "Sales"]),
        report("Review of yesterday (2031-03-13)"),
        report("Sales since 1 March"),
        report("Plan for 2031-03-15"),
        report("March 2031 in numbers"),
        report("Release 3.1.2, build 10.2.2030.1"),
        report("Top 5 may change"),
        report("Notes on gpt-4o-2024-08-06 and claude-sonnet-4-20250514"),
        report("Invoice 20301101"),
        report("Python 3.11"),
        report("Report 3.1"),
        report("Daily report 1/2"),
        report("Daily support 24/7"),
        report("Sales 2031-03-01 to date"),
        report("2031年3月1日以来的销售"),
        report("Sales of 2031-03-13 (yesterday)"),
        report("Daily report, March 20"),
        report("Plan for August 3"),
        "# Report\n\n- 2031-03-10 | outage\n- 2031-03-11 | mended",
        "# Report\n\n## Incidents\n\n### 2031-03-10\n\nOver.\n\n## Sales\n\nFine.",
        report("日报 二〇三一年三月十四日"),
        "## Outage of 2031-03-10\n\nOver.\n\n## Sales\n\nFine.",
        "---\ncreated: 2030-01-01\ndate: 2030-01-01\nupdated: 2031-03-14\n---\nFine.",
        "The outage of 2031-03-10 is over.",
        "# Report\n\nUpdated the pricing page on 2031-03-12.",
        "# Report\n\n## Incident\n\nDate: 2031-03-10\n\n## Sales\n\nFine.",
    ],
)
def test_talk_of_other_days_is_not_stale(desk, text):
    assert desk.of(text) == []


def test_other_formats_bear_dates_too(desk):
    assert desk.of(docx(paragraph("Report 2031-", "03-13", style="Title")), "a.docx") == ["stale_date"]
    assert desk.of(json.dumps({"meta": {"generated_at": "2031-03-13"}}), "a.json") == ["stale_date"]
    assert desk.of(report("日报 二〇三一年三月十三日")) == ["stale_date"]
    assert desk.of("2031-03-01,4\n2031-03-02,5\n", "a.csv") == []


def test_an_ambiguous_date_passes_if_either_reading_is_today(desk):
    desk.clock.advance(timedelta(days=20))
    assert desk.of(report("03/04/2031")) == desk.of(report("04/03/2031")) == []
    assert desk.of(report("02/04/2031")) == ["stale_date"]


def test_a_date_with_no_year_is_the_nearest(desk):
    desk.clock.advance(timedelta(days=293))
    assert desk.of(report("Jan 1")) == []
    assert desk.of(report("Dec 31")) == ["stale_date"]


def test_a_far_day_with_no_year_has_been(desk):
    assert desk.of(report("Daily Report – August 3")) == ["stale_date"]


@pytest.mark.parametrize(
    "text", ["---\ndate: 2031-03-{d}\n---\n# Outage 2031-03-10\n\nOver.", "# Outage 2031-03-10\n\nDate: 2031-03-{d}"]
)
def test_a_date_of_today_makes_an_older_title_a_warning(desk, text):
    verdict = desk.check(Text(text.format(d=14)))
    assert (verdict.ok, [finding.code for finding in verdict.findings]) == (True, ["old_title"])
    assert set(desk.of(text.format(d=13))) == {"stale_date"}


def test_today_is_the_policys(desk):
    path = desk.write("a.md", report(), hours=2)
    assert desk.codes(path) == []
    assert desk.codes(path, timezone="Pacific/Auckland") == ["stale_file", "stale_date"]
    assert desk.of(report("2031-03-14T11:30:00Z"), timezone="Pacific/Auckland") == []


@pytest.mark.parametrize("age", ["14h", "840 m", 50400, timedelta(hours=14)])
def test_a_maximum_age_reaches_into_yesterday(desk, age):
    assert desk.codes(desk.write("a.md", report("2031-03-13"), hours=13), fresh=age) == []
    assert desk.codes(desk.write("a.md", report("2031-03-12"), hours=15), fresh=age) == ["stale_file", "stale_date"]


def test_freshness_can_be_switched_off(desk):
    assert desk.codes(desk.write("a.md", report("2020-01-01"), days=400), fresh=False) == []


def test_text_that_only_mentions_old_days_gets_a_warning(desk):
    verdict = desk.check(Text("The outage of 2031-03-10 is over."))
    assert (verdict.ok, [finding.code for finding in verdict.findings]) == (True, ["only_old_dates"])
    assert desk.codes(Text("The outage is over.")) == []
