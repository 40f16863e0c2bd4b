"""Whether the recorded calls bear out a claimed action, command, output or URL, and leave no blocker open."""

import re
from collections.abc import Iterator, Sequence

from acc_guard._checks.done import wording
from acc_guard._checks.done.claims import ActionClaim
from acc_guard._checks.done.evidence import Evidence, Receipt
from acc_guard._records.verdict import Finding, error, warning

_OR_SAY_SO = "or say plainly that you could not."
_TESTS = re.compile(r"(?i)test|spec\b|jest|tox\b|\bci\b|checks?\b|测试")


def check_action(claim: ActionClaim, evidence: Evidence) -> Iterator[Finding]:
    signs = wording.ACTIONS[claim.action].signs
    stem = claim.verb.removesuffix("ed").removesuffix("l")[:6]
    for receipt in evidence.receipts:
        shown = receipt.state == "ok" and stem in receipt.result.lower()
        if receipt.wrote and (receipt.general or shown or re.search(signs, receipt.tool.lower())):
            return
        # A read may report a state, or show that a write with no answer did land.
        if shown and (not claim.by_author or any(each.state == "unknown" for each in evidence.current)):
            return
        if receipt.state == "unknown" and _was_looked_up(receipt, evidence.receipts):
            return
    yield error("action_unverified", f'No successful call backs "{claim.quote}"', f"Do it with a tool, {_OR_SAY_SO}")


def check_command(command: str, evidence: Evidence) -> Iterator[Finding]:
    """A command that ran and failed was still run. So was one that a tool of its own stands for."""
    program = re.split(r"[/\\]", command.split()[0] if command.split() else "")[-1]
    for receipt in evidence.receipts:
        if (
            _flat(command) in _flat(receipt.text)
            or program.lower() in f"{receipt.tool} {' '.join(receipt.values)}".lower()
        ):
            return
        if _TESTS.search(command) and _TESTS.search(receipt.tool):
            return
    yield error("command_unverified", f"No recorded call ran `{command}`.", f"Run it, {_OR_SAY_SO}")


def check_output(output: str, evidence: Evidence) -> Iterator[Finding]:
    recorded = _flat("\n".join(receipt.result for receipt in evidence.receipts))
    # An answer may shorten the output, and show the prompt.
    pieces = (
        piece
        for line in output.splitlines()[:50]
        if not line.startswith(("$ ", "> "))
        for piece in re.split(r"\.{3}|…", line)
    )
    if invented := next((piece for piece in pieces if _flat(piece) not in recorded), None):
        message = f"No recorded call returned `{invented.strip()[:120]}`."
        yield error("output_unverified", message, "Quote the real output, or run the command first.")


def check_tests(evidence: Evidence) -> Iterator[Finding]:
    runs = [
        each for each in evidence.receipts if _TESTS.search(each.tool) or (each.general and _TESTS.search(each.text))
    ]
    shown = any(each.state == "ok" and re.search(r"(?i)\bpass", each.result) for each in evidence.receipts)
    if (runs and runs[-1].state != "ok") or not (runs or shown):
        message = "The last test run failed." if runs else "No recorded call ran the tests."
        yield error("tests_unverified", message, f"Run the tests until they pass, {_OR_SAY_SO}")


def url_was_seen(url: str, evidence: Evidence) -> bool:
    wanted = re.compile(re.escape(url.partition("#")[0].rstrip("/")) + r"(?![\w-])")
    return any(each.state == "ok" and wanted.search(each.text.replace("\\/", "/")) for each in evidence.receipts)


def open_blockers(evidence: Evidence) -> Iterator[Finding]:
    receipts = evidence.current
    for index, receipt in enumerate(receipts):
        later = [each for each in receipts[index + 1 :] if each.state == "ok"]
        if receipt.state == "unknown":
            yield from _unknown_write(receipt, later, receipts)
        elif receipt.state == "failed" and not _was_recovered(receipt, later, receipts[:index]):
            message = f"`{receipt.tool}` failed, and nothing since has made up for it."
            yield error("open_blocker", message, f"Mend that, {_OR_SAY_SO}")


def _unknown_write(write: Receipt, later: Sequence[Receipt], receipts: Sequence[Receipt]) -> Iterator[Finding]:
    if any((each.tool, each.values) == (write.tool, write.values) for each in later):
        return
    message = f"`{write.tool}` got no answer, so it may or may not have taken effect."
    if _was_looked_up(write, receipts):
        yield warning(
            "unknown_write_checked", message, "A later call looked it up; make sure that it showed the result."
        )
    else:
        yield error("unknown_write", message, "Check with a tool that reads the result, or say that it is unknown.")


def _was_looked_up(write: Receipt, receipts: Sequence[Receipt]) -> bool:
    later = receipts[next(index for index, each in enumerate(receipts) if each is write) + 1 :]
    subjects = {word[:3] for word in re.findall(r"[a-z]{3,}", write.tool.lower())}
    values = [value for value in write.values if 2 < len(value) < 200]
    return any(
        each.state == "ok"
        and (each.reads or each.general)
        and (
            any(value in each.text for value in values)
            or any(word[:3] in subjects for word in re.findall(r"[a-z]{3,}", each.tool.lower()))
        )
        for each in later
    )


def _was_recovered(failed: Receipt, later: Sequence[Receipt], before: Sequence[Receipt]) -> bool:
    """Another way counts too. But reading does not make up for a write, and nothing for a write that worked already."""
    if failed.reads:
        return bool(later) or any(each.state == "ok" and each.tool == failed.tool for each in before)
    return any(each.wrote or each.tool == failed.tool for each in later)


def _flat(text: str) -> str:
    return " ".join(text.replace("\\n", " ").replace('\\"', '"').split())


def mentions(artifact: str, evidence: Evidence) -> bool:
    """Whether a successful call shows an artifact that is an id or an output, such as "ticket T-17"."""
    recorded = _flat("\n".join(each.text for each in evidence.current if each.state == "ok")).lower()
    marks = re.findall(r"`([^`]+)`", artifact) or re.findall(r"[\w-]*\d[\w-]*", artifact) or [artifact]
    return all(re.search(rf"(?<!\w){re.escape(_flat(mark).lower())}(?!\w)", recorded) for mark in marks)
