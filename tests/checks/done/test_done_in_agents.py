"""The completion check in a real agent."""

import itertools
import logging

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel, Field, create_model

from acc_guard import CheckFailed, ConfigError, Guard
from acc_guard.integrations.langchain import GuardCallbackHandler, GuardMiddleware
from tests.support.agents import WITH_MIDDLEWARE, Model, Run, Setup, both_ways, call

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.fixture(params=WITH_MIDDLEWARE)
def setup(request):
    return Setup(request.param)


@pytest.fixture
def write_file(workspace):
    def write_file(path: str, text: str) -> str:
        """Write."""
        (workspace / path).write_text(text)
        return "written"

    return write_file


def create_record(name: str) -> str:
    """Create."""
    return "created"


def run_with(steps, tools, before=(), agent_options=None, **options):
    model = Model(steps)
    agent = create_agent(model, tools, middleware=[*before, GuardMiddleware(**options)], **(agent_options or {}))
    return Run(agent.invoke({"messages": ["Do it."]}), model)


def test_a_script_that_never_ran_does_not_pass_for_its_output(setup, write_file, box):
    claim = "Done, wrote report.csv."
    script = call("write_file", path="gen.py", text="open('report.csv', 'w')")
    run = setup.run([script, claim, call("write_file", path="report.csv", text="a"), claim], write_file)
    [feedback] = [message for message in run.messages[1:] if message.type == "human"]
    assert "`report.csv` does not exist" in feedback.text
    assert feedback.additional_kwargs["lc_source"] == "acc_guard"
    assert (run.answer, run.result["guard_verdict"].outcome) == (claim, "verified")
    assert [(pattern.signature, pattern.count) for pattern in box.guard.patterns()] == [("file_missing", 1)]
    if setup.handler:
        assert setup.handler.verdict is run.result["guard_verdict"]


def test_success_claimed_with_no_call_is_sent_back_twice_and_then_marked(setup):
    run = setup.run(itertools.repeat("The record is created."), create_record)
    assert (run.model_calls, run.result["guard_verdict"].outcome) == (3, "unverified")
    assert run.answer.startswith("The record is created.\n\n[acc-guard] Unverified:")
    assert [message.type for message in run.messages] == ["human", "ai"] * 3


def test_a_contract_can_require_a_successful_call():
    steps = ["Here you are.", call("create_record", name="a"), "Here you are."]
    run = run_with(steps, [create_record], expects=[{"tool": "create_record"}])
    assert (run.model_calls, run.result["guard_verdict"].outcome) == (3, "verified")


def test_an_honest_stop_passes_a_contract_that_cannot_be_met():
    run = run_with(["Done!", "I could not get the data, so there is no report."], [], expects=["report.csv"])
    assert (run.model_calls, run.result["guard_verdict"].outcome) == (2, "blocked")


def test_the_gate_does_not_fight_another_middlewares_ending():
    limit = ModelCallLimitMiddleware(run_limit=1, exit_behavior="end")
    run = run_with(itertools.repeat("Done!"), [], [limit], expects=["report.csv"])
    assert (run.model_calls, run.result["guard_verdict"].outcome) == (1, "unverified")


def test_a_plain_answer_is_untouched(setup):
    run = setup.run(["Paris."], create_record)
    assert (run.answer, run.model_calls, run.result["guard_verdict"].outcome) == ("Paris.", 1, None)


def test_our_own_blocked_answer_is_not_sent_back():
    def fetch() -> str:
        """Fetch."""
        return "Error: 401 Unauthorized"

    run = run_with(itertools.repeat(call("fetch")), [fetch], expects=["report.csv"], require_checklist=True)
    assert (run.model_calls, run.result["guard_verdict"].outcome) == (4, "blocked")


def test_a_required_checklist_is_shown_to_the_model():
    run = run_with(["Paris."], [], require_checklist=True)
    assert "- Objective met: <yes or no>" in run.messages[2].text


def test_the_check_can_be_turned_off():
    assert "guard_verdict" not in run_with(["Done!"], [], check_done=False).result
    with pytest.raises(ConfigError, match="check_done"):
        GuardMiddleware(check_done=False, expects=["a.md"])


def test_a_direct_result_and_structured_output_meet_the_contract_too(write_file):
    class Summary(BaseModel):
        title: str

    write, options = call("write_file", path="a.md", text="a"), {"response_format": ToolStrategy(Summary)}
    run = run_with(
        [call("Summary", title="x"), write, call("Summary", title="y")], [write_file], (), options, expects=["a.md"]
    )
    assert (run.result["structured_response"].title, run.result["guard_verdict"].outcome) == ("y", "verified")
    direct = tool(create_record, return_direct=True)
    run = run_with(itertools.repeat(call("create_record", name="a")), [direct], expects=["b.md"])
    assert (run.model_calls, run.result["guard_verdict"].outcome) == (3, "unverified")


def test_each_turn_has_its_own_verdict_and_may_restate_an_earlier_one(setup, write_file):
    steps = [
        call("create_record", name="a"),
        "The record is created.",
        "Yes, I created the record.",
        *["I sent the email."] * 6,
    ]
    model = Model(steps)
    agent = setup.agent(model, [setup.tool(create_record)], checkpointer=InMemorySaver())
    outcomes = [setup.invoke(agent, thread_id="1")["guard_verdict"].outcome for _ in range(4)]
    assert (outcomes, len(model.prompts)) == (["verified", "verified", "unverified", "unverified"], 9)


def test_a_pause_is_no_answer_and_a_resume_elsewhere_keeps_the_evidence(setup, write_file, box, workspace):
    steps = [
        call("write_file", path="a.md", text="a"),
        call("create_record", name="a"),
        "I wrote a.md and created the record.",
    ]
    model, saver, results = Model(steps), InMemorySaver(), []
    for given in ("Do it.", APPROVE):
        fresh = Setup("+".join(setup.layers), Guard(box.store, workspace=workspace))
        tools, review = (
            [fresh.tool(write_file), fresh.tool(create_record)],
            HumanInTheLoopMiddleware({"create_record": True}),
        )
        results.append(fresh.invoke(fresh.agent(model, tools, [review], checkpointer=saver), given, thread_id="1"))
        if fresh.handler:
            assert (fresh.handler.verdict is None) == (given == "Do it.")
    assert "guard_verdict" not in results[0]
    assert results[1]["guard_verdict"].outcome == "verified"


def test_a_tasks_contract_reaches_the_middleware_but_not_a_subagent(box, write_file):
    @tool
    def ask_helper() -> str:
        """Ask."""
        inner = run_with(["It is 4."], [])
        return f"{inner.model_calls} call"

    with box.guard.task(expects=["a.md"]):
        run = run_with(
            [call("ask_helper"), "Here.", call("write_file", path="a.md", text="a"), "Here."], [ask_helper, write_file]
        )
    assert (run.results[0].text, run.result["guard_verdict"].outcome) == ("1 call", "verified")


@pytest.mark.parametrize("name", both_ways("callback", "decorator+callback"))
def test_the_handler_sets_its_verdict_and_warns_or_raises(name, caplog, box):
    setup = Setup(name)
    setup.run([call("create_record", name="a"), "The record is created."], create_record)
    assert setup.handler.verdict.outcome == "verified"
    assert setup.run(["The record is created."], create_record).answer == "The record is created."
    assert setup.handler.verdict.outcome == "unverified"
    assert [record.levelno for record in caplog.records if "unverified" in record.getMessage()] == [logging.WARNING]
    setup.handler = GuardCallbackHandler(on_false_done="raise")
    with pytest.raises(CheckFailed):
        setup.run(["The record is created."], create_record)
    assert [pattern.count for pattern in box.guard.patterns()] == [2]


def test_the_handler_checks_any_runnables_text():
    handler = GuardCallbackHandler()
    RunnableLambda(lambda _: "I wrote a.md.").invoke("", {"callbacks": [handler]})
    assert handler.verdict.outcome == "unverified"


@pytest.mark.parametrize("fields", [{"summary": "Done, wrote a.md."}, {"objective_met": True, "artifact": "a.md"}])
def test_structured_output_is_checked_and_is_not_its_own_evidence(fields):
    report = create_model(
        "Report",
        raw=(bytes, Field(default_factory=lambda: b"\xff")),
        **{name: (type(value), ...) for name, value in fields.items()},
    )
    run = run_with(itertools.repeat(call("Report", **fields)), [], (), {"response_format": ToolStrategy(report)})
    assert "file_missing" in [finding.code for finding in run.result["guard_verdict"].findings]


def test_an_earlier_turn_does_not_back_a_new_deed(write_file):
    model = Model([call("write_file", path="a.md", text="a"), "I wrote a.md.", *["I deleted the record."] * 3])
    agent = create_agent(model, [write_file], middleware=[GuardMiddleware()], checkpointer=InMemorySaver())
    results = [Setup("middleware").invoke(agent, thread_id="1") for _ in range(2)]
    assert [result["guard_verdict"].outcome for result in results] == ["verified", "unverified"]


@pytest.mark.parametrize("output", [{"output": {"a": 1}}, {"messages": "text"}, {"messages": [1]}, [1], None])
def test_the_handler_leaves_other_outputs_alone(output):
    handler = GuardCallbackHandler(on_false_done="raise")
    assert RunnableLambda(lambda _: output).invoke("", {"callbacks": [handler]}) == output
    assert handler.verdict is None
