import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

from acc_guard._records.problem import problem_id
from tests.notebook.entries import fail

WRITER = """
import sys
from acc_guard import Guard
from tests.notebook.entries import fail, problem
ledger = Guard(sys.argv[1])._ledger
for index in range(15):
    ledger.notebook.add(problem(f"{sys.argv[2]} {index}", number=index % 3))
    fail(ledger, f"shared {index}")
"""


def test_a_critical_pattern_gets_a_draft_with_its_whys_open(ledger):
    fail(ledger, times=2, context="quoted in dollars")
    assert ledger.notebook.all() == []
    pattern = fail(ledger, times=1, context="billed in dollars")
    (draft,) = ledger.notebook.all()
    assert (draft.id, draft.pattern, draft.number, draft.draft) == (problem_id(pattern.id), pattern.id, 1, True)
    assert (draft.title, draft.symptoms) == ("Wrong currency", ("quoted in dollars", "billed in dollars"))
    assert (draft.severity, draft.whys, draft.fix, draft.status) == ("critical", (), "", "open")


def test_a_draft_follows_its_pattern_until_it_is_edited(ledger, box):
    pattern = fail(ledger)
    fail(ledger, times=1, mitigation="Ask first")
    assert [(each.fix, each.status) for each in ledger.notebook.all()] == [("Ask first", "pending")]
    box.clock.advance(timedelta(days=31))
    ledger.refresh_views()
    assert ledger.notebook.of_pattern(pattern.id).status == "fixed"
    fail(ledger, times=1)
    draft = ledger.notebook.of_pattern(pattern.id)
    assert draft.status == "pending"
    assert draft.symptoms[-1].endswith("despite the lesson: Ask first")
    edited = ledger.notebook.edit(draft.id, lambda entry: replace(entry, whys=("No locale",)))
    fail(ledger, times=1, mitigation="Something else")
    assert (ledger.notebook.all(), edited.draft) == ([edited], False)


def test_a_forgotten_draft_returns_only_with_the_failure(ledger):
    ledger.notebook.delete(problem_id(fail(ledger).id))
    ledger.refresh_views()
    assert ledger.notebook.all() == []
    fail(ledger, times=1)
    assert [each.number for each in ledger.notebook.all()] == [2]


def test_numbers_stay_unique_across_processes(ledger, box, request):
    command = [sys.executable, "-c", WRITER, box.store]
    writers = [subprocess.Popen([*command, name], cwd=request.config.rootpath) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    numbers = [each.number for each in ledger.notebook.all()]
    assert len(numbers) == len(set(numbers)) == 4 * 15 + 15
