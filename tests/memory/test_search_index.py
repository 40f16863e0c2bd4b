"""The index follows the store, mends itself, and keeps the vectors."""

import math
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from acc_guard import Guard, StoreError
from acc_guard._memory import search_index
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.search import catch_up, rebuild, staleness
from acc_guard._store import index_search
from acc_guard._store.index import Collection, Entry, Part, Source
from tests.memory.test_search import fact, found, keep


def index_of(bank):
    return bank.store / "index" / "search.db"


def test_an_empty_memory_creates_nothing(tmp_path):
    assert (Guard(workspace=tmp_path).memory.search("anything"), list(tmp_path.iterdir())) == ([], [])


def test_another_writers_changes_are_followed_without_a_scan(bank, monkeypatch):
    gone, _ = keep(bank, "kite one", "kite two")
    fact(bank, "f", "kite six")
    catch_up(bank)
    Guard(bank.store).memory.add("kite ten")
    bank.repository.episodes.delete(gone.id)
    fact(bank, "f", "a plane")
    assert (staleness(bank), staleness(bank, pending=False)) == (3, 0)
    monkeypatch.setattr(AgentRecords, "items", pytest.fail)
    assert sorted(found(bank, "kite")) == ["kite ten", "kite two"]


def test_forgotten_words_leave_the_file(bank):
    _, secret, _ = keep(bank, "Where is it?", "zanzibar quux", "And after")
    catch_up(bank)
    bank.repository.episodes.delete(secret.id)
    catch_up(bank)
    assert not any(b"anzibar" in path.read_bytes() for path in index_of(bank).parent.iterdir())


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk" * 2000)])
def test_a_lost_or_damaged_index_is_built_again(bank, harm):
    keep(bank, "kite")
    catch_up(bank)
    harm(index_of(bank))
    assert (staleness(bank), found(bank, "kite"), staleness(bank)) == (1, ["kite"], 0)


def test_an_index_that_is_deleted_while_it_is_built_ends_whole(bank, monkeypatch):
    keep(bank, *(f"kite {number}" for number in range(5)))
    monkeypatch.setattr(search_index, "_BATCH", 2)
    entry, calls = search_index._entry, []

    def interrupted(*item):
        calls.append(item)
        if len(calls) == 3:
            index_of(bank).unlink()
        return entry(*item)

    monkeypatch.setattr(search_index, "_entry", interrupted)
    catch_up(bank)
    assert staleness(bank) == 0


def test_a_rebuild_mends_what_the_feed_cannot_know(bank):
    keep(bank, "kite")
    catch_up(bank)
    with closing(sqlite3.connect(index_of(bank))) as index, index:
        index.execute("UPDATE sources SET version = 'wrong'")
    assert staleness(bank, pending=False) == 1
    rebuild(bank)
    assert (staleness(bank), found(bank, "kite")) == (0, ["kite"])


def test_a_replaced_store_empties_the_index(bank):
    keep(bank, "kite")
    catch_up(bank)
    shutil.rmtree(bank.store / "episodes")
    keep(bank, "plane")
    assert (found(bank, "kite plane"), staleness(bank)) == (["plane"], 0)


def test_an_index_that_cannot_be_written_is_kept_in_memory(bank):
    keep(bank, "kite one")
    (bank.store / "index").write_text("in the way")
    assert found(bank, "kite") == ["kite one"]
    keep(bank, "kite two")
    assert len(found(bank, "kite")) == 2


def test_an_unusable_store_finds_what_this_process_added(tmp_path):
    (tmp_path / "file").write_text("")
    memory = Guard(tmp_path / "file" / "store").memory
    with pytest.raises(StoreError):
        memory.add("kite")
    assert [hit.text for hit in memory.search("kite")] == ["kite"]


class Topics:
    """A vector has a 1 for each topic that the text names."""

    def __init__(self, *topics):
        self.topics, self.batches, self.broken = topics or (("car", "automobile"), ("soup", "broth")), [], None

    def embed_query(self, text):
        return self.broken() if self.broken else [float(any(word in text for word in one)) for one in self.topics]

    def embed_documents(self, texts):
        self.batches.append(texts)
        return list(map(self.embed_query, texts))


@pytest.mark.parametrize("numpy", [True, False])
def test_vectors_find_other_words_and_are_made_once(bank, monkeypatch, numpy):
    pytest.importorskip("numpy") if numpy else monkeypatch.setitem(sys.modules, "numpy", None)
    car, _ = keep(bank, "my car is red", "hot soup")
    first, second = Topics(), Topics()
    assert found(replace(bank, embeddings=first), "automobile") == [car.text]
    bank = replace(bank, embeddings=second)
    keep(bank, "cold soup")
    assert second.batches == []
    assert sorted(found(bank, "broth")) == ["cold soup", "hot soup"]
    assert (first.batches, second.batches) == ([["my car is red", "hot soup"]], [["cold soup"]])
    bank.repository.episodes.delete(car.id)
    assert found(bank, "automobile") == []
    with closing(sqlite3.connect(index_of(bank))) as index:
        assert index.execute("SELECT count(*) FROM vectors").fetchone() == (2,)


def test_another_models_vectors_do_not_mix(bank):
    keep(bank, "my car", "hot soup")
    car, soup = Topics().topics
    for name, topics in enumerate([(car, soup), (soup, car), (soup, soup, car)]):
        model = Topics(*topics)
        model.model = str(name % 2)
        assert found(replace(bank, embeddings=model), "automobile") == ["my car"]


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: [float("nan")], lambda: None, list])
def test_a_failing_embedder_leaves_the_words_and_one_warning(bank, caplog, fault):
    keep(bank, "my car")
    bank = replace(bank, embeddings=Topics())
    bank.embeddings.broken = fault
    assert found(bank, "car") == found(bank, "cars") == ["my car"]
    assert caplog.text.count("The embeddings failed") == 1
    bank.embeddings.broken = None
    assert found(bank, "automobile") == ["my car"]


def test_weights_follow_the_collection_as_it_grows_and_shrinks(tmp_path, monkeypatch):
    monkeypatch.setattr(index_search, "BUDGET", 10)
    collection = Collection(tmp_path, "test", stemmed=True)

    def weight():
        with collection.file.reading(1) as connection:
            return index_search.Matcher(collection, connection, [Part()]).weights(["even"])["even"]

    collection.update(Source(str(n), "1", [Entry("odd" if n % 2 else "even", {})]) for n in range(300))
    assert weight() == pytest.approx(math.log(1 + 150.5 / 150.5))
    collection.update(remove=map(str, range(0, 200, 2)))
    assert weight() == pytest.approx(math.log(1 + 150.5 / 50.5))
