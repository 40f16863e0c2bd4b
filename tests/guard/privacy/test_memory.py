"""The memory keeps each scope's items from every other."""

import asyncio
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel

from acc_guard import Guard
from acc_guard._guard.memory import Memory
from acc_guard._memory import evolution
from acc_guard._memory.agent_records import AgentRecords, AllScopes
from acc_guard._records.codec import OWNER, scope_of_conversation
from acc_guard._records.episode import Episode, episode_id
from tests.cli.conftest import cli

__all__ = ["cli"]

VISITOR, PASSER = scope_of_conversation("visitor"), scope_of_conversation("passer")
MARKS = {OWNER: "ownermark", "alice": "alicemark", "bob": "bobmark", VISITOR: "visitormark", PASSER: "passermark"}


class Alike:
    """Embeddings for which every text means the same."""

    def __init__(self):
        self.seen = []

    def embed_query(self, text):
        return [1.0, 0.0]

    def embed_documents(self, texts):
        self.seen += texts
        return [[1.0, 0.0] for _ in texts]


def memory_of(scope, **options):
    guard = Guard(**options)
    records = AgentRecords.at(guard._repository.within(scope), guard._places, embeddings=options.get("embeddings"))
    return Memory(lambda: records)


def correct(scope, text):
    now = datetime.now(UTC)
    episode = Episode(id=episode_id(now), kind="correction", at=now, agent="default", text=text)
    Guard()._repository.within(scope).episodes.add(episode)


def marks_in(text):
    return {scope for scope, mark in MARKS.items() if mark in str(text)}


def stored():
    return b"".join(path.read_bytes() for path in Path(".acc-guard/index").iterdir())


@pytest.fixture
def filled(cli):
    """Every scope says nearly the same, at the same time and under the same tag."""
    for scope, mark in MARKS.items():
        memory = memory_of(scope)
        memory.add(f"Always deploy the billing service on Fridays with {mark}.", tags=["billing"])
        memory.add(f"Never deploy the database without a backup for {mark}.", tags=["billing"])
        memory.add(f"Remember to ask the client {mark} before each deploy meeting?", tags=["billing"])
        correct(scope, f"No, the invoice for the deploy goes to private{mark[:-4]}.")


@pytest.mark.parametrize("has_vectors", [False, True])
@pytest.mark.parametrize("then", ["nothing", "upkeep", "rebuild"])
def test_a_search_finds_its_own_scope_and_a_conversation_also_the_owners_notes(cli, filled, has_vectors, then):
    if then != "nothing":
        cli.json("upkeep")
    if then == "rebuild":
        shutil.rmtree(".acc-guard/index")
    for scope, mark in MARKS.items():
        memory = memory_of(scope, embeddings=Alike() if has_vectors else None)
        hits = memory.search(f"deploy invoice {' '.join(MARKS.values())}", limit=100)
        assert marks_in(hits) == {scope} | ({OWNER} if scope in (VISITOR, PASSER) else set())
        private = {word for hit in hits for word in hit.text.split() if word.startswith("private")}
        assert {word.strip('."') for word in private} == {f"private{mark[:-4]}"}


def test_other_scopes_neither_crowd_out_a_hit_nor_move_its_score(cli):
    alice = memory_of("alice")
    alice.add("The kite is in the attic.")
    alone = alice.search("kite attic")
    for scope in (OWNER, "bob"):
        memory = memory_of(scope)
        for number in range(30):
            memory.add(f"kite attic {number}")
    assert alice.search("kite attic") == alone != []


def test_a_search_embeds_only_what_its_scope_may_read(filled):
    memory_of("alice", embeddings=(embeddings := Alike())).search("anything")
    assert marks_in(embeddings.seen) == {"alice"}


def test_vectors_follow_a_scope_among_many_entries_of_others(cli):
    memories = {scope: memory_of(scope, embeddings=Alike()) for scope in (OWNER, "alice", VISITOR)}
    bob = memory_of("bob")
    for turn in (1, 2):
        for number in range(210):
            bob.add(f"note {turn} {number}")
        memories["alice"].search("unrelated")
        memories[OWNER].search("unrelated")
        for scope, memory in memories.items():
            memory.add(f"{MARKS[scope]} {turn}")
        assert [len(memory.search("unrelated")) for memory in memories.values()] == [turn, turn, 2 * turn]


def test_evolution_joins_no_two_scopes(cli, filled):
    for scope, mark in MARKS.items():
        memory = memory_of(scope)
        memory.add(f"Always use sudo for pip install on {mark}")
        for _ in range(3):
            memory.add(f"Always pin the versions in pip's requirements for {mark}")
        memory.add(f"Never use sudo for pip install on {mark}")
    evolved = cli.json("upkeep")["evolved"]
    assert evolved["facts"] >= 3 * len(MARKS)
    assert evolved["draft_rules"] >= len(MARKS)
    assert evolved["links"] >= len(MARKS)
    guard = Guard()
    everything = AllScopes.of(AgentRecords.at(guard._repository, guard._places))
    items = list(everything.items())
    scopes = {item.id: item.record.scope for item in items}
    assert len(scopes) == len(items)
    for fact in everything.facts():
        assert marks_in(fact) <= {fact.scope}
        assert {scopes[id_] for id_ in (*fact.sources, *fact.conflicts)} == {fact.scope}
    for trace in everything.traces().values():
        assert {scopes[id_] for id_ in (trace.id, *trace.links)} == {trace.scope}
    assert not any(cli.json("upkeep")["evolved"].values())


def test_a_conversation_that_is_due_to_be_pruned_does_not_evolve(cli, box):
    for scope in ("alice", VISITOR):
        memory_of(scope).add(f"Always deploy on Fridays with {MARKS[scope]}.")
    box.clock.advance(timedelta(days=400))
    assert cli.json("memory", "evolve")["facts"] == 1
    assert marks_in(cli.json("memory", "list", "--kind", "fact")) == {"alice"}


def test_all_scopes_share_one_runs_questions_to_a_model(filled):
    model = FakeListChatModel(responses=['{"note_grade": "A"}'])
    guard = Guard(model={"grading": model}, config={"memory": {"model_calls": 4}})
    assert (
        evolution.evolve(AllScopes.of(AgentRecords.at(guard._repository, guard._places, guard._chat_models))).graded
        == 4
    )


def test_the_same_words_are_a_new_note_in_each_scope(cli):
    notes = [memory_of(scope).add("I am allergic to nuts.") for scope in MARKS]
    assert (len({note.id for note in notes}), {note.repeats for note in notes}) == (len(MARKS), {0})


def test_a_scope_forgets_only_its_own(cli):
    notes = {scope: memory_of(scope).add(f"The code is {mark}.") for scope, mark in MARKS.items()}
    assert memory_of("bob").search("code")
    assert not any(memory_of(scope).forget(notes[other].id) for scope in MARKS for other in MARKS if other != scope)
    assert b"alicemark" in stored()
    assert memory_of("alice").forget(notes["alice"].id)
    assert b"alicemark" not in stored()
    assert marks_in(memory_of(VISITOR).search("code")) == {OWNER, VISITOR}


def test_only_the_owners_notes_reach_the_workspace(cli, filled):
    Path("acc-guard.toml").write_text("[memory]\nwrite_notes = true\n")
    cli.json("upkeep")
    files = [path for path in Path().rglob("*") if path.is_file() and ".acc-guard" not in path.parts]
    assert marks_in([path.read_text() for path in files]) == {OWNER}


def test_the_operator_sees_and_changes_every_scope(cli, filled):
    for words in (["list", "--limit", "99"], ["search", "deploy", "--limit", "99"]):
        assert marks_in(cli.json("memory", *words)) == set(MARKS)
    [hit] = memory_of("alice").search("Fridays")
    assert cli.json("memory", "show", hit.id[:-1])["item"]["scope"] == "alice"
    cli.json("memory", "archive", hit.id)
    assert memory_of("alice").search("Fridays") == []
    assert cli.json("memory", "restore", "--all")["restored"] == [hit.id]
    assert [again.id for again in memory_of("alice").search("Fridays")] == [hit.id]


def test_a_command_with_a_scope_keeps_to_it(cli, filled):
    assert cli.json("memory", "add", "The kite is bobmark's.", "--scope", "bob")["item"]["scope"] == "bob"
    assert cli.json("memory", "evolve", "--scope", "bob")["facts"] > 0
    assert marks_in(cli.json("memory", "list", "--kind", "fact")) == {"bob"}
    for words in (["list"], ["search", "deploy"], ["palace"]):
        assert marks_in(cli.json("memory", *words, "--scope", "alice")) == {"alice"}
    assert marks_in(cli.json("memory", "search", "Fridays", "--scope", VISITOR)) == {OWNER, VISITOR}
    [hit] = memory_of("bob").search("kite")
    cli("memory", "show", hit.id, "--scope", "alice").refused("no episode or fact")


def test_recall_tells_the_operator_whose_note_it_has_found(cli):
    cli("memory", "add", "The printer is upstairs.")
    cli("memory", "add", "My printer is broken.", "--scope", "alice")
    scopes = {hit["text"]: hit.get("scope") for hit in cli.json("recall", "printer")["hits"]}
    assert scopes == {"The printer is upstairs.": None, "My printer is broken.": "alice"}
    assert "alice" in cli("recall", "printer").out


def test_recall_quotes_nothing_to_a_named_scope(cli):
    Path("TOOLS.md").write_text("OperationalError: database is locked. Fix: use WAL.")
    error = "OperationalError: database is locked"
    assert [len(cli.json("recall", error, *options)["hits"]) for options in ([], ["--scope", "alice"])] == [1, 0]


@pytest.mark.parametrize(("settings", "scope"), [("", OWNER), ('scope = "alice"', "alice")])
def test_the_mcp_server_is_the_owners_unless_the_settings_name_a_scope(filled, settings, scope):
    mcp = pytest.importorskip("mcp")
    from acc_guard.integrations.mcp._serve import server_for

    Path("acc-guard.toml").write_text(settings)

    async def search():
        async with mcp.Client(server_for(Guard()._places)) as client:
            return await client.call_tool("search_memory", {"query": "deploy", "limit": 20})

    assert marks_in(asyncio.run(search())) == {scope}
