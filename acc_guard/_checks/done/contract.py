"""Judges an answer against the evidence of its task.

``Answer`` reads the claims, the checklist and the stance of a text. ``Judgement`` compares them, and the author's
``Contract``, with the recorded calls and the files on disk. An honest stop waives blockers and expectations, but its
other claims are still checked, and a "done" beside it keeps the expectations.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from acc_guard._checks.done.actions import check_action, check_detail, check_promise, check_url
from acc_guard._checks.done.checklist import checklist_from_mapping, find_checklist
from acc_guard._checks.done.claims import claims_in
from acc_guard._checks.done.evidence import (
    Claim,
    Evidence,
    artifact_was_seen,
    check_checker,
    check_command,
    check_open_blockers,
    check_output,
)
from acc_guard._checks.done.expectations import Expectation, check_file
from acc_guard._checks.done.listing import listed_by
from acc_guard._checks.done.wording import OR_SAY_SO, clauses, references, stance_of
from acc_guard._records.verdict import LABELS, Checklist, Finding, error, warning

if TYPE_CHECKING:
    from acc_guard._llm import Models

READ_AT_EACH_END = 50_000
_MAX_CLAIMS = 100
_MAX_FETCHES = 5
_FETCH_SECONDS = 5
_NO_TASK = "Without a task's record only files and the checklist can be checked, not calls or the age of a file."
_CHECKS = {
    "action": check_action,
    "promise": check_promise,
    "command": check_command,
    "output": check_output,
    "detail": check_detail,
    "check": check_checker,
}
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
        self.opening = parts[0].text if parts else ""

    def add_claims_from(self, models: "Models") -> None:
        """Add the claims that a model lists and the rules have missed."""
        known = [each for each in self.claims if each.is_sure]
        for claim in listed_by(models, self.text):
            if not any(
                (each.kind, each.target) == (claim.kind, claim.target) and claim.quote in each.quote for each in known
            ):
                self.claims.append(claim)

    @property
    def gives_up(self) -> bool:
        """Return whether the answer admits that it stopped. A filled-in checklist outranks the prose around it."""
        met = self.checklist.objective_met if self.checklist else None
        return self.stance.gives_up if met is None else not met

    @property
    def is_plain(self) -> bool:
        """Return whether the answer neither claims nor admits anything, so that there is nothing to judge."""
        has_claims = any(claim.is_sure or claim.needs_tools or claim.needs_proof for claim in self.claims)
        return not (self.checklist or self.flaw or has_claims or self.stance.done or self.gives_up)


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
        answer, evidence = self._answer, self._evidence
        claims = self._claims()
        claims_success = (
            any(claim.is_sure and claim.made_now and claim.kind != "promise" for claim in claims)
            or answer.stance.done
            or bool(answer.checklist and answer.checklist.objective_met)
        )
        yield from self._check_checklist()
        findings = [each for claim in claims if claim.is_sure for each in self._check_claim(claim)]
        yield from findings
        named = {found.claim for found in findings}
        # What may be no claim at all matters only to an answer that could be verified.
        if (self._checked or self._contract.expects) and not answer.checklist:
            for claim in claims:
                if not claim.is_sure and claim.quote not in named and (found := next(self._check_claim(claim), None)):
                    named.add(claim.quote)
                    yield claim.unproven("claim_unproven", f'No call proves "{claim.short}"', found.evidence)
        only_files = all(each.kind == "file" for each in claims)
        if not evidence.in_task and only_files and (claims_success or answer.checklist):
            yield warning("no_task", _NO_TASK, "Run the work and the check inside `guard.task()`.")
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
            done = Claim("done", answer.opening)
            if answer.stance.bare and not (self._checked or any(call.state == "ok" for call in evidence.current)):
                message = "The answer says that it is done, but it names no artifact and no call succeeded."
                yield done.refuted("no_evidence", message, f"Do the work with a tool, {OR_SAY_SO}")
            yield from check_open_blockers(done, evidence, admits_failures=answer.stance.admits_failures)

    def outcome(self, findings: Sequence[Finding]) -> Literal["verified", "blocked", "unverified"] | None:
        if any(finding.level == "error" for finding in findings):
            return "unverified"
        if self._answer.gives_up or self._waits:
            return "blocked"
        # The author who expects a file accepts the word of the tool that wrote it on another machine.
        doubts = [
            each for each in findings if each.claim and not (each.code == "file_elsewhere" and self._contract.expects)
        ]
        return "verified" if self._checked and not doubts else None

    def _claims(self) -> list[Claim]:
        """Return each claim once, and no more of one kind than the limit."""
        kinds: dict[tuple[str, bool], dict[tuple[str, ...], Claim]] = {}
        for claim in self._answer.claims:
            is_sure = claim.is_sure or (claim.needs_tools and bool(self._evidence.calls))
            is_sure = is_sure or (claim.needs_proof and not list(check_action(claim, self._evidence)))
            key = (claim.target,) if claim.kind in ("file", "url") else (claim.target, claim.verb, claim.quote)
            kinds.setdefault((claim.kind, is_sure), {}).setdefault(
                key, replace(claim, is_sure=is_sure, restated=self._answer.stance.restates)
            )
        return [claim for kind in kinds.values() for claim in list(kind.values())[:_MAX_CLAIMS]]

    def _check_claim(self, claim: Claim) -> Iterator[Finding]:
        """Yield nothing if the claim is proven, a warning if the evidence does not decide, and otherwise an error."""
        evidence = self._evidence
        self._checked |= claim.kind != "look-up"
        if claim.kind == "file":
            yield from check_file(claim, evidence)
        elif claim.kind == "url":
            yield from self._check_url(claim)
        elif not evidence.in_task:
            yield claim.unproven("no_task", _NO_TASK, "no record of calls")
        elif claim.kind == "tests":
            # A hook reads every answer, and most claim nothing about tests.
            from acc_guard._checks.done.test_claims import check_tests

            yield from check_tests(claim, evidence, admits_failures=self._answer.stance.admits_failures)
        elif claim.kind != "look-up":
            yield from _CHECKS[claim.kind](claim, evidence)
        elif not (evidence.calls or any(each.kind == "file" for each in self._answer.claims)):
            yield claim.refuted("action_unverified", f'No call backs "{claim.short}"', f"Use a tool, {OR_SAY_SO}")
        elif not any(call.state == "ok" and (call.reads or call.general or call.checks) for call in evidence.calls):
            yield claim.unproven("action_unproven", f'No call proves "{claim.short}"')

    def _check_url(self, claim: Claim) -> Iterator[Finding]:
        found = list(check_url(claim, self._evidence))
        if found and self._fetches:
            self._fetches -= 1
            if not _url_answers(claim.target):
                message, remedy = f"{claim.target} does not answer.", "Give the address that the tool returned."
                yield claim.refuted("url_unverified", message, remedy, "a request to the address")
        elif self._evidence.in_task:
            yield from found
        else:
            yield claim.unproven("no_task", _NO_TASK, "no record of calls")

    def _check_checklist(self) -> Iterator[Finding]:
        answer, checklist = self._answer, self._answer.checklist
        fill_in = "End the answer with a DONE_CHECKLIST block, with all four fields filled in."
        if answer.flaw:
            yield error("checklist_invalid", f"The checklist's JSON is wrong: {answer.flaw}.", fill_in)
        elif checklist is None:
            if self._contract.require_checklist and not answer.gives_up:
                yield error("checklist_missing", "The answer has no DONE_CHECKLIST block.", fill_in)
        elif checklist.objective_met is not False:
            empty = [name for name in ("artifact", "validation") if not getattr(checklist, name)]
            if lacking := [label for name, label in LABELS.items() if name in (*checklist.unfilled, *empty)]:
                yield error("checklist_incomplete", f"The checklist lacks: {', '.join(lacking)}.", fill_in)
            if checklist.blocker and checklist.objective_met:
                message = f"The checklist says that the objective is met, yet names a blocker: {checklist.blocker}"
                yield error("checklist_blocker", message, "Clear the blocker, or write `Objective met: no`.")
            if checklist.remark:
                yield warning("checklist_remark", f"The checklist adds: {checklist.remark}", "See whether it matters.")
        if checklist and checklist.artifact:
            yield from self._check_artifact(checklist.artifact, made_now=checklist.objective_met is not False)

    def _check_artifact(self, artifact: str, *, made_now: bool) -> Iterator[Finding]:
        evidence = self._evidence
        claim = Claim("file", f"Artifact: {artifact}", artifact, made_now=made_now)
        # Remarks in brackets name sources as often as products.
        found = list(references(re.sub(r"(?<!\])\([^()]*\)", "", artifact))) or list(references(artifact))
        is_path = not found and re.fullmatch(r"\S*[/\\]\S*", artifact)
        is_here = evidence.workspace and os.path.lexists(evidence.workspace / artifact)
        if artifact.strip("./~") and (is_path or is_here):
            self._checked = True
            yield from check_file(claim, evidence)
            return
        for each in found[:_MAX_CLAIMS]:
            yield from self._check_claim(replace(claim, kind="url" if each.is_url else "file", target=each.text))
        if found or not made_now:
            return
        if evidence.in_task and artifact_was_seen(artifact, evidence):
            self._checked = True
            return
        message = f"The artifact is no file or URL, and no successful call shows it: {artifact}"
        yield claim.refuted(
            "artifact_unverified", message, "Name a path, a URL, or an id or output that a tool returned."
        )


def _url_answers(url: str) -> bool:
    """Return whether a claimed URL answers. The user must have turned this on, because a model chose the address."""
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=_FETCH_SECONDS) as response:
            return bool(response.status < 400)
    except (OSError, ValueError, http.client.HTTPException):
        return False
