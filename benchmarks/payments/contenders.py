"""Each contender turns the paying function into a tool and middleware, as its own documentation says."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import exactly_once
import once
from exactly_once import ProbeResult, Verdict
from langchain.agents.middleware import ToolErrorMiddleware, ToolRetryMiddleware

from acc_guard import NOT_FOUND, Guard, self_heal
from acc_guard.integrations.langchain import GuardMiddleware

Payment = dict[str, str]
Setup = tuple[Callable[..., Any], list[Any]]


@dataclass(frozen=True)
class Parts:
    pay: Callable[[str], Payment]
    find: Callable[[str], Payment | None]
    folder: Path
    lease: float | None
    """The seconds after which the peers take a claim's owner for dead. One process alone needs none."""


def _errors_to_model() -> list[Any]:
    return [ToolErrorMiddleware(lambda error, request: f"Error: {error}")]


def _no_guard(parts: Parts) -> Setup:
    return parts.pay, _errors_to_model()


def _tool_retry(parts: Parts) -> Setup:
    return parts.pay, [ToolRetryMiddleware()]


def _agent_once(parts: Parts) -> Setup:
    ledger = once.Once(parts.folder / "once.db", wait=parts.lease or 0)
    return ledger.tool(parts.pay), _errors_to_model()


def _agent_once_verified(parts: Parts) -> Setup:
    """Every error counts as unknown, since a failed record is never verified or run again."""
    ledger = once.Once(
        parts.folder / "once.db", wait=parts.lease or 0, stale_after=parts.lease, unknown_on=(Exception,)
    )
    verified = ledger.tool(verify=lambda key, arguments: parts.find(arguments["invoice"]) or once.NOT_HAPPENED)
    return verified(parts.pay), _errors_to_model()


def _exactly_once(parts: Parts) -> Setup:
    return _with_exactly_once(parts, policy=exactly_once.wait(parts.lease) if parts.lease else exactly_once.quarantine)


def _exactly_once_probed(parts: Parts) -> Setup:
    def probe(invoice: str) -> ProbeResult:
        found = parts.find(invoice)
        return ProbeResult(Verdict.COMMITTED, found) if found else ProbeResult(Verdict.NOT_COMMITTED)

    return _with_exactly_once(parts, policy=exactly_once.check_then_decide(probe), lease_ttl=parts.lease)


def _with_exactly_once(parts: Parts, **options: Any) -> Setup:
    store = exactly_once.Store.sqlite(str(parts.folder / "effects.db"))
    return exactly_once.once(store, key=lambda invoice: invoice, **options)(parts.pay), _errors_to_model()


def _undeclared(parts: Parts) -> Setup:
    return parts.pay, [GuardMiddleware(Guard(workspace=parts.folder))]


def _declared(parts: Parts) -> Setup:
    guard = Guard(workspace=parts.folder)
    declare = self_heal(guard=guard, key="invoice", verify=lambda invoice: parts.find(invoice) or NOT_FOUND)
    return declare(parts.pay), [GuardMiddleware(guard)]


CONTENDERS: dict[str, Callable[[Parts], Setup]] = {
    "no guard": _no_guard,
    "`ToolRetryMiddleware`": _tool_retry,
    "agent-once": _agent_once,
    "agent-once, `verify=`": _agent_once_verified,
    "exactly-once": _exactly_once,
    "exactly-once, a prober": _exactly_once_probed,
    "acc-guard, undeclared": _undeclared,
    "acc-guard, `key=` and `verify=`": _declared,
}
