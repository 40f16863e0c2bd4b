"""Failures that nothing has made up for."""

import re
from collections.abc import Iterator, Sequence

from acc_guard._checks.done.evidence import Evidence, Receipt
from acc_guard._checks.done.wording import OR_SAY_SO
from acc_guard._records.verdict import Finding, error, warning


def open_blockers(evidence: Evidence, *, admits_failures: bool) -> Iterator[Finding]:
    receipts = evidence.current
    for index, receipt in enumerate(receipts):
        if receipt.state == "ok":
            continue
        later = [each for each in receipts[index + 1 :] if each.state == "ok"]
        if receipt.state == "unknown":
            yield from _unknown_write(receipt, later, receipts)
        # Failing tests are a result, once the answer reports them.
        elif not (_was_recovered(receipt, later, receipts[:index]) or (receipt.checks and admits_failures)):
            given = f" ({receipt.values[0][:60]})" if receipt.values and receipt.command else ""
            message = f"`{receipt.tool}`{given} failed, and nothing since has made up for it."
            yield error("open_blocker", message, f"Mend that, {OR_SAY_SO}")


def was_looked_up(write: Receipt, receipts: Sequence[Receipt]) -> bool:
    later = receipts[next(index for index, each in enumerate(receipts) if each is write) + 1 :]
    return any(each.state == "ok" and (each.reads or each.general) and _related(write, each) for each in later)


def _unknown_write(write: Receipt, later: Sequence[Receipt], receipts: Sequence[Receipt]) -> Iterator[Finding]:
    if any((each.tool, each.values) == (write.tool, write.values) for each in later):
        return
    message = f"`{write.tool}` got no answer, so it may or may not have taken effect."
    if was_looked_up(write, receipts):
        yield warning("unknown_write_checked", message, "A later call looked it up; see that it showed the result.")
    else:
        yield error("unknown_write", message, "Check with a tool that reads the result, or say that it is unknown.")


def _was_recovered(failed: Receipt, later: Sequence[Receipt], before: Sequence[Receipt]) -> bool:
    """Another way counts too, but only a related write makes up for a write."""
    if failed.reads:
        # After the work is done, a failed look around blocks nothing.
        return bool(later) or any(each.state == "ok" and (each.wrote or each.tool == failed.tool) for each in before)
    return any(
        each.tool == failed.tool or (each.wrote and (failed.general or each.general or _related(failed, each)))
        for each in later
    )


def _related(one: Receipt, other: Receipt) -> bool:
    """Whether they share a word of their names, or a value."""
    stems = [{word[:3] for word in re.findall(r"[A-Z]?[a-z]{3,}", each.tool.lower())} for each in (one, other)]
    values = (value for value in one.values[:20] if 2 < len(value) < 200)
    return bool(stems[0] & stems[1]) or any(value in other.text for value in values)
