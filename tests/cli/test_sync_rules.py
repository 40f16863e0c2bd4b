import shutil
from pathlib import Path

import pytest

from acc_guard import _clock
from acc_guard._records.pattern import Condition
from tests.cli.workspace import BEGIN, END, HOSTILE, add_rules, backup, drop_rules, files, notes

MEMORY, AGENTS = Path("MEMORY.md"), Path("AGENTS.md")
RULE = "Check the date, 每次."
OWN = "# Memory\n\n## Rules\n- 不要上 emoji.  \n\tLast line"


def block(path):
    text = path.read_text("utf-8")
    return text[text.index(BEGIN) : text.index(END) + len(END) + 1]


def length(path):
    return len(path.read_bytes().decode().encode("utf-16-le")) // 2


def test_no_rules_make_no_block_and_no_file(cli):
    MEMORY.write_text(OWN, "utf-8")
    cli.json("sync")
    assert (MEMORY.read_text("utf-8"), AGENTS.exists()) == (OWN, False)


def test_no_second_memory_file_is_made_beside_one_in_lower_case(cli):
    Path("memory.md").write_text(OWN, "utf-8")
    cli.json("rules", "add", RULE)
    cli.json("sync")
    assert [path.name for path in Path().iterdir() if path.name.lower() == "memory.md"] == ["memory.md"]
    assert RULE in block(AGENTS)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("codec", "bom", "junk"),
    [
        ("utf-8", "", b""),
        ("utf-8", "\ufeff", b"\x92\xff\xe4"),
        ("utf-16-le", "\ufeff", b"\x00\xd8x"),
        ("utf-16-be", "\ufeff", b""),
        ("utf-16-le", "", b""),
        ("utf-32-le", "\ufeff", b"\xff\xff\xff\xff"),
    ],
)
def test_every_byte_outside_the_block_stays(cli, codec, bom, junk, end):
    original = (bom + OWN).replace("\n", end).encode(codec) + junk
    MEMORY.write_bytes(original)
    for rule in (RULE, "Count twice."):
        add_rules(rule)
        cli.json("sync")
        ours = block(AGENTS).replace("\n", end).encode(codec)
        assert rule.encode(codec) in ours
        assert MEMORY.read_bytes().replace(ours, b"") == original
    before = files()
    cli.json("sync")
    assert files() == before
    drop_rules()
    cli.json("sync")
    assert (MEMORY.read_bytes(), list(Path().glob("*.bak"))) == (original, [])


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("", "# Title with no line end"),
        ("\n# Title\n", "text\n"),
        ("---\nnote: |\n  ```\n---\n# Title\n", "text\n"),
        ("", "---\nA rule above, and no front matter.\n---\n"),
        ("", "```\nnever closed\n"),
        ("", f"```md\n{BEGIN}\nan example\n{END}\n```\n"),
        ("", f"<details>\n~~~\n{BEGIN}\n~~~\n</details>\n"),
        ("", f"- item\n  ```\n  {END}\n  ```\n"),
        ("", f"Example:\n\n    {BEGIN}\n\nIt ends at `{END}`.\n"),
    ],
)
def test_the_block_goes_under_the_title_and_examples_are_not_ours(cli, above, below):
    MEMORY.write_text(above + below)
    add_rules(RULE)
    for _ in range(2):
        cli.json("sync")
        assert MEMORY.read_text("utf-8") == above + block(AGENTS) + below


def test_a_block_stays_where_a_person_has_moved_it(cli):
    add_rules(RULE)
    cli.json("sync")
    MEMORY.write_text(f"# Mine\nabove\n{block(MEMORY)}below", "utf-8")
    add_rules("Count twice.")
    cli.json("sync")
    assert MEMORY.read_text("utf-8") == f"# Mine\nabove\n{block(AGENTS)}below"


@pytest.mark.parametrize(
    ("lines", "place"),
    [
        ([BEGIN, "mine"], "line 1"),
        (["mine", END], "line 2"),
        ([END, BEGIN], "line 1"),
        ([BEGIN, "mine", BEGIN, END], "line 1"),
        ([BEGIN, END, "mine", BEGIN, END], "line 4"),
        ([BEGIN, END + " mine"], "line 1"),
    ],
)
def test_a_damaged_block_is_an_error_that_stops_no_other_file(cli, lines, place):
    AGENTS.write_text("\n".join(lines))
    add_rules(RULE)
    run = cli("sync")
    assert (run.code, len(run.err.splitlines())) == (2, 1)
    assert f"AGENTS.md: {place}:" in run.err
    assert AGENTS.read_text() == "\n".join(lines)
    assert RULE in block(MEMORY)


def test_a_rule_stays_inert_and_holds_no_secret(cli):
    add_rules(HOSTILE, "# Use api_key=a1b2c3d4e5f6a7b8")
    cli.json("sync")
    text = AGENTS.read_text("utf-8")
    assert [text.count(each) for each in (BEGIN, END, "\n#", "\n- #", "\x1b", "[acc-guard]", "a1b2c3")] == [1, 1] + [
        0
    ] * 5
    add_rules(RULE)
    assert notes(cli.json("sync"), "AGENTS.md") == ""


def test_a_line_added_inside_the_block_is_backed_up(cli):
    add_rules(RULE)
    cli.json("sync")
    edited = MEMORY.read_bytes().replace(END.encode(), f"- Mine.\n{END}".encode())
    MEMORY.write_bytes(edited)
    assert (backup(cli.json("sync"), "MEMORY.md"), block(MEMORY)) == (edited, block(AGENTS))


def test_the_block_of_a_lost_store_is_not_lost_too(cli):
    add_rules(RULE)
    cli.json("sync")
    before = AGENTS.read_bytes()
    shutil.rmtree(".acc-guard")
    assert "another store" in notes(cli.json("init"), "AGENTS.md")
    cli.json("sync")
    assert AGENTS.read_bytes() == before
    add_rules("Count twice.")
    cli.json("sync")
    assert bullets() == [RULE, "Count twice."]


def bullets():
    return [line[2:] for line in block(AGENTS).splitlines() if line.startswith("- ")]


@pytest.fixture
def clone(cli):
    add_rules("First.")
    cli.json("sync")
    add_rules("Second.")
    cli.json("sync")
    Path(".acc-guard").rename("upstream")
    cli.json("init")


def test_a_clone_keeps_the_committed_rules_but_not_its_own_forgotten_ones(cli, clone):
    before = AGENTS.read_bytes()
    add_rules(RULE)
    assert "delete its line" in notes(cli.json("sync"), "AGENTS.md")
    assert notes(cli.json("sync"), "AGENTS.md") == ""
    assert (set(bullets()), block(MEMORY)) == ({"First.", "Second.", RULE}, block(AGENTS))
    assert [each["text"] for each in cli.records() if each["record"] == "rule"] == [RULE]
    drop_rules()
    cli.json("sync")
    assert AGENTS.read_bytes() == before


@pytest.mark.parametrize("syncs_first", [False, True])
def test_deleting_its_line_drops_a_rule_of_another_store(cli, clone, syncs_first):
    add_rules(RULE)
    if syncs_first:
        cli.json("sync")
    AGENTS.write_bytes(AGENTS.read_bytes().replace(b"- First.\n", b""))
    assert [backup(cli.json("sync"), "AGENTS.md") for _ in range(2)] == [None, None]
    assert bullets() == ["Second.", RULE]


def test_two_stores_that_share_a_file_agree_on_it(cli, clone):
    add_rules(RULE)
    cli.json("sync")
    before = AGENTS.read_bytes()
    cli.json("sync", "--store", "upstream")
    assert AGENTS.read_bytes() == before


def test_a_full_file_loses_no_rule_of_another_store(cli, clone):
    AGENTS.write_bytes(AGENTS.read_bytes() + b"x" * 20_000)
    add_rules(RULE)
    assert "1 of 1 rules did not fit" in notes(cli.json("sync"), "AGENTS.md")
    assert set(bullets()[:2]) == {"First.", "Second."}


@pytest.mark.parametrize("own", ["", "x" * 18_000, "🙂" * 9000, "x\r\n" * 6000], ids=["empty", "full", "emoji", "crlf"])
def test_only_whole_rules_go_in_and_the_rest_are_counted(cli, own):
    MEMORY.write_bytes(own.encode())
    rules = [f"Rule {number}: {'look first, ' * 8}then act." for number in range(200)]
    add_rules(*rules)
    result = cli.json("sync")
    *shown, more = [line[2:] for line in block(MEMORY).splitlines() if line.startswith("- ")]
    assert shown
    assert set(shown) < set(rules)
    assert more.startswith(f"({200 - len(shown)} more")
    assert f"{200 - len(shown)} of 200 rules" in notes(result, "MEMORY.md")
    assert length(MEMORY) <= 20_000


def test_a_broken_rule_gets_room_first_and_an_enforced_one_last(cli):
    MEMORY.write_text("x" * 19_000)
    add_rules("Enforced. " * 20, condition=Condition(tool="*", action="block"))
    add_rules("Plain one. " * 20, "Too long. " * 200)
    add_rules("Flagged. " * 20, flagged_at=_clock.current.now())
    cli.json("sync")
    assert [word for word in ("Enforced", "Plain", "Too long", "Flagged") if word in block(MEMORY)] == [
        "Plain",
        "Flagged",
    ]


@pytest.mark.parametrize("size", [19_950, 72_000])
def test_a_full_file_gets_no_block_and_says_why(cli, size):
    MEMORY.write_text("x" * size)
    add_rules(RULE)
    assert f"has {size:,}; shorten it" in notes(cli.json("sync"), "MEMORY.md")
    assert MEMORY.read_text() == "x" * size


def test_the_total_limit_holds_and_agents_md_has_first_claim(cli):
    sizes = {"SOUL.md": 19_000, "IDENTITY.md": 19_000, "AGENTS.md": 10_000, "MEMORY.md": 10_000}
    for name, size in sizes.items():
        Path(name).write_text("x" * size)
    add_rules(*(f"Rule {number}: look first." for number in range(100)))
    assert "60,000" in notes(cli.json("sync"), "AGENTS.md")
    assert sum(length(Path(name)) for name in sizes) <= 60_000
    assert length(AGENTS) > max(length(MEMORY), 11_000)
    before = files()
    cli.json("sync")
    assert files() == before


def test_one_file_under_both_names_has_one_block(cli):
    AGENTS.write_text(OWN, "utf-8")
    MEMORY.symlink_to(AGENTS)
    add_rules(RULE)
    cli.json("sync")
    assert (MEMORY.is_symlink(), MEMORY.read_text("utf-8").count(BEGIN)) == (True, 1)
