"""What `import` makes of MEMORY.md, daily notes, session dumps and Anima's folder."""

import json
from pathlib import Path

import pytest

from acc_guard._config.places import locate
from acc_guard._workspace.importing import take_learnings
from acc_guard._workspace.notes_entries import HARD_LIMIT, SOFT_LIMIT
from tests.cli.imported import SECRET, entry, outcomes, stored, write

DAY = "memory/2026-05-04.md"
LONG_TERM = """# MEMORY.md - Long-Term Memory

_Curated notes that last across sessions._

_Last updated: 2026-05-01_

## Tastes
<!-- fill in
## Later
-->

## Style
- Be brief.
<!-- a remark -->
- Write `<!-- x -->` as code. <!-- why? -->

---

## Restore
```sh
## first stop it
<!-- kept -->
```

## Work

### 发票
周五之前寄出发票。
"""
FACTS = [
    "Restore\n```sh\n## first stop it\n<!-- kept -->\n```",
    "Style\n- Be brief.",
    "Style\n- Write `<!-- x -->` as code.",
    "Work > 发票\n周五之前寄出发票。",
]
DUMP = """# Session: 2026-05-04 08:00:09 UTC

- **Session Key**: agent:main:main
- **Session ID**: 11111111-2222-4333-8444-555555555555
- **Source**: webchat

## Conversation Summary

user: A new session was started via /new or /reset. Greet the user.
user: Sender (untrusted metadata):
```json
{"id": "4711"}
```

[Mon 2026-05-04 07:50 UTC] which account runs the job?
assistant: [[reply_to_current]] This one:

## Settings
```yaml
user: root
```
user: [Mon 2026-05-04 07:55 UTC] no, I meant the nightly job
assistant: That runs as backup.
"""


@pytest.mark.parametrize(
    "spell",
    [str.encode, lambda text: text.encode("utf-16"), lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")],
)
def test_long_term_memory_becomes_facts_with_headings_short_rules_and_whole_fences(cli, texts, spell):
    path = write("MEMORY.md", spell(LONG_TERM))
    result = cli.json("import", path)
    assert texts() == FACTS
    assert {fact["source"] for fact in stored(cli, "fact")} == {"MEMORY.md"}
    assert [(skip["place"], skip["reason"]) for skip in result["passed_over"][:3]] == [
        ("line 3", "describes the file"),
        ("line 7", "a heading with no text"),
        ("line 8", "a comment"),
    ]
    assert outcomes(cli.json("import", path)) == {"unchanged facts": 4}
    assert path.read_bytes() == spell(LONG_TERM)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# MEMORY.md\nUpdated: 2026-01-02\n\n# Cat\nIs Mo.\n\n---\n# Job\nBakes.\n", ["Cat\nIs Mo.", "Job\nBakes."]),
        ("# Memory\n- Tea, no milk.\n", ["- Tea, no milk."]),
        ("# Memory\nThe box has 8 GB of memory.\n## A\nb\n", ["A\nb", "The box has 8 GB of memory."]),
        ("<details>\n```\n## no heading\n```\n", ["<details>\n```\n## no heading\n```"]),
        ("## A\nx <!-- never closed\n## B\ny\n", ["A\nx <!-- never closed", "B\ny"]),
        ("## Ideas\n_(none yet)_\n## B\n-\n", []),
        ("## P\n<!-- openclaw-memory-promotion:memory:a.md:1:1 -->\n- Old [score=0.8 source=a.md:1-1]\n", []),
        ("# MEMORY.md\n<!-- acc-guard:begin -->\n- Our rule.\n## Mine\nStays.\n", ["Mine\nStays."]),
    ],
)
def test_shapes_of_long_term_memory(cli, texts, text, expected):
    cli.json("import", write("MEMORY.md", text))
    assert texts() == expected


@pytest.mark.parametrize(
    ("name", "text", "at", "expected"),
    [
        (DAY, "# 2026-05-04 (Monday)\n- One.\n- Two.\n", "2026-05-04T00:00", "- One.\n- Two."),
        (DAY, "## 2:05 PM EST \u2014 Call\nShort.\n", "2026-05-04T14:05", "Call\nShort."),
        (DAY, "## Call (09:30)\n### Result\nShort.\n", "2026-05-04T09:30", "Call > Result\nShort."),
        (DAY, "## 10:30 Deployed the fix\n", "2026-05-04T10:30", "Deployed the fix"),
        (DAY, "## 2026-07-01 deadline\nTax.\n", "2026-05-04T00:00", "2026-07-01 deadline\nTax."),
        (DAY, "## Tap\n- Error: drips\n- Fix: a washer\n", "2026-05-04T00:00", "Tap\n- Error: drips\n- Fix: a washer"),
        ("memory/2026/05/04.md", "Rain.\n", "2026-05-04T00:00", "Rain."),
        ("memory/a/b/20260504-trip.md", "# Trip\n## Food\nSoup.\n", "2026-05-04T00:00", "Trip > Food\nSoup."),
        ("memory/trip.md", "---\ndate: '2026-05-03'\n---\nSoup.\n", "2026-05-03T00:00", "Soup."),
    ],
)
def test_daily_notes_are_dated_episodes(cli, name, text, at, expected):
    write(name, text)
    cli.json("import", ".")
    (note,) = stored(cli, "episode")
    assert (note["kind"], note["source"], note["at"][:16], note["text"]) == ("note", name, at, expected)
    assert "added" not in note["data"]


@pytest.mark.parametrize("tags", ["[a, 'b c']", "a, b c", "\n  - a\n  - b c", '\n- "#a"\n- b c'])
def test_tags_come_from_front_matter(cli, tags):
    cli.json("import", write(DAY, f"---\nid: 7\ntags: {tags}\nother:\n  - z\n---\nSoup.\n"))
    assert [(note["tags"], note["text"]) for note in stored(cli, "episode")] == [(["a", "b c"], "Soup.")]


def test_repeats_of_one_day_merge_and_a_dry_run_counts_the_same(cli):
    write(DAY, "## 08:00 - Check\nAll well.\n## 09:00 - Check\nAll well.\n")
    write("memory/2026-05-05.md", "## 08:00 - Check\nAll well.\n")
    before, dry = set(Path().rglob("*")), cli.json("import", "memory", "--dry-run")
    assert set(Path().rglob("*")) == before
    assert dry == cli.json("import", "memory") | {"dry_run": True}
    assert [skip["reason"] for skip in dry["passed_over"]] == ["repeats line 2"]
    assert [note["at"][:16] for note in stored(cli, "episode")] == ["2026-05-04T08:00", "2026-05-05T08:00"]


def test_a_secret_is_in_no_record_and_no_id(cli):
    for store, secret in (("a", SECRET), ("b", SECRET.replace("a1", "c3"))):
        write(DAY, f"---\ntags: [{secret}]\n---\n## Key {secret}\nIt is {secret}.\n")
        assert cli.json("import", DAY, "--store", store)["redacted"] == 1
    assert cli.records("--store", "a") == cli.records("--store", "b")
    assert not any(SECRET.encode() in path.read_bytes() for path in Path("a").rglob("*") if path.is_file())


def test_a_long_section_is_split_between_items_and_never_in_a_fence(cli, texts):
    items, fence = [f"- Item {n} says {'word ' * 20}end" for n in range(60)], "```\n" + "code\n\n" * 400 + "```"
    cli.json("import", write(DAY, "## Log\n" + "\n".join(items) + f"\n\n{fence}\n"))
    assert all(text.startswith("Log\n") for text in texts())
    assert texts() == sorted(f"Log\n{item}" for item in [*items[:-1], f"{items[-1]}\n\n{fence}"])


def test_one_endless_line_is_split_too(cli, texts):
    cli.json("import", write(DAY, " ".join(f"w{n}" for n in range(HARD_LIMIT))))
    assert max(map(len, texts())) < 2 * SOFT_LIMIT


def test_a_session_dump_is_one_note_without_ids_or_envelopes(cli, texts):
    cli.json("import", write("any.txt", DUMP))
    assert texts() == [
        "user: which account runs the job?\nassistant: This one:\n\n## Settings\n```yaml\nuser: root\n```\n"
        "user: no, I meant the nightly job\nassistant: That runs as backup."
    ]


def test_a_summary_in_place_of_the_turns_is_kept(cli, texts):
    cli.json("import", write(DAY, DUMP.partition("user:")[0] + "We chose the blue one.\n"))
    assert texts() == ["We chose the blue one."]


@pytest.mark.parametrize("dump", [DUMP, DUMP.replace("user: root\n```\n", "cut off\n")])
def test_mining_reads_a_session_dump_once(cli, dump):
    def mined(path):
        result = cli.json("mine", path)
        return result["exchanges"], result["corrections"]

    assert mined(write(DAY, dump)) == (1, 1)
    assert mined("memory") == (0, 0)
    assert mined(write(DAY, dump + "user: thanks\n"))[1] == 0


def test_nobody_corrects_in_a_cron_session(cli):
    assert cli.json("mine", write(DAY, DUMP.replace("main:main", "main:cron:1")))["exchanges"] == 0


def test_what_machines_wrote_is_no_note(cli, texts):
    dream = "<!-- openclaw:dreaming:rem:start -->\n### Themes\n- Candidate\n<!-- openclaw:dreaming:rem:end -->\n"
    write(DAY, f"## REM\n{dream}\n## Shop\nEggs.\n[acc-guard] fetch failed.\n")
    for name in ("dreaming/light/2026-05-04.md", ".dreams/a.md", "ACC_STATE.md", "TEAM_RANKING.md", "a.md~", ".#a.md"):
        write(f"memory/{name}", "Words.\n")
    write("memory/copy.md", "<!-- Written by acc-guard upkeep, which replaces any change. -->\n# Top ten\nAnn\n")
    cli.json("import", ".")
    assert texts() == ["Shop\nEggs."]


def test_a_write_back_among_the_notes_still_makes_its_pattern(cli, texts):
    text = "## Shop\nEggs.\n## Self-heal: 2026-05-04 07:45 post\n- Signature: refused\n- Final: blocked\n"
    assert outcomes(cli.json("import", write(DAY, text)))["added patterns"] == 1
    assert "Shop\nEggs." in texts()


def test_a_damaged_note_is_refused_alone_and_passed_over_among_others(cli, texts):
    write(DAY, "Eggs.\n")
    cli("import", write("memory/bad.md", b"ab\0\0c")).refused("bad.md: line 1", "NUL")
    assert [Path(skip["path"]).name for skip in cli.json("import", ".")["passed_over"]] == ["bad.md"]
    assert texts() == ["Eggs."]


def test_with_no_path_the_workspace_and_animas_base_are_read(cli, bank, texts, monkeypatch):
    monkeypatch.delenv("ANIMA_FACTS_BASE", raising=False)
    cli("import").refused("no MEMORY.md")
    write(f"base/{bank.agent}/facts/semantic/semantic_1.md", "---\ntype: semantic\nquality: A\n---\nOil the chain.\n")
    write(f"base/{bank.agent}/exp_history.jsonl", json.dumps({"date": "2026-05-01", "exp": 12.5}))
    write(DAY, "Eggs.\n")
    monkeypatch.setenv("ANIMA_FACTS_BASE", "base")
    out = cli("import").out
    assert "1 episode, 1 fact and 1 day of EXP" in out
    assert "12.5 earned in Anima" in out
    assert texts() == ["Eggs.", "Oil the chain."]
    assert outcomes(cli.json("import", "base")) == {"unchanged facts": 1, "unchanged growth": 1}


def test_routine_learnings_revive_nothing_and_outlast_a_broken_file(cli, bank):
    places = locate(None, None, None)
    assert take_learnings(places, bank.repository) is None
    write(".learnings/ERRORS.md", entry())
    write(".learnings/bad.md", b"ab\0\0c")
    taken = take_learnings(places, bank.repository)
    assert (dict(taken.outcomes), len(taken.faults)) == ({("added", "pattern"): 1}, 1)
    cli.json("forget", stored(cli, "pattern")[0]["id"])
    assert len(take_learnings(places, bank.repository).sources) == 1
    assert stored(cli, "pattern") == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- Updated 1500 rows in orders\n\nUpdated: 2026-03-01\n", ["- Updated 1500 rows in orders"]),
        ("- Updated 2026-03-01: the port is 81\n", ["- Updated 2026-03-01: the port is 81"]),
        ("---\nmood: fine\nBought eggs at 10:30.\n---\n", ["Bought eggs at 10:30."]),
        ("---\nCall with Bob: the lease ends.\n---\n", ["Call with Bob: the lease ends."]),
        ("---\nabout: >\n  One.\n\n  Two.\n# A remark\ntags:\n- a\n---\nRain.\n", ["Rain."]),
        ("Type <!-- first.\n\n## Flow\na --> b <!-- hidden\ntoo -->\n", ["Flow\na --> b", "Type <!-- first."]),
        ("- 4012-88-88 is the gate code\n", ["- 4012-88-88 is the gate code"]),
        ("# Memory\nLong-term storage is on S3.\n## Cat\nMo\n", ["Cat\nMo", "Long-term storage is on S3."]),
    ],
)
def test_a_note_that_only_looks_like_a_files_frame_is_kept(cli, texts, text, expected):
    cli.json("import", write("MEMORY.md", text))
    assert texts() == expected


def test_a_persons_own_ranking_is_a_note(cli, texts):
    write("memory/ranking.md", "Ann is the best supplier.\n")
    cli.json("import", ".")
    assert texts() == ["Ann is the best supplier."]


@pytest.mark.parametrize("command", [("import", "."), ("memory", "watch", "--once")])
@pytest.mark.parametrize(
    "section",
    [
        "## Issue 12: login fails\n**Status**: open\n**Fix**: clear the cookies\n",
        "## Self-healing pods\nCategory: k8s\n",
        "## Self-healing: pods\nThey restart alone.\n",
    ],
)
def test_one_section_of_another_kind_hides_no_other_notes(cli, texts, command, section):
    write("memory/shop.md", f"## Owner\nAnn runs it.\n\n{section}")
    assert not cli.json(*command).get("passed_over")
    assert "Owner\nAnn runs it." in texts()


@pytest.mark.parametrize(
    ("heading", "is_dated"),
    [
        ("Standup Dec 25", True),
        ("Call on 25 December with Ann", True),
        ("Taxes due Dec 25", False),
        ("Who may 2", False),
    ],
)
def test_a_date_with_no_year_within_a_heading_is_taken_and_reported(cli, heading, is_dated):
    write("memory/team.md", f"## {heading}\nThe van is back.\n")
    report = json.dumps(cli.json("import", "memory/team.md"))
    [note] = stored(cli, "episode")
    assert ("is taken for" in report, "-12-25T" in note["at"]) == (is_dated, is_dated)
