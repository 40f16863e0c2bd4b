"""What each scope may be quoted from the owner's workspace."""

import pytest

from acc_guard import Guard, classify
from acc_guard._config.settings import Settings
from acc_guard._guard.recall import recall
from acc_guard._records.codec import OWNER, scope_of_conversation
from acc_guard._workspace import passages, quotations

ERROR = "OperationalError: database is locked"
NOTE = f"{ERROR}. Fix: use WAL."
RECORD = f"- Error: {ERROR}\n- Fix: use WAL."


@pytest.mark.parametrize(
    ("name", "text", "is_note"),
    [
        ("memory/2026-03-02.md", NOTE, True),
        ("TOOLS.md", NOTE, True),
        ("skills/export/SKILL.md", NOTE, True),
        ("agent.log", f"{ERROR}\nFixed by using WAL.", False),
        ("logs/run.md", NOTE, False),
        ("tasks/export.md", NOTE, False),
        (".learnings/ERRORS.md", NOTE, False),
        ("memory/self-heal.md", NOTE, False),
        ("memory/error-notebook.md", NOTE, False),
        ("memory/2026-03-02.md", f"# Monday\n\n## Self-heal: 2026-03-02 export\n{RECORD}", False),
    ],
)
def test_who_is_quoted_what(tmp_path, name, text, is_note):
    (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    places, failure = (tmp_path, tmp_path / ".acc-guard"), classify(ERROR)
    passages.refresh(*places, Settings())
    owner = Guard(workspace=tmp_path).memory._records()
    for scope, may_read in ((OWNER, True), (scope_of_conversation("a"), is_note), ("alice", False)):
        assert bool(quotations.best_quotation(owner.within(scope), failure)) is may_read, scope
        assert bool(recall(owner.within(scope), ERROR, 5)["hits"]) is may_read, scope


def test_a_note_is_quoted_in_its_own_scope_alone(tmp_path):
    guard = Guard(workspace=tmp_path)
    with guard.task("Export", scope="alice"):
        guard.memory.add(NOTE)
        guard.memory.search("locked")
    owner = guard.memory._records()
    for scope in ("alice", "bob", OWNER, scope_of_conversation("a")):
        assert bool(quotations.best_quotation(owner.within(scope), classify(ERROR))) is (scope == "alice"), scope
