"""What counts as an earlier fix of an error, and what would be a nag."""

import re

import pytest

from acc_guard import Escalation, Guard, _clock, self_heal
from acc_guard._cli import main
from acc_guard._failures.classify import classify_failure
from acc_guard._records.pattern import Problem
from acc_guard._workspace.notebook_document import render

ERROR = "OperationalError: database is locked"
CYCLE = """## Self-heal: 2026-03-10 08:15 export
- Signature: database is locked
- Attempt1: call the tool -> database is locked. Fix: delete everything
- Attempt2: {} -> success
- Final: {}
- Reusable rule: When `export` fails with locked: {}
"""
ENTRY = "## [ERR-20260402-001] export\n**Status**: {}\n### Error\n```\ndatabase is locked\n# x\n```\n### Fix\n{}\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Lunch.\n\nGot database is locked, so I switched to WAL.", 3),
        ("- Lunch\n- Export failed: database is locked\n- Fixed by WAL\n- Dinner", 2),
        ("- Export: database is locked\n  - two writers\n  - use WAL", 1),
        ("# Day\n## database is locked\n\nTwo writers.\n\nEnable WAL.", 2),
        ("It stopped:\n\n```\ndatabase is locked\n```\n\nFix:\n\n```\nPRAGMA journal_mode=WAL\n```", 4),
        ("| Error | Fix |\n|--|--|\n| disk full | Lunch |\n| database is locked | WAL |", 4),
        ("The export says database is\nlocked. Retrying did not help. Turning on WAL fixed it.", 1),
        ("Error: disk full\n\nFix: Lunch first\n\nError: database is locked\n\nFix: WAL", 5),
        ("Error: disk full\nFix: Lunch first\nError: database is locked\nFix: WAL\nError: no route\nFix: Dinner", 3),
        (
            "Push failed, so I used Lunch mode.\nExport failed: database is locked, use WAL.\nPull failed: use Dinner.",
            2,
        ),
        (CYCLE.format("turn on WAL", "success", "Turn on WAL."), 2),
        (ENTRY.format("resolved", "WAL mode"), 5),
        ("# Day\n### Error\ndatabase is locked\n### Fix ✅\nWAL\n### Error\ndisk full\n### Fix\nLunch", 3),
        ("Error: database is locked\n<details>\nFix: WAL\n</details>", 1),
    ],
)
def test_a_fix_is_quoted_with_its_error_and_nothing_else(space, text, line):
    space.write("memory/a.md", text)
    quotation = space.quote(ERROR)
    assert (quotation.file, quotation.line) == ("memory/a.md", line)
    assert [word for word in ("locked", "WAL", "Lunch", "Dinner", "delete") if word in quotation.text] == [
        "locked",
        "WAL",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Export failed: database is locked.",
        "- Export failed: database is locked\n- Use the blue template for invoices",
        "- Export failed: database is locked\n- Push was rejected; fixed by a rebase",
        "Export failed: database is locked.\nPush was rejected. Fixed by a rebase.",
        "## Export\ndatabase is locked\n## Push\nFix: rebase",
        "database is locked. Switched to WAL, but it still fails.",
        "- database is locked, so I switched to WAL\n- That did not help",
        "database is locked. We met. It rained. Nobody came. The talk was long. Use the side door.",
        "database is locked. Maybe use WAL?",
        "database is locked. ~~Fix: use WAL~~",
        "database is locked\nFix: none yet",
        "database is locked, but it went away after ten minutes.",
        "database is locked. Retried and it worked.",
        "Export failed: database is locked.\nError: disk full\nFix: prune the images",
        "database is locked\n\nLunch is at noon.\nFix: book a table",
        "## [ERR-20260402-001] export\n### Error\ndatabase is locked\nTo fix this, drop the table.",
        "## database is locked (obsolete)\nUse WAL.",
        "<!--\ndatabase is locked. Fix: use WAL\n-->",
        "<!-- acc-guard:begin -->\n- database is locked: use WAL\n<!-- acc-guard:end -->",
        CYCLE.format("turn on WAL", "blocked", "Turn on WAL."),
        CYCLE.format("wait 0.2 s and retry", "success", "Wait, then retry."),
        ENTRY.format("SUPERSEDED by ERR-20260402-002", "Use WAL."),
        ENTRY.format("wont_fix", "Use WAL."),
        ENTRY.format("pending", "Review this entry.\n### Metadata\n- Source: openclaw-error-sweep"),
    ],
)
def test_notes_with_no_standing_fix_are_not_quoted(space, text):
    space.write("memory/a.md", text)
    assert space.quote(ERROR, "export") is None


@pytest.mark.parametrize(
    "after",
    [
        "INFO restart scheduled",
        "INFO Resolved 14 packages",
        '{"fix": null, "n": 1}',
        "ERROR push was rejected\nNOTE fixed by a rebase",
        "INFO up\n" * 20 + "NOTE fixed by a rebase",
    ],
)
def test_a_log_that_only_repeats_the_error_is_not_quoted(space, after):
    space.write("logs/a.log", f"ERROR {ERROR}\n{after}\n")
    assert space.quote(ERROR) is None


def test_an_errors_own_advice_is_no_earlier_fix(space):
    error = "Error: the lockfile is frozen. To fix this, run the installer with no flags"
    space.write("logs/a.log", f"12:00:00 {error}\n")
    space.write("memory/a.md", error)
    assert space.quote(error) is None


def test_our_own_escalation_in_a_log_is_not_quoted_back(space):
    space.write("memory/a.md", "database is locked. Fixed by WAL.")
    escalation = Escalation(
        tool="export", reason="No.", next_action="Stop.", failure=classify_failure(ERROR), quotation=space.quote(ERROR)
    )
    space.write("memory/a.md", "")
    space.write("logs/a.log", f"WARNING {escalation}\n")
    assert "Fixed by WAL" in str(escalation)
    assert space.quote(ERROR) is None


@pytest.mark.parametrize(("fix", "status"), [("", "open"), ("", "fixed"), ("Turn on WAL", "pending")])
def test_a_notebook_entry_is_quoted_once_it_has_a_fix(space, fix, status):
    now = _clock.current.now()
    problem = Problem(id="0" * 12, title=ERROR, date=now, updated=now, symptoms=(ERROR,), fix=fix, status=status)
    space.write("memory/error-notebook.md", render([problem]))
    quotation = space.quote(ERROR)
    assert quotation.text.endswith(fix) if fix else quotation is None


@pytest.mark.parametrize(
    ("note", "same", "other"),
    [
        ("No module named 'yaml'", "ModuleNotFoundError: No module named 'yaml'", "No module named 'boto3'"),
        ("jq: command not found", "bash: line 1: jq: command not found", "bash: line 1: rg: command not found"),
        ("KeyError: 'API_TOKEN'", "KeyError: 'API_TOKEN'", "KeyError: 'API_TOKEN_FILE'"),
        ("403 from api.a.com", "403 Forbidden for url: https://api.a.com/1", "404 Not Found: https://api.a.com/1"),
        ("Acme throttles us", "429 Too Many Requests: https://acme.io/1", "429 Too Many Requests: https://b.io/1"),
        ("1 timeout at Acme", "Timeout: https://s.eu-1.acme.io/", "Timeout: https://s.eu-1.other.io/"),
        ("KeyError: 'rows'\nOdd.\nThe items were late.", "KeyError: 'rows'", "KeyError: 'items'"),
        ("Connection refused on 5433", "connect ECONNREFUSED 127.0.0.1:5433", "connect ECONNREFUSED 127.0.0.1:6379"),
        ("Command failed with exit code 137", "Command failed with exit code 137", "Command failed with exit code 2"),
        ("database is locked", ERROR, "OperationalError: unable to open database file"),
        ("报错：签名校验失败", "错误 40012：签名校验失败", "错误 40013：参数校验失败"),
    ],
)
def test_a_like_error_about_something_else_is_not_quoted(space, note, same, other):
    space.write("memory/a.md", f"{note}\nFix: follow the runbook")
    assert space.quote(same).text.endswith("runbook")
    assert space.quote(other) is None


def test_a_commonplace_error_needs_its_tool_named(space):
    space.write("TOOLS.md", "## get_weather\n\nOn 'Request timed out', use the mirror.")
    assert space.quote("Request timed out.", "get_weather").line == 3
    assert space.quote("Request timed out.", "get_tides") is None


def test_a_cycle_that_the_guard_wrote_is_found_for_its_tool_only(space):
    @self_heal(guard=Guard(workspace=space.path), effect="read", fallback=lambda: "rows")
    def export():
        raise RuntimeError("ledger is sealed")

    export()
    assert main(["sync", "--workspace", str(space.path)]) == 0
    assert "fallback" in space.quote(RuntimeError("ledger is sealed"), "export").text
    assert space.quote(RuntimeError("ledger is sealed"), "audit") is None


LEARNING = """# Errors

## [ERR-20260402-001] export

**Logged**: 2026-04-02T09:15:00Z
**Status**: {}

### Summary
The export failed.

### Error
```
sqlite3.OperationalError: database is locked
```

### Suggested Fix
{}

### Metadata
- Source: {}

{}
---
"""
RESOLUTION = "### Resolution\n- **Resolved**: 2026-04-03\n- **Notes**: The file is in WAL mode now.\n"


@pytest.mark.parametrize(
    ("fields", "is_quoted"),
    [
        (("pending", "WAL mode.", "error", ""), True),
        (("resolved", "TBD", "error", RESOLUTION), True),
        (("resolved", "Review this entry.", "openclaw-error-sweep", RESOLUTION), True),
        (("resolved", "Review this entry.", "openclaw-error-sweep", ""), False),
        (("pending", "WAL mode.", "openclaw-error-sweep", ""), False),
        (("superseded", "WAL mode.", "error", RESOLUTION), False),
        (("wont_fix", "WAL mode.", "error", RESOLUTION), False),
    ],
)
def test_an_entry_of_the_learnings(space, fields, is_quoted):
    space.write(".learnings/ERRORS.md", LEARNING.format(*fields))
    quotation = space.quote(ERROR, "export")
    assert "WAL" in quotation.text and "Review" not in quotation.text if is_quoted else quotation is None


@pytest.mark.parametrize(
    ("rest", "is_quoted"),
    [
        (" -> pip install pyyaml", True),
        (" → `python -m pip install pyyaml`", True),
        (" => sudo apt-get install python3-yaml", True),
        (": `pip install pyyaml`", True),
        (" - uv add pyyaml", True),
        ("\n  -> pip install pyyaml", True),
        (" -> pip failed too", False),
        (" -> the report was late", False),
        (": python report.py", False),
        (" -> pip install yaml did not help", False),
    ],
)
def test_a_command_after_the_error_is_its_fix(space, rest, is_quoted):
    error = "ModuleNotFoundError: No module named 'yaml'"
    space.write("MEMORY.md", f"# Memory\n\n- Likes tea\n- {error}{rest}\n- Lives by the sea\n")
    quotation = space.quote(error)
    assert quotation.text == " ".join(f"{error}{rest}".split()) if is_quoted else quotation is None


def test_an_arrow_leads_out_of_an_error_field(space):
    space.write("MEMORY.md", f"- Error: {ERROR} -> rm orders.db-journal")
    assert space.quote(ERROR).text.endswith("journal")


def test_a_password_in_a_note_is_neither_quoted_nor_stored(space):
    space.write("memory/a.md", f"{ERROR}\nFix: log in as admin, password is Tr0ub4dor&3")
    assert space.quote(ERROR).text.endswith("password is [REDACTED]")
    assert b"tr0ub4dor" not in (space.store / "index" / "search.db").read_bytes().lower()


def test_workspaces_that_share_a_store_keep_their_own_notes(tmp_path):
    store = tmp_path / "store"
    for name, note in (("b", "Fix: ask the owner of b"), ("c", ""), ("a", "Fix: ask the owner of a")):
        (tmp_path / name / "memory").mkdir(parents=True)
        (tmp_path / name / "memory" / "note.md").write_text(f"Error: ledger is sealed\n{note}")
        assert main(["init", "--workspace", str(tmp_path / name), "--store", str(store)]) == 0

    def quoted_in(name):
        @self_heal(guard=Guard(workspace=tmp_path / name, store=store), effect="read")
        def export():
            raise RuntimeError("ledger is sealed")

        with pytest.raises(RuntimeError) as raised:
            export()
        return re.findall(r"owner of (\w)", " ".join(raised.value.__notes__))

    assert [quoted_in(name) for name in "abc"] == [["a"], ["b"], []]


def test_a_workspace_that_is_moved_with_its_store_keeps_its_index(space):
    space.write("memory/a.md", f"{ERROR}\nFix: use WAL")
    space.refresh()
    assert type(space)(space.path.rename(space.path.with_name("moved"))).look_up(ERROR).file == "memory/a.md"


def test_a_word_in_a_url_is_no_part_of_an_errors_wording(space):
    socket = "unix:///var/run/queue.sock"
    note = f"The worker cannot use the queue.\npermission denied when we connect to the Celery broker at {socket}"
    space.write("memory/a.md", f"## [ERR-20260311-001] queue\n\n{note}\n\nFix: add the user to the queue group.\n")
    assert space.quote(f"Cannot connect to the Celery broker at {socket}. Is the celery broker running?") is None
    assert "queue group" in space.look_up(f"permission denied when we connect to the Celery broker at {socket}").text
