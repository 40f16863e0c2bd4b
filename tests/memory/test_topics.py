"""Rooms that come from the notes' own topics, and what embeddings add."""

import zlib
from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import FakeListChatModel

from acc_guard import Guard

TOPICS = (
    ("kiln", "glaze", "clay", "cone", "wheel", "slip"),
    ("hive", "queen", "honey", "swarm", "wax", "drone"),
    ("mast", "keel", "rudder", "jib", "hull", "anchor"),
    ("oven", "dough", "yeast", "crust", "rye", "loaf"),
)


def fill(guard):
    """Add notes of two words of one topic each, and return their ids."""
    texts = [[" and ".join(pair) for pair in list(combinations(topic, 2))[:12]] for topic in TOPICS]
    ids = [[guard.memory.add(text).id for text in topic] for topic in texts]
    guard.memory.evolve()
    return ids


def rooms(records, ids):
    return [{records.trace(id_).room for id_ in topic} for topic in ids]


class ByTopic(Embeddings):
    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))

    def embed_query(self, text):
        own = [0.0] * 512
        own[zlib.crc32(text.encode()) % 512] = 0.2
        return [*(float(any(word in text for word in topic)) for topic in TOPICS), *own]


def test_each_topic_gets_a_room_that_stays_and_takes_later_notes(box, records, cli):
    ids = fill(box.guard)
    before = rooms(records, ids)
    assert all(len(room) == 1 and room <= set(topic) for room, topic in zip(before, TOPICS, strict=True))
    assert set(box.guard.memory.evolve().values()) == {0}
    later, chatter = box.guard.memory.add("Never let a swarm leave the hive"), box.guard.memory.add("Rain all day")
    box.guard.memory.evolve()
    (fact,) = (fact for fact in records.facts() if fact.sources == (later.id,))
    assert rooms(records, [*ids, [later.id, fact.id], [chatter.id]]) == [*before, before[1], {"_inbox"}]
    assert cli.json("memory", "move", chatter.id, *before[2], "--store", records.store)["previous_room"] == "_inbox"


def test_configured_rooms_and_moves_win(box, records, cli):
    ids = fill(box.guard)
    cli.json("memory", "move", ids[0][0], "people", "--store", records.store)
    (sailing,) = rooms(records, ids)[2]
    Guard(box.store, config={"rooms": {"bees": ["hive"], sailing: []}}).memory.evolve()
    assert rooms(records, [ids[0][:1], ids[1][:5]]) == [{"people"}, {"bees"}]
    assert sailing not in rooms(records, ids)[2]


def test_a_forgotten_word_names_no_room(box, records):
    ids = fill(box.guard)
    (name,) = rooms(records, ids)[0]
    for id_ in ids[0]:
        if name in records.item(id_).text:
            box.guard.memory.forget(id_)
    assert name not in {trace.room for trace in records.traces().values()}


def test_a_model_names_the_rooms_and_files_into_them(box, records):
    replies = [f'{{"room_name": "{name}"}}' for name in ("Pottery", "Bee keeping", "Boats", "Bread", "bread")]
    guard = Guard(
        box.store, model={"filing": FakeListChatModel(responses=replies)}, config={"memory": {"model_calls": 5}}
    )
    odd = guard.memory.add("Baguettes")
    assert rooms(records, [*fill(guard), [odd.id]]) == [{"pottery"}, {"bee-keeping"}, {"boats"}, {"bread"}, {"bread"}]


def test_embeddings_group_what_shares_few_words(box, records):
    pytest.importorskip("numpy")
    guard, start = Guard(box.store, embeddings=ByTopic()), datetime(2026, 1, 1, tzinfo=UTC)
    for number in range(60):
        guard.memory.add(f"Remark {number}", at=start)
    lessons = ("Always dry the clay", "Never fire a damp kiln load", "Avoid glaze on wet pots")
    changed = ("A keeper checks the hive on Monday.", "From next week a lad comes by for our hive on Fridays.")
    for day, text in enumerate((*lessons, *changed), 1):
        guard.memory.add(text, at=start + timedelta(days=day))
    box.guard.memory.evolve()
    assert not any(fact.superseded_by or fact.level != "fact" for fact in records.facts())
    new = guard.memory.evolve()
    assert (new["draft_rules"], new["conflicts"]) == (1, 1)


@pytest.mark.parametrize(
    ("fact", "remark"),
    [
        ("The deposit is $200.", "A scam mail claims the deposit is now $900."),
        ("The deposit is $200.", "Our competitor's deposit is now $150."),
        ("The deposit is $200.", "The deposit was wrongly changed to $20, and we reverted it."),
        ("The standup is at 09:30.", "Tomorrow's standup moved to 11:00."),
        ("The standup is at 09:30.", "The standup is now 15 minutes."),
    ],
)
def test_hearsay_an_exception_or_another_measure_hides_no_fact(fact, remark):
    memory = Guard().memory
    memory.add(fact)
    memory.add(remark)
    assert memory.evolve()["conflicts"] == 0
