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
from acc_guard._memory.search import catch_up, rebuild
from acc_guard._memory.search_index import staleness
from acc_guard._store import index_search
from acc_guard._store.index import Collection, Entry, Part, Source
from tests.memory.test_search import fact, found, keep


def index_of(records):
    return records.store / "index" / "search.db"


def test_an_empty_memory_creates_nothing(tmp_path):
    assert (Guard(workspace=tmp_path).memory.search("anything"), list(tmp_path.iterdir())) == ([], [])


def test_another_writers_changes_are_followed_without_a_scan(records, monkeypatch):
    gone, _ = keep(records, "kite one", "kite two")
    fact(records, "f", "kite six")
    catch_up(records)
    Guard(records.store).memory.add("kite ten")
    records.repository.episodes.delete(gone.id)
    fact(records, "f", "a plane")
    assert (staleness(records), staleness(records, pending=False)) == (3, 0)
    monkeypatch.setattr(AgentRecords, "items", pytest.fail)
    assert sorted(found(records, "kite")) == ["kite ten", "kite two"]


def test_forgotten_words_leave_the_file(records):
    _, secret, _ = keep(records, "Where is it?", "zanzibar quux", "And after")
    catch_up(records)
    records.repository.episodes.delete(secret.id)
    catch_up(records)
    assert not any(b"anzibar" in path.read_bytes() for path in index_of(records).parent.iterdir())


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk" * 2000)])
def test_a_lost_or_damaged_index_is_built_again(records, harm):
    keep(records, "kite")
    catch_up(records)
    harm(index_of(records))
    assert (staleness(records), found(records, "kite"), staleness(records)) == (1, ["kite"], 0)


def test_an_index_that_is_deleted_while_it_is_built_ends_whole(records, monkeypatch):
    keep(records, *(f"kite {number}" for number in range(5)))
    monkeypatch.setattr(search_index, "_BATCH", 2)
    entry, calls = search_index._entry, []

    def interrupted(*item):
        calls.append(item)
        if len(calls) == 3:
            index_of(records).unlink()
        return entry(*item)

    monkeypatch.setattr(search_index, "_entry", interrupted)
    catch_up(records)
    assert staleness(records) == 0


def test_a_rebuild_mends_what_the_feed_cannot_know(records):
    keep(records, "kite")
    catch_up(records)
    with closing(sqlite3.connect(index_of(records))) as index, index:
        index.execute("UPDATE sources SET version = 'wrong'")
    assert staleness(records, pending=False) == 1
    rebuild(records)
    assert (staleness(records), found(records, "kite")) == (0, ["kite"])


def test_a_replaced_store_empties_the_index(records):
    keep(records, "kite")
    catch_up(records)
    shutil.rmtree(records.store / "episodes")
    keep(records, "plane")
    assert (found(records, "kite plane"), staleness(records)) == (["plane"], 0)


def test_an_index_that_cannot_be_written_is_kept_in_memory(records):
    keep(records, "kite one")
    (records.store / "index").write_text("in the way")
    assert found(records, "kite") == ["kite one"]
    keep(records, "kite two")
    assert len(found(records, "kite")) == 2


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
def test_vectors_find_other_words_and_are_made_once(records, monkeypatch, numpy):
    pytest.importorskip("numpy") if numpy else monkeypatch.setitem(sys.modules, "numpy", None)
    car, _ = keep(records, "my car is red", "hot soup")
    first, second = Topics(), Topics()
    assert found(replace(records, embeddings=first), "automobile") == [car.text]
    records = replace(records, embeddings=second)
    keep(records, "cold soup")
    assert second.batches == []
    assert sorted(found(records, "broth")) == ["cold soup", "hot soup"]
    assert (first.batches, second.batches) == ([["my car is red", "hot soup"]], [["cold soup"]])
    records.repository.episodes.delete(car.id)
    assert found(records, "automobile") == []
    with closing(sqlite3.connect(index_of(records))) as index:
        assert index.execute("SELECT count(*) FROM vectors").fetchone() == (2,)


def test_another_models_vectors_do_not_mix(records):
    keep(records, "my car", "hot soup")
    car, soup = Topics().topics
    for name, topics in enumerate([(car, soup), (soup, car), (soup, soup, car)]):
        model = Topics(*topics)
        model.model = str(name % 2)
        assert found(replace(records, embeddings=model), "automobile") == ["my car"]


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: [float("nan")], lambda: None, list])
def test_a_failing_embedder_leaves_the_words_and_one_warning(records, caplog, fault):
    keep(records, "my car")
    records = replace(records, embeddings=Topics())
    records.embeddings.broken = fault
    assert found(records, "car") == found(records, "cars") == ["my car"]
    assert caplog.text.count("The embeddings failed") == 1
    records.embeddings.broken = None
    assert found(records, "automobile") == ["my car"]


def test_weights_follow_the_collection_as_it_grows_and_shrinks(tmp_path, monkeypatch):
    monkeypatch.setattr(index_search, "BUDGET", 10)
    collection = Collection(tmp_path, "test")

    def weight():
        with collection.file.reading(1) as connection:
            return index_search.Matcher(connection, [(collection, Part())]).weights(["even"])["even"]

    collection.update(Source(str(n), "1", [Entry("odd" if n % 2 else "even", {})]) for n in range(300))
    assert weight() == pytest.approx(math.log(1 + 150.5 / 150.5))
    collection.update(remove=map(str, range(0, 200, 2)))
    assert weight() == pytest.approx(math.log(1 + 150.5 / 50.5))
