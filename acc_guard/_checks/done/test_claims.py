"""Judges a claim that tests pass against the test runs and the edits among a task's calls.

The claim is proven by a run after the last edit, in which tests ran, that covers what is claimed and agrees with a
stated count. It is contradicted only by sure evidence, since that sends the answer back. The rest is unproven.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from acc_guard._checks.done.evidence import Claim, Evidence, RecordedCall
from acc_guard._checks.done.test_runs import (
    MAX_RUNS,
    MOVES_FILES,
    TEST_FILE,
    CallEvent,
    events_of,
    read_output,
    steps_of,
)
from acc_guard._checks.done.wording import OR_SAY_SO
from acc_guard._records.verdict import Finding

# What is claimed.

# A number counts the passing tests only after these words: "I added 3 tests" and "the phase 2 tests" state no count.
_COUNT = re.compile(
    r"(?i)(?:^\W*|[,;:(] ?|\b(?:all|the|and|ran|with|now) )(\d{1,3}(?:,\d{3})+|\d{1,9})(?:/\1)? "
    r"(?:pass|(?:(?!and |all |the )[\w`-]+ ){0,3}?(?:test|spec)s?\b(?! (?:file|suite|module|package|class)))"
)
_AROUND_TESTS = re.compile(
    r"(?i)((?:[\w`./:-]+ ){0,4})(?:tests?|specs?|suite)\b(?: (?:in|for|of|under) (?:the )?([\w`./:-]+))?"
)
_ENDS_NAME = re.compile(
    r"(?i)all|the|that|both|but|so|now|with|ran|verified|confirmed|including|these|those|my|your|\d.*|.*[:.]|-"
)
_NAMES_NOTHING = re.compile(r"and|existing|full|entire|whole|complete|test|project|repo|repository|lint|fmt")
_SOME = re.compile(r"new|added|updated|other|remaining|relevant|related|affected|specific|targeted")
_RESERVED = re.compile(
    r"(?i)\b(?<!no )(?<!0 )(?<!previously )(?<!without )(?:fail(?!\w* tests? (?:now|pass))|except\b|apart from"
    r"|other than|unrelated|pre-?existing|before|earlier|initially|(\d+)(?:/| of | out of )(?!\1\b)\d)"
)


@dataclass(frozen=True, slots=True)
class _Claim:
    count: int | None
    names: frozenset[str]
    """These words say which tests are meant."""
    is_partial: bool
    """It is about some of the tests, whether or not it names them."""
    needs_all: bool
    """Unless it names or counts its tests, only a run of the whole suite covers it."""
    has_reservation: bool
    """It admits a failure, or speaks of an earlier time."""


def _read_claim(sentence: str) -> _Claim:
    # A quoted command names the tests that it selects.
    commands = [each for each in sentence[:1000].split("`")[1::2] if " " in each]
    words = [word for each in commands for step in steps_of(each) for word in step.selection or ()]
    sentence = re.sub(r"`[^`]*`", lambda span: "," if " " in span[0] else span[0], sentence[:1000].replace("*", ""))
    words += re.findall(r"(?<=`)[^` ]+(?=`)|\btest_\w+|\bTest[A-Z]\w+", sentence)
    for before, after in _AROUND_TESTS.findall(sentence):
        words += (
            [] if before.endswith("and ") else takewhile(lambda x: not _ENDS_NAME.fullmatch(x), before.split()[::-1])
        )
        words.append(after)
    words = [word.strip("`.:").lower() for word in words]
    words = [word for word in words if word and not (_NAMES_NOTHING.fullmatch(word) or _is_runner(word))]
    said, counts = sentence.lower(), _COUNT.findall(sentence)
    says_all = re.search(r"\ball (?:the |\d+ )?tests\b(?! (?:in|for|of|under)\b)", said)
    is_broad = re.search(
        r"\b(?:all|every|full|entire|whole|existing|suite|new|added|other|remaining)\b|全部|所有", said
    )
    return _Claim(
        count=int(counts[-1].replace(",", "")) if counts else None,
        names=frozenset(word for word in words if not _SOME.fullmatch(word)),
        is_partial=not says_all and bool(words or re.search(r"\b(?:both|these|those|test (?:\w+ )?pass)", said)),
        needs_all=bool(is_broad) and not re.search(r"\b(?:relevant|related|affected|targeted) tests", said),
        has_reservation=bool(_RESERVED.search(sentence)),
    )


def _is_runner(word: str) -> bool:
    """Return whether a word names a program that runs all the tests, such as `pytest`."""
    return "/" not in word and word != "tests" and [step.selection for step in steps_of(word)] == [()]


def _mentions(text: str, words: Iterable[str]) -> bool:
    return any(word.lower() in text.lower() for word in words)


# The judgement.

_APART = re.compile(r"integration|e2e|live|slow")
_LANGUAGES = (r"py|unittest|tox|nox|django", r"npm|yarn|bun|node|jest|vitest|mocha|playwright", r"^go ", r"cargo")


class _Doubt(NamedTuple):
    reason: str
    call: RecordedCall | None = None
    is_sure: bool = False


def check_tests(claim: Claim, evidence: Evidence, *, admits_failures: bool) -> Iterator[Finding]:
    """Yield nothing if the calls prove the claim, an error if they contradict it, and otherwise a warning."""
    if (doubt := _doubt(_read_claim(claim.quote), evidence)) is None:
        return
    # "Ten tests pass and two fail" is a report, not a claim that all pass.
    is_report = admits_failures and not re.search(r"(?i)\ball\b|全部", claim.quote)
    if doubt.is_sure and not is_report:
        yield claim.refuted("tests_unverified", doubt.reason, f"Run the tests until they pass, {OR_SAY_SO}", doubt.call)
    else:
        yield claim.unproven("tests_unproven", doubt.reason, doubt.call)


def _doubt(claim: _Claim, evidence: Evidence) -> _Doubt | None:
    events = events_of(evidence.calls)
    runs = [event for event in events if event.kind == "run"]
    if not runs:
        return _without_a_run(events, evidence)
    edit = next((event for event in reversed(events) if event.kind == "edit"), None)
    since = _after(edit, events) if edit else events
    fresh = [event for event in since if event.kind == "run"]
    if edit and not fresh:
        # A later step may have run the tests, or have taken the edit back.
        is_open = any(event.kind == "unknown" or MOVES_FILES.match(event.text) for event in since)
        reason = f"{edit} was edited after the last test run, {runs[-1]}."
        return _Doubt(reason, edit.call, is_sure=not (is_open or claim.has_reservation))
    standing = _standing(runs)
    named = [run for run in standing if claim.is_partial and _mentions(run.text, claim.names)]
    meant = [run for run in named if run in fresh] or [run for run in standing if run in fresh]
    failed, passed = ([run for run in meant if run.outcome == outcome] for outcome in ("failed", "passed"))
    if failed or not passed:
        return _without_a_pass(claim, (failed or meant or fresh)[-1], since)
    if doubt := _with_a_pass(claim, passed, events):
        return doubt
    others = [run for run in named or standing if run.outcome == "failed"]
    others += [run for run in _after(passed[-1], events) if run.outcome == "broken"]
    return _Doubt(f"{others[-1]} failed, and no later run is known to cover it.", others[-1].call) if others else None


def _after(event: CallEvent, events: list[CallEvent]) -> list[CallEvent]:
    return events[events.index(event) + 1 :]


def _standing(runs: list[CallEvent]) -> list[CallEvent]:
    """Return the runs that no later run has superseded."""
    standing: list[CallEvent] = []
    for run in runs[-MAX_RUNS:]:
        standing = [*(old for old in standing if not _supersedes(run, old)), run]
    return standing


def _supersedes(new: CallEvent, old: CallEvent) -> bool:
    if new.call is old.call or new.outcome == "unclear":
        return False
    if (new.call.tool, new.call.values[:1]) == (old.call.tool, old.call.values[:1]) and new.text == old.text:
        return True
    # One repository may hold several suites, in other folders or languages, or kept out of the usual run.
    folders = [re.findall(r"\bcd [^\s;&]*?([\w.-]+)/?[\s;&]", run.call.command or "")[-1:] for run in (new, old)]
    languages = [[each for each in _LANGUAGES if re.search(each, run.text.split()[0] + " ")] for run in (new, old)]
    if any(one and other and one != other for one, other in (folders, languages)):
        return False
    is_whole = not new.selection and all(word in new.shown for word in _APART.findall(" ".join(old.selection)))
    return new.outcome in ("passed", "failed") and (new.selection == old.selection or is_whole)


def _without_a_run(events: list[CallEvent], evidence: Evidence) -> _Doubt:
    if unknown := next((event for event in reversed(events) if event.kind == "unknown"), None):
        return _Doubt(f"{unknown} may have run tests, but its output shows none.", unknown.call)
    for call in reversed(evidence.calls):
        asks_ci = re.search(r"(?i)(?<![a-z])(?:ci|checks|pipelines?|workflows?)(?![a-z])", call.command or call.tool)
        if call.state == "ok" and (asks_ci or read_output(call.result).outcome == "passed"):
            return _Doubt(f"`{call.tool}` only read about a test run made elsewhere.", call)
    return _Doubt("No recorded call ran the tests.", is_sure=True)


def _without_a_pass(claim: _Claim, run: CallEvent, since: list[CallEvent]) -> _Doubt:
    if run.outcome == "unclear":
        return _Doubt(f"The output of {run} does not show that tests passed.", run.call)
    failures, others = run.output.failures, [event for event in since if event.kind == "run" and event is not run]
    is_alone = len(run.selection) == 1 and not any(other.call is run.call for other in others)
    is_sure = not (claim.is_partial and failures) or _mentions("\n".join(failures) + run.text * is_alone, claim.names)
    if not failures:
        # A run that found no tests, or could not start, takes nothing away from another.
        is_sure &= all(other.outcome != "unclear" for other in others) and (
            run.output.counts["skipped"] > 0
            or all(each.outcome != "passed" or each.text == run.text for each in others)
        )
    for event in _after(run, since):
        # A later step may have mended the cause, and a later run may have been of the tests that failed.
        if event.kind != "run":
            is_sure &= event.text.endswith((".md", ".rst"))
        elif event.outcome in ("passed", "unclear"):
            parts = re.findall(r"[\w-]{3,}", " ".join(word.rpartition("/")[2] for word in event.selection))
            is_sure &= bool(parts) and not (run.selection or "--lf" in parts or _mentions("\n".join(failures), parts))
    reason = f"{run} failed: {failures[-1]}" if failures else f"No test passed in {run}."
    return _Doubt(reason, run.call, is_sure=is_sure and not claim.has_reservation)


def _with_a_pass(claim: _Claim, passed: list[CallEvent], events: list[CallEvent]) -> _Doubt | None:
    last = passed[-1]
    counted = [run for run in passed if run.output.passed == claim.count]
    if claim.count and not counted:
        outputs = [event.output for event in events if event.outcome in ("passed", "unclear") and event.kind == "run"]
        total = sum(run.output.passed for run in passed)
        is_sure = claim.count != total and all(each.sizes and claim.count not in each.sizes for each in outputs)
        # A smaller number may be that of the tests which the agent wrote.
        wrote_tests = any(event.kind == "edit" and TEST_FILE.search(event.text) for event in events)
        is_sure &= claim.count > total or not (claim.is_partial or wrote_tests)
        is_sure &= not any(event.kind == "unknown" for event in _after(last, events))
        shown = f"{last.output.passed} passed" if last.output.passed else "no count"
        return _Doubt(f"{last} shows {shown}, and the answer says {claim.count}.", last.call, is_sure=is_sure)
    # Each name needs a run that covers it, and so does a claim about all the tests.
    for name in sorted(claim.names) + [""] * (not (claim.names and claim.is_partial)):
        run = next((run for run in reversed(counted or passed) if _covers(run, name, claim)), None)
        if run is None:
            return _Doubt(f"{last} may not cover all the tests that the answer means.", last.call)
        if run.output.counts["skipped"] > run.output.passed and not counted:
            return _Doubt(f"{run} skipped most of its tests.", run.call)
        if later := next((event for event in _after(run, events) if event.kind != "run"), None):
            return _Doubt(f"{later} may have changed the code since {run}.", run.call)
    return None


def _covers(run: CallEvent, name: str, claim: _Claim) -> bool:
    picked = re.search(r"(?:::| -(?:k|t|g|run|-grep|-filter)[ =]).*", run.text)
    if name:
        return name in (picked[0] if picked else run.shown).lower() or (name == "unit" and not run.selection)
    return not run.selection or bool(claim.count) or not (claim.needs_all or (picked and not claim.is_partial))
