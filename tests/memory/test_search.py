"""What a search finds, and in what order."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from acc_guard._memory.notes import add
from acc_guard._memory.search import search
from acc_guard._records.episode import Episode, Fact, episode_id
from acc_guard._store import index_search

MAY = datetime(2023, 5, 8, 12, tzinfo=UTC)


def found(records, query, limit=5, **options):
    return [hit.text for hit in search(records, query, limit, **options)]


def keep(records, *texts, at=None):
    return [add(records, text, at=at) for text in texts]


def fact(records, id_, text, **fields):
    records.change_fact(id_, lambda _: Fact(id=id_, agent=records.agent, text=text, at=MAY, updated=MAY, **fields))


def test_an_old_note_is_found_with_its_source_and_a_score_that_varies(records):
    note = add(records, "The staging database needs the VPN", at=MAY, source="ops.md", tags=["network"])
    keep(records, "The database is backed up at night")
    first, second = search(records, "staging database", 5)
    assert (first.id, first.kind, first.source, first.at, first.tags) == (note.id, "note", "ops.md", MAY, ("network",))
    assert first.score > second.score > 0
    assert found(records, "network") == [note.text]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("deploying", "We deployed twice"),
        ("connections", "It connects slowly"),
        ("What did the child buy?", "Children bought kites"),
        ("cafe", "Lunch at the Café"),
        ("超时", "调用API失败因为超时"),
        ("api", "调用API失败"),
        ("猫", "我的小猫喜欢鱼"),
        ("猫在哪里", "小猫喜欢鱼"),
        ("to be", "To be, or not"),
    ],
)
def test_words_are_found_in_other_forms(records, query, text):
    keep(records, "What a capital it is", "会议时间改了", text)
    assert found(records, query) == [text]


@pytest.mark.parametrize("query", ["release on 8 May", "release in May 2023", "release 2023-05-08", "release 5月8日"])
def test_a_date_in_the_query_prefers_that_day(records, query):
    for days, name in ((-400, "one"), (0, "two"), (300, "six")):
        add(records, f"release {name}", at=MAY + timedelta(days=days))
    assert found(records, query)[0] == "release two"
    assert found(records, "error 8 may recur") == []


def test_a_neighbour_is_a_hit_only_if_it_matches_or_answers(records):
    keep(records, "Buy milk", "Which port does staging use?", "It is 8443", "Water the plants", at=MAY)
    assert found(records, "staging port") == ["Which port does staging use?", "It is 8443"]
    assert found(records, "milk") == ["Buy milk"]


def test_a_later_conversation_answers_nothing(records):
    keep(records, "Which port does staging use?", at=MAY)
    keep(records, "Buy milk", at=MAY + timedelta(hours=2))
    assert found(records, "staging") == ["Which port does staging use?"]


def test_context_tells_equal_matches_apart(records):
    keep(records, "Now about billing", "Timeout raised to ten", at=MAY)
    keep(records, "Now about mail", "Timeout raised to six", at=MAY + timedelta(days=1))
    hits = found(records, "billing timeout")
    assert hits.index("Timeout raised to ten") < hits.index("Timeout raised to six")


def test_a_label_outranks_a_mention(records):
    keep(records, "Ann: likes green tea", at=MAY)
    keep(records, "Bob: Ann likes tea", at=MAY + timedelta(days=1))
    assert found(records, "Which tea does Ann like?")[0] == "Ann: likes green tea"


def test_archived_items_are_left_out_until_asked_for_or_restored(records):
    (note,) = keep(records, "The old proxy is on port 3128")
    assert found(records, "proxy") == [note.text]
    records.change_trace(note.id, lambda old: replace(old, archived_at=MAY))
    assert (found(records, "proxy"), found(records, "proxy", archived=True)) == ([], [note.text])
    records.change_trace(note.id, lambda old: replace(old, archived_at=None))
    assert found(records, "proxy") == [note.text]


def test_a_note_stands_in_for_the_fact_that_copies_it(records):
    note = add(records, "Pin the compiler. It broke twice.", source="build.md")
    fact(records, "copy", "Pin the compiler.", sources=(note.id,))
    fact(records, "rule", "Every compiler is pinned", level="draft_rule", sources=("copy",))
    assert {hit.source for hit in search(records, "compiler", 5)} == {"build.md", "draft_rule rule"}


def test_what_is_superseded_ranks_below_the_newer(records):
    old, new = keep(records, "Always use sudo for pip", "Never use sudo for pip, whatever the guide says")
    fact(records, "old", old.text, sources=(old.id,), superseded_by="new")
    fact(records, "new", new.text, sources=(new.id,))
    assert found(records, "always sudo pip") == [new.text, old.text]
    assert found(records, "always sudo pip", 1) == [new.text]


def test_many_cycles_that_read_alike_are_one_hit(records):
    keep(records, "A quota is raised in the console")
    for _ in range(60):
        now = datetime.now(UTC)
        records.repository.episodes.add(
            Episode(id=episode_id(now), at=now, agent=records.agent, rule="quota", source="log")
        )
    assert sorted(found(records, "quota")) == ["A quota is raised in the console", "quota"]


def test_an_old_item_is_found_by_words_that_are_each_common(records, monkeypatch):
    monkeypatch.setattr(index_search, "BUDGET", 20)
    keep(records, "red kite", at=MAY)
    keep(records, *(f"{word} {number}" for word in ("red", "kite") for number in range(30)))
    assert found(records, "red kite", 1) == ["red kite"]


def test_another_agent_finds_nothing(records):
    keep(records, "My own plan")
    assert (found(records, "plan"), found(replace(records, agent="other"), "plan")) == (["My own plan"], [])


@pytest.mark.parametrize(
    "noise",
    ['"', "a.b can't -x", "NEAR(a b) OR * ^ words:", "\0", "\ud800", "藏0 日2023", "99月99日 2023-77", "x " * 500_000],
    ids=range(8),
)
def test_any_text_is_a_query(records, noise):
    keep(records, "rate-limit")
    assert (found(records, noise), found(records, f"limit {noise}")) == ([], ["rate-limit"])


def test_the_command_shows_sources_and_refuses_an_empty_query(cli):
    assert "Nothing matches" in cli("memory", "search", "vpn").out
    cli("memory", "add", "Staging needs the VPN", "--source", "ops.md")
    assert "From ops.md" in cli("memory", "search", "the", "vpn").out
    assert cli("memory", "search", " ").code == 2
