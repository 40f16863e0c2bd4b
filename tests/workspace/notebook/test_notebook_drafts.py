import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from acc_guard._records.pattern import problem_id
from tests.workspace.notebook.entries import fail

WRITER = """
import sys
from acc_guard import Guard
from tests.workspace.notebook.entries import fail, problem
repository = Guard(sys.argv[1])._repository
for index in range(15):
    repository.notebook.add(problem(f"{sys.argv[2]} {index}", number=index % 3))
    fail(repository, f"shared {index}")
"""


def test_a_critical_pattern_gets_a_draft_with_its_whys_open(repository):
    fail(repository, times=2, context="quoted in dollars")
    assert repository.notebook.all() == []
    pattern = fail(repository, times=1, context="billed in dollars")
    (draft,) = repository.notebook.all()
    assert (draft.id, draft.pattern, draft.number, draft.draft) == (problem_id(pattern.id), pattern.id, 1, True)
    assert (draft.title, draft.symptoms) == ("Wrong currency", ("quoted in dollars", "billed in dollars"))
    assert (draft.severity, draft.whys, draft.fix, draft.status) == ("critical", (), "", "open")


def test_a_draft_follows_its_pattern_until_it_is_edited(repository, box):
    pattern = fail(repository)
    fail(repository, times=1, mitigation="Ask first")
    assert [(each.fix, each.status) for each in repository.notebook.all()] == [("Ask first", "pending")]
    box.clock.advance(timedelta(days=31))
    repository.refresh_views()
    assert repository.notebook.of_pattern(pattern.id).status == "fixed"
    fail(repository, times=1)
    draft = repository.notebook.of_pattern(pattern.id)
    assert draft.status == "pending"
    assert draft.symptoms[-1].endswith("despite the lesson: Ask first")
    edited = repository.notebook.edit(draft.id, lambda entry: replace(entry, whys=("No locale",)))
    fail(repository, times=1, mitigation="Something else")
    assert (repository.notebook.all(), edited.draft) == ([edited], False)


def test_a_forgotten_draft_returns_only_with_the_failure(repository):
    repository.notebook.delete(problem_id(fail(repository).id))
    repository.refresh_views()
    assert repository.notebook.all() == []
    fail(repository, times=1)
    assert [each.number for each in repository.notebook.all()] == [2]


@pytest.mark.slow
def test_numbers_stay_unique_across_processes(repository, box, request):
    command = [sys.executable, "-c", WRITER, box.store]
    writers = [subprocess.Popen([*command, name], cwd=request.config.rootpath) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    numbers = [each.number for each in repository.notebook.all()]
    assert len(numbers) == len(set(numbers)) == 4 * 15 + 15
