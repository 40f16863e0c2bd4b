import asyncio
import dataclasses
import logging

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from acc_guard import Blocked, ConfigError, Fix, Guard, self_heal
from acc_guard.integrations.opentelemetry import telemetry
from tests.cli.bank import Bank
from tests.support.agents import EVERY_SETUP, Setup, call

KEY = "sk-live-4eC39HqLyjWDarjtT1zdp7dcXk"


@pytest.fixture
def events():
    return []


@pytest.fixture
def guard(tmp_path, events):
    return Guard(workspace=tmp_path, on_event=events.append)


def flaky(*errors):
    errors = list(errors)

    def get_orders(token: str = KEY) -> str:
        """List the orders."""
        if errors:
            raise errors.pop(0)
        return "a private result"

    return get_orders


def steps(events):
    return [(event.step, event.outcome) for event in events]


@pytest.mark.parametrize("layers", EVERY_SETUP)
def test_each_step_is_told_once_whatever_the_layers(layers, guard, events):
    tool = flaky(ConnectionRefusedError(f"no connection for {KEY}"), ConnectionRefusedError("no connection"))
    Setup(layers, guard).run([call("get_orders")] * 2, tool)
    assert steps(events) == [("call", "failed"), ("retry", "failed"), ("retry", "succeeded"), ("end", "healed")]
    assert events[-1].runs == tuple(events[:-1])
    assert {(event.tool, event.cycle, event.task) for event in events} == {
        ("get_orders", events[0].cycle, events[0].task)
    }
    assert events[-1].category == "network_or_reachability"
    assert KEY not in repr(events)
    assert "private" not in repr(events)


def test_an_escalation_a_refusal_and_failures_with_no_cycle(guard, events):
    tool = self_heal(flaky(PermissionError("401 Unauthorized")))
    with guard.task():
        for error in (PermissionError, Blocked):
            with pytest.raises(error):
                tool()
    guard.record("wrong currency")
    guard.check_done("Done. I saved it to out/missing.csv.")
    assert steps(events) == [
        ("call", "failed"),
        ("end", "escalated"),
        ("end", "refused"),
        *[("failure", "recorded")] * 2,
    ]
    assert events[1].cycle != events[2].cycle
    assert [event.tool for event in events[3:]] == [None, "check:done"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        events[0].tool = "other"


def test_a_hook_that_raises_changes_nothing(tmp_path, caplog):
    def broken(event):
        raise RuntimeError(f"cannot export with {KEY}")

    tool = self_heal(flaky(TimeoutError("no answer")), guard=Guard(workspace=tmp_path, on_event=broken))
    with caplog.at_level(logging.WARNING):
        assert tool() == "a private result"
    assert "`on_event` hook raised RuntimeError" in caplog.text
    assert KEY not in caplog.text


@pytest.mark.parametrize("hook", ["print", asyncio.sleep])
def test_a_hook_is_a_plain_function(hook):
    with pytest.raises(ConfigError, match="on_event"):
        Guard(on_event=hook)


class Sdk:
    def __init__(self, folder):
        self.spans, self._reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self.spans))
        self.host = provider.get_tracer("host")
        hook = telemetry(tracer_provider=provider, meter_provider=MeterProvider([self._reader]))
        self.guard = Guard(workspace=folder, on_event=hook)

    def counts(self, name):
        [scope] = self._reader.get_metrics_data().resource_metrics[0].scope_metrics
        [metric] = (metric for metric in scope.metrics if metric.name == name)
        return {tuple(point.attributes.values()): point.value for point in metric.data.data_points}


@pytest.mark.parametrize("layers", ["decorator", "middleware", "decorator+callback+middleware+async"])
def test_a_cycle_is_a_span_under_the_hosts(layers, tmp_path):
    sdk = Sdk(tmp_path)
    tool = flaky(ConnectionRefusedError("no connection"), PermissionError("401 Unauthorized"))
    with sdk.host.start_as_current_span("run") as host:
        Setup(layers, sdk.guard).run([call("get_orders")] * 2, tool)
    escalated, refused, _ = sdk.spans.get_finished_spans()
    assert {(span.name, span.parent.span_id) for span in (escalated, refused)} == {
        ("acc_guard get_orders", host.context.span_id)
    }
    assert [event.name for event in escalated.events] == ["call", "retry"]
    assert escalated.start_time < escalated.events[0].timestamp <= escalated.end_time
    assert not escalated.status.is_ok
    assert sdk.counts("acc_guard.failures") == {
        ("get_orders", "auth_or_config", "escalated"): 1,
        ("get_orders", "auth_or_config", "refused"): 1,
    }
    assert sdk.counts("acc_guard.steps") == {("get_orders", "auth_or_config", "failed", "retry"): 1}


def test_writes_are_counted_by_the_state_that_they_enter_and_make_no_span(tmp_path):
    sdk = Sdk(tmp_path)
    bank = Bank(sdk.guard)
    bank.send("A-1")
    assert sdk.spans.get_finished_spans() == ()
    sdk.guard.settle(bank.lose("A-2"), happened=False)
    assert sdk.counts("acc_guard.writes") == {
        ("refund", "running"): 2,
        ("refund", "done"): 1,
        ("refund", "unknown"): 1,
        ("refund", "rejected"): 1,
    }


def test_each_state_of_a_write_is_an_event_with_its_id_and_no_argument(guard, events):
    id_ = Bank(guard).lose("order-4711")
    guard.settle(id_, happened=True)
    changes = [(event.write, event.outcome) for event in events if event.step == "write"]
    assert changes == [(id_, "running"), (id_, "unknown"), (id_, "done")]
    assert "4711" not in repr(events)


def test_made_up_tool_names_do_not_flood_the_counters(tmp_path, monkeypatch):
    monkeypatch.setattr("acc_guard.integrations.opentelemetry._MAX_TOOLS", 2)
    sdk = Sdk(tmp_path)
    Setup("middleware", sdk.guard).run([call(name) for name in "abcd"], flaky())
    assert {labels[0]: count for labels, count in sdk.counts("acc_guard.failures").items()} == {
        "a": 1,
        "b": 1,
        "_OTHER": 2,
    }


@pytest.mark.parametrize("layers", [1, 2])
def test_a_cancelled_cycle_has_an_end(guard, events, layers):
    runs = []

    async def get_orders():
        runs.append(1)
        if len(runs) == 1:
            raise TimeoutError("no answer")
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    for _ in range(layers):
        get_orders = self_heal(get_orders, guard=guard)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(get_orders())
    assert steps(events) == [("call", "failed"), ("end", "interrupted")]
    assert events[-1].category == "network_or_reachability"


def test_no_value_of_a_fix_and_no_secret_of_a_task_is_told(guard, events):
    @self_heal(guard=guard, fixes=[Fix.set("owner", "alice@example.com", when="no such owner")])
    def get_orders(owner):
        if "@" not in owner:
            raise ValueError("no such owner")

    with guard.task(id=f"job {KEY}"):
        get_orders("alice")
    assert steps(events)[1:] == [("fix", "succeeded"), ("end", "healed")]
    assert events[1].detail == f"apply fix {guard.patterns()[0].fixes[0].id}"
    assert "alice" not in repr(events)
    assert KEY not in repr(events)


def test_a_hook_does_not_hear_of_what_it_records(tmp_path):
    guard = Guard(workspace=tmp_path, on_event=lambda _: guard.record("echo"))
    guard.record("first")
    assert {pattern.signature: pattern.count for pattern in guard.patterns()} == {"first": 1, "echo": 1}
