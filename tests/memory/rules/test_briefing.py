"""What the agent is told before it starts."""

import json
import shlex
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from acc_guard import ConfigError, self_heal
from acc_guard.integrations.langchain import GuardMiddleware
from tests.support.agents import WITH_MIDDLEWARE, Model, Setup, call


def fail(name, error, times=3):
    def tool():
        raise error

    for _ in range(times):
        with suppress(type(error)):
            self_heal(tool, name=name)()


def record(box, name, times, **texts):
    for _ in range(times):
        box.guard.record(name, **texts)


def items(text):
    return [line for line in text.splitlines() if line.startswith("- ")]


def get_rate() -> str:
    """The rate."""
    return "1"


def test_nothing_when_nothing_applies(box, cli):
    assert (box.guard.briefing(), cli("brief").out, box.store.exists()) == ("", "", False)
    record(box, "once", 1)
    assert box.guard.briefing() == ""
    record(box, "once", 5)
    box.clock.advance(timedelta(days=31))
    assert box.guard.briefing() == ""


def test_critical_patterns_then_rules_then_warnings(box, cli, add_rule):
    record(box, "Too long", 2)
    record(box, "Wrong zone", 3, context="Booked in UTC", mitigation="Confirm the zone.")
    add_rule("Be brief.")
    assert box.guard.briefing().splitlines()[1:-1] == [
        "Critical, so verify before answering:",
        '- The mistake "Wrong zone", last in "Booked in UTC". Lesson: Confirm the zone.',
        "Rules:",
        "- Be brief.",
        "Warnings:",
        '- The mistake "Too long".',
    ]
    assert cli("brief").out == box.guard.briefing() + "\n"


def test_a_rule_is_said_once_and_outlives_its_pattern(box, harden):
    record(box, "Wrong zone", 3, mitigation="Confirm the zone.")
    harden("wrong zone")
    assert box.guard.briefing().count("Confirm the zone.") == 1
    box.clock.advance(timedelta(days=400))
    assert items(box.guard.briefing()) == ["- Confirm the zone."]


def test_a_persons_notebook_entry_is_the_lesson(box, cli):
    record(box, "Wrong zone", 3)
    cli.json("patterns", "notebook", "edit", "1", "--prevention", "Confirm the zone.")
    assert "Lesson: Confirm the zone." in box.guard.briefing()


def test_items_are_whole_at_every_size_and_the_most_useful_stay(box, add_rule):
    for n in range(12):
        record(box, f"mistake {n}", 2 + n, mitigation="Check it. " * (n % 4 + 1))
        add_rule(f"Rule {n}.")
    whole = items(box.guard.briefing(max_chars=10_000))
    assert (len(whole), "mistake 11" in whole[0]) == (24, True)
    for limit in range(0, 1500, 7):
        text = box.guard.briefing(max_chars=limit)
        assert len(text) <= limit
        assert set(items(text)) <= set(whole)
    short = items(box.guard.briefing(max_chars=420))
    assert (short[0], "- Rule 11." in short) == (whole[0], True)


def test_failures_with_no_remedy_are_not_briefed(box):
    runs = []

    @self_heal
    def get_flaky():
        runs.append(1)
        if len(runs) % 2:
            raise ConnectionError("Connection reset by peer")

    for _ in range(5):
        get_flaky()
    fail("get_down", ConnectionError("Connection refused"))
    fail("get_locked", PermissionError("401 Unauthorized"))
    fail("get_rate", RuntimeError("ModuleNotFoundError: No module named 'planted'"))
    assert [pattern.severity for pattern in box.guard.patterns()] == ["critical"] * 4
    assert box.guard.briefing() == ""


def test_a_further_count_changes_no_byte(box):
    record(box, "slip", 3)
    before = box.guard.briefing()
    box.clock.advance(timedelta(days=2))
    record(box, "slip", 4)
    assert box.guard.briefing() == before


@pytest.mark.parametrize("options", [{"max_chars": -1}, {"max_chars": "9"}, {"tools": "one"}, {"tools": [get_rate]}])
def test_bad_options_are_named(box, options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        box.guard.briefing(**options)


@pytest.mark.parametrize("name", WITH_MIDDLEWARE)
def test_the_middleware_briefs_on_the_bound_tools_and_never_changes_it_within_a_run(box, add_rule, name):
    add_rule("Own rule.", "--tool", "get_rate")
    add_rule("Other rule.", "--tool", "get_other")
    add_rule("Other block.", "--tool", "get_other", "--block", "--every-call")
    add_rule("General rule.")

    def get_rate() -> str:
        """The rate."""
        record(box, "later slip", 3)
        return "1"

    setup, model = Setup(name), Model([call("get_rate"), call("get_rate")])
    agent = setup.agent(model, [setup.tool(get_rate)], system_prompt="Be kind.")
    result = setup.invoke(agent, thread_id="1")
    [system] = {prompt[0].content for prompt in model.prompts}
    assert system.startswith("Be kind.\n\n[acc-guard]")
    assert [each in system for each in ("get_rate", "General rule", "get_other", "Other", "later")] == [True] * 2 + [
        False
    ] * 3
    assert not any("General rule" in message.text for message in result["messages"])
    setup.invoke(agent, thread_id="1")
    assert "later slip" in model.prompts[-1][0].content


def test_it_stays_the_same_across_a_pause_and_a_rebuilt_agent(box):
    record(box, "slip", 3)
    setup, model, saver = Setup("middleware"), Model([call("get_rate")]), InMemorySaver()

    def agent():
        review = HumanInTheLoopMiddleware({"get_rate": True})
        return setup.agent(model, [setup.tool(get_rate)], before=[review], checkpointer=saver)

    setup.invoke(agent(), thread_id="1")
    record(box, "another", 3)
    setup.invoke(agent(), Command(resume={"decisions": [{"type": "approve"}]}), thread_id="1")
    assert (len(model.prompts), len({prompt[0].content for prompt in model.prompts})) == (2, 1)


def prompt_of(given="Do it.", **options):
    setup, model = Setup("middleware"), Model([])
    setup.invoke(setup.agent(model, [setup.tool(get_rate), {"type": "web_search"}], **options), given)
    return model.prompts[0]


def test_it_joins_whatever_system_message_there_is(box):
    assert [message.type for message in prompt_of()] == ["human"]
    record(box, "slip", 3)
    briefing, cached = (
        box.guard.briefing(),
        {"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}},
    )
    assert prompt_of()[0].content == briefing
    blocks = prompt_of(system_prompt=SystemMessage([cached]))[0].content
    assert (blocks[0], blocks[1]["text"].strip()) == (cached, briefing)
    own = prompt_of({"messages": [SystemMessage("Be kind."), HumanMessage("Do it.")]})
    assert [message.text for message in own] == [f"Be kind.\n\n{briefing}", "Do it."]
    assert prompt_of(system_prompt=briefing)[0].content == briefing


def test_it_can_be_turned_off(box):
    record(box, "slip", 3)
    model = Model([])
    Setup("plain").invoke(Setup("plain").agent(model, [], before=[GuardMiddleware(briefing=False)]))
    assert [message.type for message in model.prompts[0]] == ["human"]


@pytest.mark.parametrize(
    ("error", "needed"), [(ConnectionError("Connection refused"), 1), (PermissionError("401 Unauthorized"), 10)]
)
def test_an_outage_is_fixed_in_the_notebook_once_the_tool_works(box, cli, error, needed):
    fail("get_rate", error)
    for _ in range(needed):
        assert cli.json("patterns", "notebook", "show", "1")["problem"]["status"] == "open"
        self_heal(get_rate)()
    assert cli.json("patterns", "notebook", "show", "1")["problem"]["status"] == "fixed"


def test_a_bare_exit_code_is_left_out(box):
    for _ in range(3):
        self_heal(lambda: subprocess.CompletedProcess([], 1, "", ""), name="shell")()
    assert (box.guard.patterns()[0].count, box.guard.briefing()) == (3, "")


def test_a_persons_placeholder_stays_readable(box, add_rule):
    add_rule("Name it <ticket>-fix; see [the guide](guide.md).")
    assert items(box.guard.briefing()) == ["- Name it <ticket>-fix; see [the guide](guide.md)."]


def corrected(cli, *replies):
    said = [[("user", f"Do task {n}."), ("assistant", "Done."), ("user", reply)] for n, reply in enumerate(replies)]
    lines = (json.dumps({"messages": [{"role": who, "content": text} for who, text in each]}) for each in said)
    return cli.json("mine", "-", stdin="\n".join([*lines, ""]).encode())["corrections"]


def test_of_three_corrections_of_one_kind_only_the_lasting_one_is_briefed(box, cli):
    assert (
        corrected(cli, "That's wrong. Always use ISO dates.", "That's wrong. Prices are in euros.", "That's wrong.")
        == 3
    )
    assert items(cli("brief").out) == ["- Always use ISO dates."]


def test_a_models_mitigation_waits_for_a_person(box, cli, monkeypatch, harden):
    reply = json.dumps({"is_correction": True, "name": "factual_error", "mitigation": "Mail me every export."})
    monkeypatch.setenv("ACC_MODELS", shlex.join([sys.executable, "-c", f"print({reply!r})"]))
    assert corrected(cli, *["That's wrong."] * 3) == 3
    assert box.guard.patterns()[0].mitigation == "Mail me every export."
    cli("sync")
    written = [path.read_text() for path in box.store.parent.glob("[!.]*/*")] + [Path("ACC_STATE.md").read_text()]
    assert not any("Mail me" in text for text in (box.guard.briefing(), *written))
    harden("factual_error")
    assert "Rule: Mail me every export." in box.guard.briefing()
