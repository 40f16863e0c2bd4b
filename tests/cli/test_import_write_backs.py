"""import: self-heal write-backs."""

import shutil
from pathlib import Path

import pytest

from acc_guard import Guard
from tests.cli.imported import SECRET, outcomes, stored, write

LOG = "memory/self-heal.md"
ENTRY = """\
## Self-heal: 2026-06-01 07:45 load rates
- Signature: ECONNRESET rates.example.com
- Class: network_or_reachability
- Attempt1: wait and retry -> reset again
- Attempt2: switch feed (live -> cached) -> 12 rows
- Final: success
- Artifact/Evidence: out/rates.csv
- Reusable rule: Prefer the cached feed at night.

"""
TABLE = """\
# Nightly self-heal - 2026-06-02 03:00

## Scan
- **Status**: 3 jobs passed

### Failure Pattern
- **Pattern**: Posting stops
- **Signature**: `401 from the blog`
- **Class**: `expired_login` + `auth_or_config` + `resource_limit`
- **Occurrences**: 3+ this week

### Reusable Rule
Before posting:
- Check: the token's age

## Attempts
| # | Action | Result |
|---|---|---|
| 1 | post again | 401 |
| 2 | `a \\| b` | no session |

### Final Status: ❌ BLOCKED (not resolved)

### Minimum Unblock Input
Log in once.
"""
SECTIONS = """\
# Self-Heal Cycle 2026-06-03

**Pattern**: `slow_page`

### Reusable Rule (revised)
**Rule**: Read the feed.

### Attempt 1: reload
**Result**: ❌ FAILED

### Attempt 2: feed
**Action**: Fetch feed.xml
**Result**: ✅ SUCCESS

## Outcome
**Status**: PASS
"""


def attempts(episode):
    return [(attempt["detail"], attempt["ok"], attempt["error"]) for attempt in episode["attempts"]]


@pytest.mark.parametrize("text", [ENTRY, ENTRY.replace(" ", "\xa0").replace("\n", " \r\n").rstrip()])
def test_the_template(cli, text):
    assert outcomes(cli.json("import", "-", stdin=text.encode())) == {"added patterns": 1, "added episodes": 1}
    [episode], [pattern] = stored(cli, "episode"), stored(cli, "pattern")
    assert attempts(episode) == [("wait and retry", False, "reset again"), ("switch feed (live -> cached)", True, "")]
    assert [episode[name] for name in ("kind", "at", "objective", "category", "outcome", "evidence", "rule")] == [
        *("healing", "2026-06-01T07:45:00.000000Z", "load rates", "network_or_reachability"),
        *("success", "out/rates.csv", "Prefer the cached feed at night."),
    ]
    assert (pattern["example"], pattern["episodes"]) == ("ECONNRESET rates.example.com", [episode["id"]])
    assert pattern["mitigation"] == "switch feed (live -> cached)"


def test_a_blocked_report_with_a_table_proves_no_fix(cli):
    cli("import", write("report.md", TABLE))
    [episode], [pattern] = stored(cli, "episode"), stored(cli, "pattern")
    assert attempts(episode) == [("post again", False, "401"), ("`a | b`", False, "no session")]
    assert (episode["outcome"], episode["category"]) == ("blocked", "auth_or_config")
    assert episode["rule"] == "Before posting:\n- Check: the token's age"
    assert (pattern["count"], pattern["mitigation"], pattern["next_action"]) == (3, None, "Log in once.")


def test_a_report_in_sections_without_a_signature_is_no_pattern(cli):
    assert outcomes(cli.json("import", write("2026-06-03-cycle.md", SECTIONS))) == {"added episodes": 1}
    [episode] = stored(cli, "episode")
    assert attempts(episode) == [("reload", False, "❌ FAILED"), ("Fetch feed.xml", True, "")]
    assert (episode["outcome"], episode["category"], episode["rule"]) == ("success", "unknown", "Read the feed.")
    assert episode["data"]["class"] == "slow_page"


def test_a_growing_log_counts_each_cycle_once(cli):
    cli("import", write(LOG, f"# Self-heal log\n\n{ENTRY}"))
    later = ENTRY.replace("06-01", "06-04").replace("Final: success", "Final: partly")
    write(LOG, f"# Self-heal log\n\n{ENTRY}## Shopping\nMilk\n\n{later}")
    result = cli.json("import", LOG)
    assert outcomes(result) == {"merged patterns": 1, "unchanged episodes": 1, "added episodes": 1}
    assert [(skip["place"], skip["reason"]) for skip in result["passed_over"]] == [("line 12", "not a self-heal entry")]
    assert [episode["outcome"] for episode in stored(cli, "episode")] == ["success", ""]
    assert outcomes(cli.json("import", LOG)) == {"unchanged patterns": 1, "unchanged episodes": 2}
    assert stored(cli, "pattern")[0]["count"] == 2


def test_the_blank_template_is_passed_over(cli):
    result = cli.json("import", write(LOG, "## Self-heal: <YYYY-MM-DD HH:MM> <task>\n- Final: <success|blocked>\n"))
    assert (outcomes(result), result["passed_over"][0]["reason"]) == ({}, "a template")


@pytest.mark.parametrize(
    ("text", "end"), [(ENTRY, "load ra"), (ENTRY, "Final: succ"), (TABLE, "| 401"), (SECTIONS, "## Outc")]
)
def test_a_cut_off_cycle_imports_nothing(cli, text, end):
    cli("import", write(LOG, ENTRY + text[: text.index(end) + len(end)])).refused("line 10", "cut off")
    assert not Path(".acc-guard").exists()


def test_a_secret_in_a_signature_is_in_no_name(cli):
    cli("import", write(LOG, ENTRY.replace("ECONNRESET", SECRET)))
    assert "a1b2" not in cli("export").out.lower()
    assert stored(cli, "pattern")[0]["signature"] == "redacted_rates_example_com"


def test_what_sync_wrote_adds_nothing_here_even_once_it_is_pruned(cli, tools):
    cli.json("sync")
    before = cli.records()
    assert outcomes(cli.json("import", LOG)) == {"unchanged episodes": 7}
    assert cli.records() == before
    cli.send(before, "--store", "copy")
    assert outcomes(cli.json("import", LOG, "--store", "copy")) == {"unchanged episodes": 7}
    shutil.copytree(".acc-guard/records", "pruned/records")
    assert outcomes(cli.json("import", LOG, "--store", "pruned")) == {"unchanged episodes": 7}


def test_what_sync_wrote_gives_another_store_the_same_cycles_and_patterns(cli, tools):
    def cycles(*argv):
        return [
            [e[name] for name in ("id", "at", "tool", "signature", "outcome")] for e in stored(cli, "episode", *argv)
        ]

    cli.json("sync")
    cli.json("import", LOG, "--store", "other")
    assert cycles("--store", "other") == cycles()
    theirs = {pattern.id: (pattern.example, pattern.mitigation) for pattern in Guard("other").patterns()}
    assert theirs == {pattern.id: (pattern.example, None) for pattern in Guard().patterns()}
    assert set(outcomes(cli.json("import", LOG, "--store", "other"))) == {"unchanged patterns", "unchanged episodes"}


def test_a_count_in_a_result_is_no_status_of_success(cli):
    attempts = "- Attempt1: restart -> 200 OK\n- Attempt2: drop the cache -> 250 errors\n"
    cli.json("import", write("self-heal.md", f"## Self-heal: 2026-03-10\n- Signature: a\n{attempts}- Final: success\n"))
    assert stored(cli, "pattern")[0]["mitigation"] == "restart"
