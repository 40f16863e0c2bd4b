import asyncio
import copy
import inspect
import json
import pickle
from datetime import timedelta
from pathlib import Path

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from acc_guard import CheckFailed, ConfigError, Finding, Guard, Text, guard_delivery, self_heal
from acc_guard._memory import tables, transfer
from tests.checks.delivery.samples import SECTIONS, png, report
from tests.support.agents import Model, Run, Setup, as_coroutine, both_ways, call

GOOD, BAD = Text("All is well."), Text("Sales: {{ total }}")


def post(artifact, method="link"):
    return "sent"


async def approve(artifact):
    return True


def codes_of(step, *args, **kwargs):
    with pytest.raises(CheckFailed) as raised:
        step(*args, **kwargs)
    return [finding.code for finding in raised.value.verdict.findings]


@pytest.fixture(params=["sync", "async"])
def guarded(request):
    def guard(function, **options):
        if request.param == "sync":
            return guard_delivery(**options)(function)
        step = guard_delivery(**options)(as_coroutine(function))
        return lambda *args, **kwargs: asyncio.run(step(*args, **kwargs))

    return guard


def test_a_failed_step_does_not_run_and_is_told_and_recorded(desk, guarded):
    sent, told = [], []
    step = guarded(lambda to, body: sent.append(body), artifact="body", notify=told.append)
    assert codes_of(step, "ops", BAD) == ["placeholder"]
    step("ops", body=GOOD)
    assert (sent, [verdict.ok for verdict in told]) == ([GOOD], [False])
    assert [(each.tool, each.signature, each.count) for each in desk.guard.patterns()] == [
        ("check:delivery", "placeholder", 1)
    ]


def test_the_method_is_the_option_and_the_argument(guarded):
    policy = {"methods": ["link"]}
    assert guarded(post, policy=policy)(GOOD) == "sent"
    assert codes_of(guarded(post, policy=policy), GOOD, "mail") == ["method_not_allowed"]
    assert codes_of(guarded(post, policy=policy, method="mail"), GOOD) == ["method_not_allowed"]
    declared = guarded(post, policy=policy, method="link")
    assert codes_of(declared, GOOD, "mail") == ["method_not_allowed"]
    assert declared(GOOD, None) == declared(GOOD, "POST") == "sent"


def test_an_image_sent_by_no_known_method_gets_a_warning(desk):
    policy = {"forbid_methods": ["direct_img"]}
    verdict = desk.check([png(4), png(5)], **policy)
    assert (verdict.ok, [finding.code for finding in verdict.findings]) == (True, ["method_unknown"])
    assert desk.codes(png(4), method="link", **policy) == desk.codes(GOOD, **policy) == desk.codes(png(4)) == []


def test_a_step_gets_no_path_that_only_the_workspace_has(desk, tmp_path):
    (tmp_path / "space").mkdir()
    path, guard = desk.write(tmp_path / "space" / "a.md", "Fine."), Guard("spaced", workspace=tmp_path / "space")
    step = guard_delivery(post, guard=guard)
    with pytest.raises(CheckFailed, match="the workspace has one"):
        step("a.md")
    assert (step(path), guard.check_delivery("a.md").ok) == ("sent", True)


def test_a_coroutine_from_an_audit_is_awaited_where_it_can_be():
    options = {"audit": lambda artifact: approve(artifact)}
    assert asyncio.run(guard_delivery(as_coroutine(post), **options)(GOOD)) == "sent"
    with pytest.raises(CheckFailed, match="async def"):
        guard_delivery(post, **options)(GOOD)


def test_bare_on_a_method_and_a_generator():
    class Mailer:
        @guard_delivery
        def send(self, body):
            yield "sent"

    assert list(Mailer().send(GOOD)) == ["sent"]
    assert codes_of(list, Mailer().send(BAD)) == ["placeholder"]


def test_it_keeps_its_signature_and_its_guard_through_pickle():
    step = guard_delivery(post, policy={"timezone": "Asia/Shanghai", "fresh": "2h", "min_bytes": 99})
    assert inspect.signature(step) == inspect.signature(post)
    for twin in (pickle.loads(pickle.dumps(step)), copy.deepcopy(step)):
        assert codes_of(twin, GOOD) == ["too_small"]


@pytest.mark.parametrize(
    ("audit", "codes"),
    [
        (lambda _: False, ["audit_failed"]),
        (lambda _: ["No total.", "No chart."], ["audit_failed"] * 2),
        (lambda _: [Finding("error", "no_total", "No total.", "Add it.")], ["no_total"]),
        (lambda _: 1 / 0, ["audit_error"]),
        (lambda _: None, ["audit_error"]),
        (lambda _: {"ok": False}, ["audit_error"]),
        (lambda _: "", ["audit_error"]),
    ],
)
def test_the_audit_has_the_last_word(desk, guarded, audit, codes):
    assert codes_of(guarded(post, audit=audit), GOOD) == codes
    assert [pattern.signature for pattern in desk.guard.patterns()] == codes[:1]


@pytest.mark.parametrize("answer", [True, [], [Finding("warning", "long", "It is long.", "Cut it.")]])
def test_the_audit_cannot_overrule_an_error(guarded, answer):
    seen = []
    step = guarded(post, audit=lambda artifact: seen.append(artifact) or answer)
    assert (codes_of(step, BAD), step(GOOD), seen) == (["placeholder"], "sent", [GOOD])


def test_an_async_audit_runs_on_the_steps_loop():
    async def audit(artifact):
        loops.append(asyncio.get_running_loop())
        return 1 / len(artifact.content.strip("!")) < 0.1

    async def send(artifact):
        loops[:] = [asyncio.get_running_loop()]
        return await guard_delivery(as_coroutine(post), audit=audit)(artifact)

    loops = []
    assert asyncio.run(send(GOOD)) == "sent"
    assert loops[0] is loops[1]
    assert codes_of(asyncio.run, send(Text("Short."))) == ["audit_failed"]
    assert codes_of(asyncio.run, send(Text("!"))) == ["audit_error"]


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (post, {"policy": {"min_section": 1}}, "min_section"),
        (post, {"artifact": "path"}, "artifact"),
        (post, {"method": 3}, "method"),
        (lambda path, how: None, {"method": "how"}, "not a name"),
        (post, {"notify": "ops"}, "notify"),
        (post, {"audit": lambda: True}, "audit"),
        (post, {"audit": approve}, "async"),
        (post, {"guard": "store"}, "guard"),
        (lambda: None, {}, "artifact"),
        (lambda path: None, {"policy": {"methods": ["link"]}}, "method="),
        ("daily-report", {}, "keyword"),
    ],
)
def test_misuse_fails_at_decoration(function, options, cause):
    with pytest.raises(ConfigError, match=cause):
        guard_delivery(function, **options)


def test_only_what_was_really_sent_on_an_earlier_day_gets_a_warning(desk, guarded):
    checked, failed, raised, sent = (Text(f"Report {number}.") for number in range(4))
    desk.check(checked)
    guarded(lambda body: {"ok": False})(failed)
    with pytest.raises(ZeroDivisionError):
        guarded(lambda body: 1 / 0)(raised)
    guarded(lambda path: Path(path).unlink())(desk.write("a.md", sent.content))
    assert desk.codes(sent) == []
    desk.clock.advance(timedelta(days=1))
    assert guarded(post)(sent) == "sent"
    assert [desk.codes(each) for each in (checked, failed, raised, sent)] == [[], [], [], ["already_sent"]]
    assert desk.codes(sent, fresh=False) == []


def test_a_named_scope_is_warned_only_of_what_it_has_sent_itself(desk):
    with desk.guard.task(scope="ann"):
        guard_delivery(post)(GOOD)
    desk.clock.advance(timedelta(days=1))
    for scope, codes in (("ann", ["already_sent"]), ("bob", []), (None, [])):
        with desk.guard.task(scope=scope):
            assert desk.codes(GOOD) == codes


def test_deliveries_are_forgotten_with_episodes(desk):
    guard_delivery(post)(GOOD)
    desk.clock.advance(timedelta(days=91))
    assert desk.codes(GOOD) == []
    guard_delivery(post)(Text("Other."))
    assert len(list(desk.guard._repository.history.scan(tables.DELIVERIES))) == 1


def test_deliveries_move_between_stores_as_a_hash_and_a_date(desk):
    other = Guard("other")
    guard_delivery(post)(GOOD)
    desk.clock.advance(timedelta(days=1))
    guard_delivery(post, guard=other)(GOOD)
    [record] = [json.loads(text) for _, text in transfer.exported(desk.guard._repository, pytest.fail)]
    assert record.keys() == {"record", "format", "id", "at"}
    assert other.check_delivery(GOOD).findings == ()
    arrivals = [transfer.receive(other._repository, transfer.admit(record), dry_run=False) for _ in range(2)]
    assert arrivals == ["merged", "unchanged"]
    assert [finding.code for finding in other.check_delivery(GOOD).findings] == ["already_sent"]


@pytest.mark.parametrize("layers", both_ways("alone", "above", "healed", "middleware", "healed+callback+middleware"))
def test_a_model_reads_the_findings_mends_the_file_and_sends(desk, layers):
    setup, sent, fallen = Setup(layers), [], []

    def send_report(path: str) -> str:
        """Send a report."""
        sent.append(Path(path).read_text())
        return "sent"

    def write_file(path: str, text: str) -> str:
        """Write a file."""
        return desk.write(path, text)

    guard = guard_delivery(policy={"preset": "daily-report", "timezone": "UTC"})
    step = as_coroutine(send_report) if "async" in setup.layers else send_report
    if "healed" in setup.layers:
        step = tool(self_heal(guard(step), effect="idempotent", fallback=lambda path: fallen.append(path)))
    else:
        step = guard(tool(step)) if "above" in setup.layers else tool(guard(step))
    send = call("send_report", path=desk.write("a.md", report("2031-03-13", SECTIONS[:3])))
    run = setup.run([send, call("write_file", path="a.md", text=report()), send, "Here it is."], step, write_file)
    assert run.statuses == ["error", "success", "success"]
    assert "stale_date" in run.results[0].text
    assert "3 of 5 sections" in run.results[0].text
    assert (sent, fallen) == ([report()], [])


def test_in_plain_code_no_fallback_sends_what_failed():
    fallen = []
    step = self_heal(guard_delivery(post), effect="idempotent", fallback=lambda artifact, method: fallen.append(1))
    assert (codes_of(step, BAD), fallen) == (["placeholder"], [])


@pytest.mark.parametrize(("answer", "status"), [(True, "success"), (False, "error")])
def test_an_audit_can_ask_a_person(desk, answer, status):
    @tool
    @guard_delivery(audit=lambda path: interrupt(f"Send {path}?")["approved"])
    def send_report(path: str) -> str:
        """Send a report."""
        return "sent"

    setup, model = Setup("alone"), Model([call("send_report", path=desk.write("a.md", "Fine."))])
    agent = setup.agent(model, [send_report], checkpointer=InMemorySaver())
    assert "__interrupt__" in setup.invoke(agent, thread_id="1")
    resumed = setup.invoke(agent, Command(resume={"approved": answer}), thread_id="1")
    assert Run(resumed, model).statuses == [status]
