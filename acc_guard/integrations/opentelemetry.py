"""Reports the guard's events as OpenTelemetry spans and counters. It needs the ``opentelemetry`` extra."""

from collections.abc import Callable

from acc_guard._records.call import Event
from acc_guard.integrations import needing

with needing("opentelemetry", "opentelemetry", what=__name__):
    from opentelemetry import metrics, trace

__all__ = ["telemetry"]

_SCOPE = "acc_guard"
_NANOSECONDS = 1_000_000_000
# A model makes tool names up, and each would be a series of its own for good.
_MAX_TOOLS = 500


def telemetry(
    *, tracer_provider: trace.TracerProvider | None = None, meter_provider: metrics.MeterProvider | None = None
) -> Callable[[Event], None]:
    """Return a hook for ``Guard(on_event=...)``. The providers default to the global ones."""
    return _Exporter(trace.get_tracer(_SCOPE, None, tracer_provider), metrics.get_meter(_SCOPE, "", meter_provider))


class _Exporter:
    def __init__(self, tracer: trace.Tracer, meter: metrics.Meter) -> None:
        self._tracer, self._tools = tracer, set[str]()
        self._failures = meter.create_counter("acc_guard.failures", "{failure}", "Failures, by how they have ended.")
        self._steps = meter.create_counter("acc_guard.steps", "{run}", "Runs that the guard has made to recover.")
        self._writes = meter.create_counter("acc_guard.writes", "{change}", "Writes, by the state that they entered.")

    def __call__(self, event: Event) -> None:
        if event.step == "write":
            labels = self._labels(event)
            del labels["acc_guard.category"]  # A write is no failure, and so has no class.
            self._writes.add(1, labels)
        elif event.step in ("end", "failure"):
            self._failures.add(1, self._labels(event))
        elif event.step != "call":
            self._steps.add(1, {**self._labels(event), "acc_guard.step": event.step})
        if event.step == "end":
            self._trace(event)

    def _trace(self, end: Event) -> None:
        """Make the span afterwards, since only a failure shows that a call is a cycle. The host's is still current."""
        attributes = {**_described(end), "gen_ai.agent.name": end.agent, "acc_guard.task": end.task}
        started = _time_of(end) - int(end.seconds * _NANOSECONDS)
        span = self._tracer.start_span(f"acc_guard {end.tool}", attributes=attributes, start_time=started)
        for step in end.runs:
            span.add_event(step.step, _described(step), _time_of(step))
        if end.outcome != "healed":
            span.set_status(trace.StatusCode.ERROR, end.detail)
        span.end(_time_of(end))

    def _labels(self, event: Event) -> dict[str, str]:
        tool = event.tool or ""
        if len(self._tools) < _MAX_TOOLS:
            self._tools.add(tool)
        return {
            "gen_ai.tool.name": tool if tool in self._tools else "_OTHER",
            "acc_guard.category": str(event.category or "none"),
            "acc_guard.outcome": event.outcome,
        }


def _described(event: Event) -> dict[str, str]:
    fields = {
        "category": event.category,
        "signature": event.signature,
        "outcome": event.outcome,
        "detail": event.detail,
    }
    return {"gen_ai.tool.name": event.tool or "", **{f"acc_guard.{k}": str(v) for k, v in fields.items() if v}}


def _time_of(event: Event) -> int:
    return int(event.at.timestamp() * _NANOSECONDS)
