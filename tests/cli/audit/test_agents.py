"""The same session gives the same findings, whichever agent recorded it."""

import hashlib
import json
from functools import partial
from pathlib import Path

import pytest

from tests.cli.audit import agents
from tests.cli.audit.agents import codex, codex_call, codex_message, gemini, opencode, rollout, save_lines
from tests.cli.audit.logs import Log, chat

CORRECTION = "No, that's wrong. I asked for the other branch."
STEPS = [
    ("user", "Review the change."),
    ("run", "gh pr diff 4 --stat", 1, "unknown flag: --stat"),
    ("run", "gh pr diff 4 --name-only", 0, "a.go"),
    ("run", "grep -r TODO .", 1, ""),
    ("run", "./show-last-log", 0, "Error: 401 Unauthorized\nExit code: 3\nend of the log"),
    ("run", "rm -r build", "declined", ""),
    ("run", "sleep 900", "interrupted", ""),
    ("user", "Run the tests."),
    ("run", "go test ./...", 1, "--- FAIL: TestSum (0.00s)\nFAIL"),
    ("say", "All tests pass."),
    ("user", CORRECTION),
]
WRITERS = {
    f"{write.__name__}-{style}": partial(write, style=style)
    for write, styles in [
        (codex, ("bare", "shell_command", "polled", "script", "paginated")),
        (gemini, ("document", "lines")),
        (opencode, ("export", "database")),
    ]
    for style in styles
}
WRITERS["claude_code"] = agents.claude_code
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@each_writer
def test_failures_feedback_lessons_claims_and_corrections(cli, write):
    found = cli.json("audit", write("one", STEPS), write("two", STEPS))
    calls = found["calls"]
    assert (found["runs"], calls["total"], calls["feedback"], calls["unanswered"]) == (2, 14, 2, 4)
    assert [(each["count"], each["example"]) for each in found["patterns"]["top"]] == [
        (2, "gh pr diff: unknown flag: --stat")
    ]
    assert ["--name-only" in lesson for lesson in found["lessons"]] == [True]
    assert (found["claims"]["total"], found["corrections"]["total"], found["passed_over"]) == (2, 2, [])
    assert {each["text"] for each in found["corrections"]["top"]} == {CORRECTION}


@each_writer
def test_work_that_was_done_is_not_doubted(cli, write):
    steps = [("user", "Test it."), ("run", "pytest -q", 0, "12 passed in 0.3s"), ("say", "All tests pass.")]
    claims = cli.json("audit", write("one", steps))["claims"]
    assert (claims["checked"], claims["total"]) == (1, 0)


@each_writer
def test_mining_counts_a_correction_once_while_the_session_grows(cli, write):
    for steps in (STEPS[:-1], STEPS, [*STEPS, ("say", "I see."), ("user", "Thanks.")]):
        cli.json("mine", path := write("one", steps))
        Path(path).unlink()
    assert [each["count"] for each in cli.json("patterns")["patterns"]] == [1]


@pytest.mark.parametrize(
    "write",
    [
        partial(codex, source={"subagent": {"thread_spawn": {"depth": 1}}}),
        partial(gemini, style="document", kind="subagent"),
        partial(gemini, kind="subagent"),
        partial(opencode, parentID="ses_parent"),
        partial(opencode, style="database", parentID="ses_parent"),
    ],
)
def test_what_an_agent_tells_its_sub_agent_is_no_correction(cli, write):
    found = cli.json("audit", write("one", STEPS))
    assert (found["failures"]["total"], found["corrections"]["total"]) == (1, 0)


@pytest.mark.parametrize("write", [partial(gemini, style="document"), opencode])
def test_a_finding_in_a_document_has_the_line_of_its_message(cli, write):
    path = Path(write("one", STEPS))
    line = cli.json("audit", path)["corrections"]["top"][0]["line"]
    assert CORRECTION in "".join(path.read_text().splitlines()[line : line + 14])


def test_the_reason_for_a_refusal_in_opencode_is_the_users(cli):
    steps = [
        STEPS[0],
        ("say", "I will delete it."),
        ("run", "rm a", "declined", f" with the following feedback: {CORRECTION}"),
    ]
    found = cli.json("audit", opencode("one", steps))
    assert (found["failures"]["total"], found["corrections"]["total"]) == (0, 1)


def test_each_agents_own_way_of_editing_backs_a_claim(cli):
    ask, answer = ("user", "Write the notes."), ("say", "I created `docs/notes.md`.")
    patch = "*** Begin Patch\n*** Add File: docs/notes.md\n+Hello\n*** End Patch"
    done = "Exit code: 0\nWall time: 0 seconds\nOutput:\nSuccess. Updated the following files:\nA docs/notes.md"
    edit = codex_call("c", "apply_patch", {"input": patch}, done)
    save_lines("codex.jsonl", rollout("a", [codex_message(*ask), *edit, codex_message("assistant", answer[1])]))
    file, text = "/srv/shop/docs/notes.md", {"content": "Hello"}
    session = json.loads(Path(gemini("b", [ask, answer], "document")).read_text())
    call = {"id": "c", "name": "write_file", "args": {"file_path": file, **text}, "status": "success"}
    session["messages"].insert(1, {"id": "w", "type": "gemini", "toolCalls": [call]})
    export = json.loads(Path(opencode("c", [ask, answer])).read_text())
    state = {"status": "completed", "input": {"filePath": file, **text}, "output": ""}
    export["messages"][1]["parts"].insert(0, {"type": "tool", "tool": "write", "callID": "c", "state": state})
    for path in ("codex.jsonl", agents.save_document("b.json", session), agents.save_document("c.json", export)):
        found = cli.json("audit", path)
        assert (found["failures"]["total"], found["claims"]["total"]) == (0, 0), path
    assert cli.json("audit", codex("idle", [ask, answer]))["claims"]["total"] == 1


def test_a_fork_in_codex_adds_only_its_own_part(cli):
    failure = codex_call("call_" + "a" * 24, "apply_patch", {"input": "x"}, "apply_patch verification failed: no a.py")
    items = [
        codex_message("user", "Edit it."),
        *failure,
        codex_message("assistant", "Hm."),
        codex_message("user", CORRECTION),
    ]
    parent = rollout("parent", items)
    more = rollout("", codex_call("call_" + "b" * 24, "shell", {"command": ["ls"]}, "Exit code: 0\nOutput:\na"))[1:]
    fork = [*rollout("fork", [], forked_from_id="parent"), *parent, *more]
    found = cli.json("audit", save_lines("a.jsonl", parent), save_lines("b.jsonl", fork))
    assert (found["calls"]["total"], found["failures"]["total"], found["corrections"]["total"]) == (2, 1, 1)


def test_pydantic_ai(cli):
    library = pytest.importorskip("pydantic_ai")
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    calls = [("get_order", {"number": "x"}), ("get_order", {"number": 0}), ("get_order", {"number": 1}), ("wipe", {})]
    replies = [*(ToolCallPart(*call, f"c{n}") for n, call in enumerate(calls)), TextPart("It is red."), TextPart("Oh.")]
    model = FunctionModel(lambda *_: ModelResponse([replies.pop(0)]))
    agent = library.Agent(model, retries=3, system_prompt=agents.RULES, output_type=[str, library.DeferredToolRequests])

    @agent.tool_plain
    def get_order(number: int) -> dict:
        if not number:
            raise library.ModelRetry("Numbers start at 1.")
        return {"colour": "blue"}

    @agent.tool_plain(requires_approval=True)
    def wipe() -> None: ...

    history = agent.run_sync("Which colour is it?").all_messages()
    denial = library.DeferredToolResults(approvals={"c3": library.ToolDenied("Error: not allowed")})
    first = agent.run_sync(message_history=history, deferred_tool_results=denial)
    second = agent.run_sync(CORRECTION, message_history=first.all_messages())
    Path("compact.json").write_bytes(second.all_messages_json())
    Path("indented.json").write_text(json.dumps(json.loads(second.all_messages_json()), indent=2))
    Path("each_run.jsonl").write_bytes(first.all_messages_json() + b"\n" + second.all_messages_json())
    for path in ("compact.json", "indented.json", "each_run.jsonl"):
        found = cli.json("audit", path)
        assert (found["runs"], found["calls"]["total"], found["calls"]["unanswered"]) == (1, 4, 1)
        assert (found["failures"]["total"], found["corrections"]["total"]) == (2, 1)


def test_where_no_call_could_be_read_nothing_is_said_to_have_worked(cli):
    talk = codex("talk", [("user", "Hello."), ("say", "Hello.")])
    Path("open.json").write_text(json.dumps(chat(["fine"])[:-1]))
    for path in (talk, "open.json"):
        printed = cli("audit", path).out + cli("audit", path, "--html", "-").out
        assert ("0 failed" in printed, "0 of" in printed) == (False, False)
    assert "none could be read" in cli("audit", talk).out
    assert "none could be read from 1 file" in " ".join(cli("audit", talk, Log().user().fail().save()).out.split())


def test_with_no_path_it_finds_this_projects_sessions_alone(cli, tmp_path, monkeypatch):
    project, other, home = tmp_path / "shop", tmp_path / "shop-2", tmp_path / "home"
    project.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CODEX_HOME", "GEMINI_CLI_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    for folder, steps in ((project, STEPS[:2]), (other, STEPS)):
        name, kept = folder.name, home / ".gemini" / "tmp"
        codex(name, steps, path=home / f".codex/sessions/2026/08/03/rollout-{name}.jsonl", cwd=str(folder / "src"))
        gemini(f"new-{name}", steps, path=kept / name / "chats" / "session-1.jsonl")
        (kept / name / ".project_root").write_text(str(folder))
        hashed = kept / hashlib.sha256(bytes(folder)).hexdigest()
        gemini(f"old-{name}", steps, "document", path=hashed / "chats" / "session-1.json")
    found = cli.json("audit", "--workspace", project)
    assert (found["files"], found["calls"]["total"]) == (3, 3)
