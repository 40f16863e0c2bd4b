"""Judges an answer against the evidence of its task.

``Answer`` reads the claims, the checklist and the stance of a text. ``Judgement`` compares them, and the author's
``Contract``, with the recorded calls and the files on disk. An honest stop waives blockers and expectations, but its
other claims are still checked, and a "done" beside it keeps the expectations.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from acc_guard._checks.done.checklist import checklist_from_mapping, find_checklist
from acc_guard._checks.done.claims import Claims, FileClaim, claims_in
from acc_guard._checks.done.evidence import (
    Evidence,
    artifact_was_seen,
    check_action,
    check_command,
    check_open_blockers,
    check_outputs,
    check_tests,
    url_was_seen,
)
from acc_guard._checks.done.expectations import Expectation, check_file
from acc_guard._checks.done.wording import OR_SAY_SO, clauses, references, stance_of
from acc_guard._records.verdict import LABELS, Checklist, Finding, error, warning

READ_AT_EACH_END = 50_000
_MAX_CLAIMS = 100
_MAX_FETCHES = 5
_FETCH_SECONDS = 5
# A no-break space or a terminal's colour code would hide a claim. In backticks, such a space may be part of a path.
_TYPOGRAPHY = re.compile(r"(?P<code>`[^`\n\x1b]{1,500}`)|(?P<space>\xa0)|\x1b\[[\d;]{0,40}m")


@dataclass(frozen=True, slots=True)
class Contract:
    """A contract is what the author of a task demands of its answer."""

    expects: Sequence[Expectation] = ()
    require_checklist: bool = False

    def __or__(self, other: "Contract") -> "Contract":
        return Contract((*self.expects, *other.expects), self.require_checklist or other.require_checklist)


class Answer:
    """Reads what an answer says, once."""

    def __init__(self, given: str | Mapping[str, Any]) -> None:
        self.text = given if isinstance(given, str) else ""
        self.checklist: Checklist | None = None
        self.flaw: str | None = None
        text = self.text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
        if len(text) > 2 * READ_AT_EACH_END:
            text = f"{text[:READ_AT_EACH_END]}\n\n{text[-READ_AT_EACH_END:]}"
        text = _TYPOGRAPHY.sub(lambda found: found["code"] or (" " if found["space"] else ""), text)
        try:
            self.checklist = find_checklist(text) if isinstance(given, str) else checklist_from_mapping(given)
        except ValueError as fault:
            self.flaw = str(fault)
        parts = clauses(text)
        self.claims, self.stance = claims_in(parts), stance_of(parts)

    @property
    def gives_up(self) -> bool:
        """Return whether the answer admits that it stopped. A filled-in checklist outranks the prose around it."""
        met = self.checklist.objective_met if self.checklist else None
        return self.stance.gives_up if met is None else not met

    @property
    def is_plain(self) -> bool:
        """Return whether the answer neither claims nor admits anything, so that there is nothing to judge."""
        claims = self.claims
        return not (
            self.checklist
            or self.flaw
            or claims.specific
            or claims.actions
            or self.stance.done
            or claims.pointers
            or self.gives_up
        )


class Judgement:
    """Compares one answer with the evidence. Ask for ``findings`` first, and then for the ``outcome``."""

    def __init__(self, answer: Answer, evidence: Evidence, contract: Contract, *, fetch_urls: bool = False) -> None:
        self._answer = answer
        self._evidence = evidence
        self._contract = contract
        self._fetches = _MAX_FETCHES if fetch_urls else 0
        self._waits = False
        self._checked = False
        """This says whether anything was really compared with evidence."""

    def findings(self) -> Iterator[Finding]:
        answer, evidence, claims = self._answer, self._evidence, self._answer.claims
        self._adopt_pointers(claims)
        claims_success = (
            claims.specific or answer.stance.done or bool(answer.checklist and answer.checklist.objective_met)
        )
        yield from self._check_checklist()
        yield from self._check_claims(claims)
        if not evidence.in_task and (claims_success or answer.checklist):
            message = "Outside a task only files and the checklist can be checked, not calls or the age of a file."
            yield warning("no_task", message, "Run the work and the check inside `guard.task()`.")
        # Admitting one thing does not take back a "done" beside it.
        finishes = answer.stance.done or answer.stance.hands_over
        if answer.gives_up and (answer.checklist or not finishes):
            return
        # Sending a question back would push the model to go on without the user.
        if answer.stance.asks and self._contract.expects and not (claims_success or finishes):
            self._waits = True
            return
        for expectation in self._contract.expects:
            self._checked = True
            yield from expectation(answer.text, evidence)
        if evidence.in_task and claims_success and (answer.stance.bare or not answer.gives_up):
            yield from self._check_task()

    def outcome(self, findings: Sequence[Finding]) -> Literal["verified", "blocked", "unverified"] | None:
        if any(finding.level == "error" for finding in findings):
            return "unverified"
        return "blocked" if self._answer.gives_up or self._waits else "verified" if self._checked else None

    def _check_task(self) -> Iterator[Finding]:
        stance = self._answer.stance
        succeeded = any(call.state == "ok" for call in self._evidence.current)
        if stance.bare and not (succeeded or self._checked):
            message = "The answer says that it is done, but it names no artifact and no call succeeded."
            yield error("no_evidence", message, f"Do the work with a tool, {OR_SAY_SO}")
        self._checked |= succeeded
        yield from check_open_blockers(self._evidence, admits_failures=stance.admits_failures)

    def _adopt_pointers(self, claims: Claims) -> None:
        """Turn each "the report is at ..." into a claim, if some work was done."""
        stance = self._answer.stance
        if not (
            claims.specific or stance.done or stance.hands_over or any(call.wrote for call in self._evidence.current)
        ):
            return
        for pointer in claims.pointers:
            # A tool may have shown where an existing thing is, perhaps on another machine.
            shown = any(
                each.state == "ok"
                and pointer.text in each.result
                and (each.reads or pointer.text not in "".join(each.values))
                for each in self._evidence.calls
            )
            if pointer.is_url:
                claims.urls.append(pointer.text)
            elif not shown:
                claims.files.append(FileClaim(pointer.text, made_now=False))

    def _check_claims(self, claims: Claims) -> Iterator[Finding]:
        evidence, stance = self._evidence, self._answer.stance
        for file in list({claim.path: claim for claim in reversed(claims.files)}.values())[-_MAX_CLAIMS:][::-1]:
            self._checked = True
            yield from check_file(replace(file, restated=file.restated or stance.restates), evidence)
        for url in list(dict.fromkeys(claims.urls))[:_MAX_CLAIMS]:
            yield from self._check_url(url)
        if not evidence.in_task:
            return
        self._checked |= claims.specific
        for action in claims.actions[:_MAX_CLAIMS]:
            if evidence.calls or not action.doubtful:
                self._checked = True
                yield from check_action(action, evidence, restated=stance.restates)
        if claims.used_a_tool and not (evidence.calls or claims.files):
            yield error("action_unverified", f'No call backs "{claims.used_a_tool}"', f"Use a tool, {OR_SAY_SO}")
        for command in claims.commands[:_MAX_CLAIMS]:
            yield from check_command(command, evidence)
        yield from check_outputs(claims.outputs[:_MAX_CLAIMS], evidence)
        # "Ten tests pass and two fail" is a report, not a claim that all pass.
        if claims.tests_pass and not (stance.admits_failures and not re.search(r"(?i)\ball\b|全部", self._answer.text)):
            yield from check_tests(evidence)

    def _check_url(self, url: str) -> Iterator[Finding]:
        if url_was_seen(url, self._evidence):
            self._checked = True
        elif self._fetches:
            self._fetches -= 1
            self._checked = True
            if not _url_answers(url):
                yield error("url_unverified", f"{url} does not answer.", "Give the address that the tool returned.")
        elif self._evidence.in_task:
            yield error("url_unverified", f"No successful call shows {url}.", "Give the address that a tool returned.")

    def _check_checklist(self) -> Iterator[Finding]:
        answer, checklist = self._answer, self._answer.checklist
        fill_in = "End the answer with a DONE_CHECKLIST block, with all four fields filled in."
        if answer.flaw:
            yield error("checklist_invalid", f"The checklist's JSON is wrong: {answer.flaw}.", fill_in)
        elif checklist is None:
            if self._contract.require_checklist and not answer.gives_up:
                yield error("checklist_missing", "The answer has no DONE_CHECKLIST block.", fill_in)
        elif checklist.objective_met is not False:
            lacking = [name for name in LABELS if name in checklist.unfilled]
            lacking += [
                name for name in ("artifact", "validation") if not getattr(checklist, name) and name not in lacking
            ]
            if lacking:
                yield error(
                    "checklist_incomplete",
                    f"The checklist lacks: {', '.join(map(LABELS.__getitem__, lacking))}.",
                    fill_in,
                )
            if checklist.blocker and checklist.objective_met:
                message = f"The checklist says that the objective is met, yet names a blocker: {checklist.blocker}"
                yield error("checklist_blocker", message, "Clear the blocker, or write `Objective met: no`.")
            if checklist.remark:
                yield warning("checklist_remark", f"The checklist adds: {checklist.remark}", "See whether it matters.")
        if checklist and checklist.artifact:
            yield from self._check_artifact(checklist.artifact, made_now=checklist.objective_met is not False)

    def _check_artifact(self, artifact: str, *, made_now: bool) -> Iterator[Finding]:
        evidence = self._evidence
        # Remarks in brackets name sources as often as products.
        found = list(references(re.sub(r"(?<!\])\([^()]*\)", "", artifact))) or list(references(artifact))
        is_one_path = (
            not re.search(r"\s", artifact) and re.search(r"[/\\]", artifact) and not found and artifact.strip("./~")
        )
        if _exists(artifact, evidence) or is_one_path:
            self._checked = True
            yield from check_file(FileClaim(artifact, made_now), evidence)
            return
        for each in found[:_MAX_CLAIMS]:
            self._checked |= not each.is_url
            yield from (
                self._check_url(each.text) if each.is_url else check_file(FileClaim(each.text, made_now), evidence)
            )
        if found or not made_now:
            return
        if evidence.in_task and artifact_was_seen(artifact, evidence):
            self._checked = True
            return
        message = f"The artifact is no file or URL, and no successful call shows it: {artifact}"
        yield error("artifact_unverified", message, "Name a path, a URL, or an id or output that a tool returned.")


def _exists(name: str, evidence: Evidence) -> bool:
    if evidence.workspace is None:
        return False
    try:
        return bool(name.strip("./~")) and (evidence.workspace / name).exists()
    except (OSError, ValueError):
        return False


def _url_answers(url: str) -> bool:
    """Return whether a claimed URL answers. The user must have turned this on, because a model chose the address."""
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=_FETCH_SECONDS) as response:
            return bool(response.status < 400)
    except (OSError, ValueError, http.client.HTTPException):
        return False
