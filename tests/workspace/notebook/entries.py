from dataclasses import replace
from datetime import UTC, datetime

from acc_guard import _clock
from acc_guard._failures.redact import redact
from acc_guard._memory.imports import ImportBatch
from acc_guard._records.codec import digest
from acc_guard._records.pattern import Problem, named_failure
from acc_guard._workspace import notebook_sync
from acc_guard._workspace.notebook_document import parse

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
THEIRS = """\
# Error notebook

### Problem 001: Invoice goes out twice

**Date**: 2026-01-12
**Severity**: 🔴 High

**Symptoms**:
- Two mails arrive

**Root Cause**:
- A timeout is retried

**Fix**:
- Look in the outbox first

**Prevention**:
- Never retry a send

**Status**: ✅ Fixed

### Problem 002: Logo is missing

**Date**: 2026-01-15
**Severity**: 🟢 Low

**Symptoms**:
- The header is blank

**Status**: ❌ Not fixed
"""


def problem(title="Upload fails", **fields):
    at = datetime(2026, 2, 3, 4, 5, 6, 7, tzinfo=UTC)
    return replace(Problem(id=digest(title), title=title, date=at, updated=at), **fields)


def batch_of(text):
    batch = ImportBatch(origin="notebook.md", agent="main", now=_clock.current.now())
    notebook_sync.read(text, "notebook.md", batch)
    return batch


def entries_in(text):
    found = notebook_sync.problems_in(parse(text), batch_of(text).now)
    return sorted((each for _, each in found), key=lambda entry: entry.number)


def imported(text, repository):
    return notebook_sync.take_in(text, batch_of(text), repository, dry_run=False).outcomes


def fail(repository, name="Wrong currency", times=3, context=None, mitigation=None):
    failure = named_failure(redact(name))
    return [repository.log(failure, agent="main", context=context, mitigation=mitigation) for _ in range(times)][-1]
