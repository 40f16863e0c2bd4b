"""Reading Anima's folders."""

import json
from datetime import UTC, datetime

import pytest

from acc_guard._memory.imports import ImportBatch
from acc_guard._records.errors import InputError
from acc_guard._workspace import anima
from tests.cli.conftest import cli  # noqa: F401  # A fixture.

NOTE, FACT = "episodic_20260301080000_aa", "semantic_20260302030000_bb"
WATCHED = "---\ntype: episodic\nquality: pending\ntags: [auto-sync, 备份]\n---\n\nBackups run at two.\n"
DISTILLED = (
    '---\nquality: A\ncreated_at: 2026-03-02T03:00:00.5\ntags: ["ops"]\n'
    f'source_facts: ["{NOTE}"]\n---\n\nCheck backups.\n---\nAnd restore one.'
)
WRITTEN = (
    "# Episodic Fact\n\n**日期:** 2026-03-03T10:00:00\n\n---\n\n## 内容\n\n{}\n\n---\n\n## 标签\n\n{}\n\n---\n\n"
    "## 元数据\n\n- 内容长度：9 字符\n- 质量等级：C\n"
)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def read(folder, agent="demo"):
    batch = ImportBatch(origin=str(folder), agent=agent, now=datetime.now(UTC))
    anima.read(folder, batch)
    return batch


@pytest.fixture
def folder(tmp_path):
    item = {"fact_id": FACT, "access_count": 4, "last_accessed": "2026-03-09T00:00:00"}
    unused = {"fact_id": NOTE, "access_count": 0, "last_accessed": "2026-03-09T00:00:00"}
    files = {
        f"facts/episodic/{NOTE}.md": WATCHED,
        f"facts/semantic/{FACT}.md": DISTILLED,
        "palace/rooms/decision.json": json.dumps({"items": [item]}),
        "palace/rooms/_inbox.json": json.dumps({"items": [unused]}),
        "exp_history.jsonl": lines({"date": "2026-03-01", "dimension": "creation", "exp": 99.5}, {"exp": 2}),
    }
    return write(tmp_path / "base" / "Demo", files)


def test_facts_keep_their_grades_sources_rooms_accesses_and_exp(folder):
    batch = read(folder)
    [note], [fact] = batch.episodes, batch.facts
    assert (note.kind, note.text, note.tags, note.data) == ("note", "Backups run at two.", ("auto-sync", "备份"), {})
    assert (note.at, note.source) == (datetime(2026, 3, 1, 8, tzinfo=UTC), f"anima:facts/episodic/{NOTE}.md")
    assert (fact.text, fact.grade, fact.sources) == ("Check backups.\n---\nAnd restore one.", "A", (note.id,))
    assert [(t.id, t.room, t.accesses, t.accessed_at, t.distilled) for t in batch.traces] == [
        (note.id, "", 0, None, True),
        (fact.id, "decision", 4, datetime(2026, 3, 9, tzinfo=UTC), False),
    ]
    assert (sum(sum(day.carried.values()) for day in batch.growth), batch.skipped) == (101.5, [])


@pytest.mark.parametrize(
    "day", ["2026-03-21", "2026/03/21", "21.03.2026", "21 March 2026", "2026-03-21T23:30:00-08:00"]
)
def test_exp_stays_on_its_day_however_that_is_spelt(tmp_path, day):
    [growth] = read(write(tmp_path, {"exp_history.jsonl": lines({"date": day, "exp": 2})})).growth
    assert growth.id == "2026-03-21"


def test_a_date_that_cannot_be_read_is_reported_and_never_becomes_today(tmp_path):
    batch = read(write(tmp_path, {"facts/episodic/a.md": "---\ncreated_at: last spring\n---\n\nKeys rotate."}))
    assert (batch.episodes, len(batch.skipped)) == ([], 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("said", "tags"), [("无", ()), ("keys, 轮换", ("keys", "轮换"))])
def test_the_write_tools_format_is_not_malformed(tmp_path, encoding, said, tags):
    body = "Keys rotate.\n\n---\n\n## 标签\n\nStill the text."
    text = WRITTEN.format(body, said).replace("\n", "\r\n").encode(encoding)
    [note] = read(write(tmp_path, {"facts/episodic/a.md": text})).episodes
    assert (note.text, note.grade, note.tags, note.at.day) == (body, "C", tags, 3)


def test_the_doctor_accepts_a_fact_from_the_write_tool(tmp_path, cli):  # noqa: F811
    folder = write(tmp_path / "ada", {"facts/episodic/a.md": WRITTEN.format("Keys rotate.", "keys")})
    assert cli.json("import", folder)["added"]["episodes"] == 1
    assert cli.json("doctor")["counts"] == {}


def test_eight_rules_with_one_content_become_one(folder):
    instances = [{"id": f"i{n}", "content": f"Case {n}", "topic": "ops", "source_ids": [FACT]} for n in range(10)]
    text = "[rules] 从 {} 条 instances 中提炼：\n\n- Case 0\n- Case 1"
    rules = [
        {"id": f"r{n}", "content": text.format(n), "source_ids": [f"i{i}" for i in range(n)]} for n in range(3, 11)
    ]
    theme = {"id": "p", "content": "Rehearse.", "source_ids": ["r3", "r9"]}
    files = {"instances": lines(*instances), "rules": lines(*rules), "patterns": lines(theme)}
    *_, rule, theme = facts = read(write(folder, {f"pyramid/{k}.jsonl": v for k, v in files.items()})).facts
    assert (len(facts), rule.level, rule.text, len(rule.sources)) == (13, "draft_rule", "- Case 0\n- Case 1", 10)
    assert (theme.level, theme.sources) == ("theme", (rule.id,))


def test_whatever_is_skipped_is_reported_and_stops_nothing(folder):
    broken = {
        "facts/episodic/empty.md": "",
        "facts/episodic/cut.md": "---\ntype: episodic\nqual",
        "facts/episodic/zeros.md": b"abc\0\0\0",
        "palace/rooms/people.json": '{"items": [',
        "palace/rooms/project.json": '{"items": 3}',
        "daily_exp.json": "{}",
    }
    rules = '{"content": "Kept.", "source_ids": ["gone"]}\n{"cut\n[]\n{"content": 3}\n'
    batch = read(write(folder, broken | {"pyramid/rules.jsonl": rules}))
    assert {skip.place for skip in batch.skipped} == {
        *broken,
        *(f"pyramid/rules.jsonl: line {n}" for n in (1, 2, 3, 4)),
    }
    assert (len(batch.episodes), len(batch.facts)) == (1, 2)


def test_facts_in_subfolders_are_read_and_a_link_back_is_reported(tmp_path):
    write(tmp_path, {"facts/episodic/2026/03/a.md": "Keys rotate.", "facts/semantic/ops/b.md": "Check backups."})
    (tmp_path / "facts/episodic/loop").symlink_to(tmp_path / "facts/episodic")
    batch = read(tmp_path)
    assert [each.text for each in (*batch.episodes, *batch.facts)] == ["Keys rotate.", "Check backups."]
    assert [skip.place for skip in batch.skipped] == ["facts/episodic/loop"]


def test_repeats_merge_and_a_secret_is_in_no_id(tmp_path):
    files = {f"facts/episodic/{n}.md": f"Log in with password=hunter2hunter{n}" for n in range(2)}
    [note] = read(write(tmp_path, files)).episodes
    assert (note.repeats, "hunter" in note.text) == (1, False)


def test_of_a_base_only_the_agents_own_folder_is_read(folder, monkeypatch):
    base = write(folder.parent, {"Other/facts/episodic/a.md": "Not ours."})
    assert anima.is_anima(base)
    assert [note.text for note in read(base).episodes] == ["Backups run at two."]
    assert anima.folders_in_base("demo") == []
    monkeypatch.setenv("ANIMA_FACTS_BASE", str(base))
    assert anima.folders_in_base("demo") == [folder]
    with pytest.raises(InputError, match=r"ANIMA_FACTS_BASE.*Demo, Other"):
        anima.folders_in_base("third")
    assert not anima.is_anima(write(base, {"MEMORY.md": ""}))


def test_a_second_import_adds_nothing_and_undoes_no_move(cli, folder):  # noqa: F811
    write(folder, {"facts/semantic/undated.md": "No time is given.", "facts/episodic/undated.md": "Nor here."})
    cli.json("import", folder)
    cli.json("memory", "move", read(folder, "default").facts[0].id, "people")
    before = cli.records()
    cli.json("import", folder)
    assert cli.records() == before
    assert [record["room"] for record in before if record.get("accesses")] == ["people"]
