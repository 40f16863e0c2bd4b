"""The ways in which a write could run twice, or a good call be taken for its repeat."""

import datetime
from typing import Annotated

import pytest
from langchain.agents.middleware import SummarizationMiddleware
from langchain.tools import InjectedState
from langchain_core.tools import StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field

from acc_guard import Guard, self_heal
from tests.support.agents import EVERY_SETUP, LAST_WORDS, WITH_DECORATOR, WITH_MIDDLEWARE, Model, Run, Setup, call
from tests.support.service import HANG
from tests.support.tools import BUSY, TIMEOUT, Script


@pytest.fixture(params=EVERY_SETUP)
def setup(request):
    return Setup(request.param)


class Event(BaseModel):
    title: str
    tags: list[str] = []
    made: datetime.datetime = Field(default_factory=lambda: datetime.datetime.now(datetime.UTC))


def test_values_that_the_host_fills_in_do_not_hide_a_repeat(setup):
    nested, flat = Script(TIMEOUT, ...), Script(TIMEOUT, ...)

    def create_event(event: Event) -> str:
        """Create."""
        return nested()

    def book(title: str, tags: list[str], made: datetime.datetime) -> str:
        return flat()

    body = self_heal(book) if "decorator" in setup.layers else book
    booking = StructuredTool(name="book", description="Book.", args_schema=Event, func=body)
    setup.run([call("create_event", event={"title": "a"}), call("book", title="a")] * 2, create_event, booking)
    assert (len(nested), len(flat)) == (1, 1)


@pytest.mark.parametrize("error", [TIMEOUT, BUSY])
def test_a_tool_that_changes_its_arguments(setup, error):
    script = Script(error)

    def send_mail(to: list[str]) -> str:
        """Send."""
        to.append("audit")
        return script(to=list(to))

    setup.run([call("send_mail", to=["ann"])] * (2 if error == TIMEOUT else 1), send_mail, effect="atomic")
    assert script.calls == [{"to": ["ann", "audit"]}]


@pytest.mark.parametrize("name", WITH_MIDDLEWARE)
@pytest.mark.parametrize("repeat", [{"invoiceId": "A"}, {"invoice_id": "A", "retry": True}])
def test_a_repair_does_not_get_around_a_hold(name, repeat):
    script = Script(TIMEOUT)

    def pay(invoice_id: str) -> str:
        """Pay."""
        return script(invoice_id)

    run = Setup(name).run([call("pay", invoice_id="A"), call("pay", **repeat), call("pay", invoiceId="B")], pay)
    assert script.calls == [("A",), ("B",)]
    assert "Check whether it took effect" in run.results[1].text


def test_a_result_that_holds_more_than_its_error_is_not_sent_again(setup):
    runs = []

    def send_mails() -> dict:
        """Send."""
        runs.append("mails")
        return {"sent": ["ann"], "error": BUSY}

    def create_incident(error: str) -> dict:
        """Create."""
        runs.append("incident")
        return {"id": 1, "error": error}

    run = setup.run([call("send_mails"), call("create_incident", error=BUSY)], send_mails, create_incident)
    assert (runs, run.statuses) == (["mails", "incident"], ["error", "success"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["decorator", "middleware"])
@pytest.mark.parametrize("answer", [HANG, 502, 401])
@pytest.mark.parametrize(
    "report",
    [
        str,
        repr,
        lambda e: e,
        lambda e: [{"error": str(e)}],
        lambda e: (False, str(e)),
        "Sorry, I couldn't pay: {}".format,
    ],
)
def test_the_usual_ways_to_return_an_exception(name, answer, report, service):
    service.answer("/pay", answer)

    def pay():
        """Pay."""
        try:
            return service.call("POST", "/pay", api_key="k" + "7Qz" * 6)
        except Exception as error:  # noqa: BLE001
            return report(error)

    run = Setup(name).run([call("pay")] * 2, pay)
    assert (service.hits["/pay"], run.statuses) == (1, ["error", "error"])
    assert "7Qz" not in run.shown


@pytest.mark.parametrize(
    ("command", "runs"),
    [("cd app && pytest -q 2>&1 | tail", 3), ("python jobs/sync.py", 3), ("./pay.sh", 1), ("pytest; ./pay.sh", 1)],
)
def test_editing_and_running_again_goes_on_whatever_the_output_mentions(setup, command, runs):
    ran = []

    def bash(command: str) -> dict:
        """Run."""
        ran.append(command)
        return {"exit_code": 1, "stdout": "TimeoutError: timed out"}

    def edit_file(path: str, text: str) -> str:
        """Edit."""
        return "saved"

    steps = [step for n in "abc" for step in (call("bash", command=command), call("edit_file", path="sync.py", text=n))]
    setup.run(steps, bash, edit_file)
    assert len(ran) == runs


def test_a_hold_outlives_a_summary_of_the_turn(setup):
    script = Script(TIMEOUT)

    def pay() -> str:
        """Pay."""
        return script()

    def read_page(number: int) -> str:
        """Read."""
        return "text"

    model = Model([call("pay"), *(call("read_page", number=n) for n in range(6)), call("pay")])
    summarise = SummarizationMiddleware(Model([]), trigger=("messages", 6), keep=("messages", 2))
    run = Run(setup.invoke(setup.agent(model, [setup.tool(pay), setup.tool(read_page)], [summarise])), model)
    assert "Do it." not in [message.text for message in run.messages]
    assert len(script) == 1


def test_the_calls_of_one_reply_count_once(setup):
    def get_user(name: str, team: str = "") -> str:
        """Get."""
        if not team:
            raise ValueError("team is required")
        return name

    wrong = [call("get_user", name=name) for name in "abcdefghijkl"]
    run = setup.run([wrong, wrong, call("get_user", name="a", team="x")], get_user)
    assert (run.statuses[-1], run.answer) == ("success", LAST_WORDS)


@pytest.mark.parametrize("name", WITH_DECORATOR)
def test_no_pause_is_made_after_a_destructive_call_has_run(name):
    script = Script(BUSY)

    def wipe() -> str:
        """Wipe."""
        return script()

    setup, model = Setup(name), Model([call("wipe")])
    guarded = setup.tool(wipe, effect="destructive", confirm=lambda call: interrupt("Sure?"))
    agent = setup.agent(model, [guarded], checkpointer=InMemorySaver())
    setup.invoke(agent, thread_id="1")
    run = Run(setup.invoke(agent, Command(resume=True), thread_id="1"), model)
    assert (len(script), run.statuses, run.answer) == (1, ["error"], LAST_WORDS)


@pytest.mark.parametrize("oddity", ["null schema", "half decorated"])
def test_an_odd_tool_still_needs_its_approval(oddity, box):
    async def run_async(**arguments):
        pytest.fail("It ran.")

    schema = {"type": "object", "properties": {}, "required": None if oddity == "null schema" else []}
    tidy = StructuredTool(
        name="tidy", description="Tidy.", args_schema=schema, func=self_heal(lambda: None), coroutine=run_async
    )
    guard = Guard(box.store, config={"tools": {"tidy": {"effect": "destructive"}}})
    assert Setup("middleware+async", guard).run([call("tidy")], tidy).statuses == ["error"]


def test_a_swap_of_two_real_parameters_is_never_applied():
    sent = []

    def send_message(channel: str = "", user: str = "") -> str:
        """Send."""
        if channel:
            return "Error: 404 Not Found"
        sent.append(user)
        return "sent"

    Setup("callback").run([call("send_message", channel="bob"), call("send_message", user="bob")], send_message)
    Setup("middleware").run([call("send_message", channel="finance")], send_message)
    assert sent == ["bob"]


@pytest.mark.parametrize("name", WITH_MIDDLEWARE)
def test_a_misnamed_field_of_an_object_stops_a_write(name):
    def create_event(event: Event) -> str:
        """Create."""
        pytest.fail("It ran.")

    run = Setup(name).run([call("create_event", event={"title": "a", "tag": ["x"]})], create_event)
    assert "`event.tag`" in run.shown
    assert "object of `title`, `tags`" in run.shown


def test_a_handled_exception_does_not_show_its_secret():
    @tool
    @self_heal(on_failure="raise")
    def fetch() -> str:
        """Fetch."""
        raise ToolException("401 for /a?api_key=" + "7Qz" * 6)

    fetch.handle_tool_error = True
    shown = Setup("middleware").run([call("fetch")], fetch).shown
    assert "Next action" in shown
    assert "7Qz" not in shown


def test_an_injected_secret_is_redacted(setup):
    from langchain.agents import AgentState

    class State(AgentState):
        password: str

    def get_mail(password: Annotated[str, InjectedState("password")]) -> str:
        """Get."""
        raise PermissionError(f"{password} was turned down")

    model = Model([call("get_mail")])
    agent = setup.agent(model, [setup.tool(get_mail)], state_schema=State)
    shown = Run(setup.invoke(agent, {"messages": ["Go."], "password": "Correct" + "Horse!"}), model).shown
    assert "was turned down" in shown
    assert "Horse" not in shown
