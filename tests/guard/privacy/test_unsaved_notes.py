import pytest

from acc_guard import Guard, StoreError
from acc_guard.integrations.langchain import memory_tools


@pytest.fixture
def obstacle(tmp_path):
    """A file that lies where the store's parent folder must be."""
    (path := tmp_path / "disk").touch()
    return path


def test_a_note_that_cannot_be_stored_raises_and_can_be_added_again(obstacle):
    memory = Guard(obstacle / "store").memory
    with pytest.raises(StoreError, match="not saved"):
        memory.add("Invoices go out on the 5th.")
    obstacle.unlink()
    note = memory.add("Invoices go out on the 5th.")
    assert [hit.id for hit in Guard(obstacle / "store").memory.search("invoices")] == [note.id]


def test_a_lesson_that_cannot_be_stored_raises_and_a_bare_count_does_not(obstacle):
    guard = Guard(obstacle / "store")
    assert guard.record("late_report").count == 1
    with pytest.raises(StoreError, match="not saved"):
        guard.record("late_report", mitigation="Start on Monday.")


def test_the_model_is_told_that_its_note_is_not_saved(obstacle):
    _, remember = memory_tools(Guard(obstacle / "store"))
    reply = remember.invoke({"type": "tool_call", "id": "1", "name": "remember", "args": {"text": "Use pnpm."}})
    assert reply.status == "error"
