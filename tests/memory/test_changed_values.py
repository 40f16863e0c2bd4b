"""A new value for one subject supersedes the old, and two subjects keep their two values."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel

from acc_guard import Guard

# Model-written and model-labelled.
ROWS = [line.split(" | ") for line in (Path(__file__).parent / "data/changes.txt").read_text("utf-8").splitlines()]


def superseded(guard, records, *texts):
    for day, text in enumerate(texts):
        guard.memory.add(text.replace("\\n", "\n"), at=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day))
    guard.memory.evolve()
    assert set(guard.memory.evolve().values()) == {0}
    return sorted(fact.text for fact in records.facts() if fact.superseded_by)


@pytest.mark.parametrize(("wanted", "older", "newer"), ROWS)
def test_only_a_changed_value_supersedes(box, records, wanted, older, newer):
    assert superseded(box.guard, records, older, newer) == [older] * (wanted == "changed")


def test_the_last_of_three_values_stands(box, records):
    texts = ("A sampler costs $24.", "We raised the sampler to $27.", "We cut the sampler to $25.")
    assert superseded(box.guard, records, *texts) == list(texts[:2])


def test_a_change_that_fits_two_facts_hides_neither(box, records):
    texts = ("The print server listens on port 9100.", "The sync server listens on port 9200.")
    assert superseded(box.guard, records, *texts, "The server is on port 9300 now.") == []


@pytest.mark.parametrize(("answer", "count"), [("conflict", 1), ("different", 0)])
def test_a_model_settles_a_doubt_once(box, records, answer, count):
    model = FakeListChatModel(responses=[f'{{"how_related": "{answer}"}}', "unused", "unused"])
    texts = ("The courier collects parcels on Tuesday.", "From next week a van comes for our parcels on Fridays.")
    assert (len(superseded(Guard(box.store, model={"duplicates": model}), records, *texts)), model.i) == (count, 1)


class Judge(FakeListChatModel):
    """Finds a conflict in any question that quotes the old note about the archive."""

    def _call(self, messages, *args, **kwargs):
        self.i += 1
        return f'{{"how_related": "{"conflict" if "cellar" in str(messages) else "different"}"}}'


def test_a_model_is_asked_about_a_change_in_which_rules_read_no_value(box, records):
    model, old = Judge(responses=[]), "Signed contracts are kept in the cellar."
    texts = (old, "The plumber came.", "Lunch was soup.", "It is too damp there, so contracts go upstairs now.")
    assert superseded(Guard(box.store, model={"duplicates": model}), records, *texts) == [old]
    assert model.i == 1
