"""Whether the recorded calls bear out a claimed command, output, test run, URL or id."""

import re
from collections.abc import Iterator, Sequence

from acc_guard._checks.done.evidence import Evidence
from acc_guard._checks.done.wording import OR_SAY_SO
from acc_guard._records.verdict import Finding, error

_TESTS = re.compile(r"(?i)(?:(?<![a-z])|py|unit|vi|go)(?:tests?|specs?|jest|tox|mocha|ci|checks?)(?![a-z])|测试")
_SOME_FAILED = re.compile(r"(?i)\b[1-9]\d* (?:tests? )?(?:failed|failing|failures?)\b")


def check_command(command: str, evidence: Evidence) -> Iterator[Finding]:
    """A command that ran and failed was still run. So was one that a tool of its own stands for."""
    words = [re.split(r"[/\\]", word)[-1] for word in command.lower().split() if not word.startswith("-")]
    for receipt in evidence.receipts:
        said = f"{receipt.tool} {receipt.command}" if receipt.command else " ".join((receipt.tool, *receipt.values))
        # A tool such as `run_script(path)` stands for the interpreter.
        needed = words if receipt.command or len(words) == 1 else words[1:] if receipt.general else words
        if all(word.rstrip("3") in said.lower() for word in needed) or (receipt.checks and _TESTS.search(command)):
            return
    yield error("command_unverified", f"No recorded call ran `{command}`.", f"Run it, {OR_SAY_SO}")


def check_outputs(outputs: Sequence[str], evidence: Evidence) -> Iterator[Finding]:
    recorded = _flat("\n".join(receipt.result for receipt in evidence.receipts)) if outputs else ""
    for output in outputs:
        # An answer may shorten the output, and show the prompt.
        lines = (line for line in output.splitlines()[:50] if not line.startswith(("$ ", "> ")))
        pieces = (piece for line in lines for piece in re.split(r"\.{3}|…", line))
        if invented := next((piece for piece in pieces if _flat(piece) not in recorded), None):
            message = f"No recorded call returned `{invented.strip()[:120]}`."
            yield error("output_unverified", message, "Quote the real output, or run the command first.")


def check_tests(evidence: Evidence) -> Iterator[Finding]:
    runs = [
        each
        for each in evidence.receipts
        if (_TESTS.search(each.command) and not each.reads if each.command else _TESTS.search(each.tool))
    ]
    shown = any(each.state == "ok" and re.search(r"(?i)\bpass(?:ed|ing)\b", each.result) for each in evidence.receipts)
    # A test may be a plain script: one that failed, and has now succeeded.
    failed = {each.command for each in evidence.current if each.state == "failed" and each.command}
    shown = shown or any(each.state == "ok" and each.command in failed for each in evidence.current)
    # A pipe hides the exit code, but not the summary.
    if (runs and (runs[-1].state != "ok" or _SOME_FAILED.search(runs[-1].result[-2000:]))) or not (runs or shown):
        message = "The last test run failed." if runs else "No recorded call ran the tests."
        yield error("tests_unverified", message, f"Run the tests until they pass, {OR_SAY_SO}")


def url_was_seen(url: str, evidence: Evidence) -> bool:
    wanted = re.compile(re.escape(url.partition("#")[0].rstrip("/")) + r"(?![\w-])")
    return any(each.state == "ok" and wanted.search(each.text.replace("\\/", "/")) for each in evidence.receipts)


def mentions(artifact: str, evidence: Evidence) -> bool:
    """Whether a successful call shows an artifact that is an id or an output, such as "ticket T-17"."""
    recorded = _flat("\n".join(each.text for each in evidence.current if each.state == "ok")).lower()
    marks = re.findall(r"`([^`]+)`", artifact) or re.findall(r"[\w-]*\d[\w-]*", artifact[:500]) or [artifact]
    return all(re.search(rf"(?<!\w){re.escape(_flat(mark).lower())}(?!\w)", recorded) for mark in marks)


def _flat(text: str) -> str:
    return " ".join(text.replace("\\n", " ").replace('\\"', '"').split())
