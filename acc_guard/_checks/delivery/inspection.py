"""Applies every check of a policy to one artifact, and turns the answer of an author's own audit into findings."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from acc_guard import _clock
from acc_guard._checks.delivery import formats
from acc_guard._checks.delivery.artifact import Artifact, Document, Unfit, find_file, name_of, opened, shown_name
from acc_guard._checks.delivery.content import check_placeholders, check_sections
from acc_guard._checks.delivery.credentials import check_secrets
from acc_guard._checks.delivery.freshness import check_age, check_dates
from acc_guard._checks.delivery.policy import Policy
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._records.verdict import Finding, Text, Verdict, error, warning
from acc_guard._schemas import violations

_MAX_LINKS = 200
_MAX_FINDINGS = 20
_REPORTS = formats.OUTLINED - {"JSON"}
_WORKBOOKS = ("xlsx", "ods")
# One letter before the colon is a drive.
_REMOTE = re.compile(r"(?i)[a-z][a-z\d+.-]+:|[/\\]{2}")


class Inspection(NamedTuple):
    findings: list[Finding]
    fingerprint: str | None
    """This is the digest of what was checked, given only if it was asked for and nothing failed."""
    is_picture: bool


def inspect_file(path: Path, policy: Policy) -> list[Finding]:
    return inspect_artifact(name_of(path), path, policy, path.parent, with_fingerprint=False).findings


def inspect_artifact(
    name: str,
    source: Path | bytes | Text,
    policy: Policy,
    workspace: Path,
    *,
    with_fingerprint: bool,
    is_alone: bool = True,
) -> Inspection:
    """Check one artifact. Unless it ``is_alone`` in its delivery, a workbook or an archive is only an attachment."""
    findings, fingerprint, is_picture = list[Finding](), None, False
    try:
        with opened(source) as artifact:
            # Findings are added one by one, so that those before an Unfit are kept.
            for finding in _findings(name, artifact, policy, workspace, is_alone):
                findings.append(finding)
            is_picture = formats.is_picture(artifact)
            if with_fingerprint and all(finding.level != "error" for finding in findings):
                fingerprint = artifact.fingerprint()
    except Unfit as unfit:
        findings.append(unfit.finding(name))
    return Inspection(findings, fingerprint, is_picture)


def _findings(name: str, artifact: Artifact, policy: Policy, workspace: Path, is_alone: bool) -> Iterator[Finding]:
    now = _clock.current.now()
    if policy.fresh and artifact.modified is not None:
        yield from check_age(name, artifact.modified, policy, now)
    if formats.is_blank(artifact):
        raise Unfit("empty", "it is empty")
    if artifact.size > policy.max_bytes:
        raise Unfit("too_large", f"it has {artifact.size:,} bytes, and max_bytes is {policy.max_bytes:,}")
    if artifact.size < policy.min_bytes:
        message = f"{name}: it has {artifact.size:,} bytes, and needs {policy.min_bytes:,}."
        yield error("too_small", message, "Check that the step that makes it ran to its end.")
    try:
        document = formats.read_document(artifact)
        if policy.fresh:
            yield from check_dates(name, document, policy, now, in_memory=artifact.path is None)
        inside = _Inside(policy)
        yield from inside.findings(name, document)
        if document.format in formats.ARCHIVES:
            yield from inside.archive_findings()
        if policy.wants_sections and is_alone and document.format in formats.ARCHIVES and inside.sections:
            yield from min(inside.sections, key=len)
        elif policy.wants_sections:
            yield from _check_sections(name, document, policy, is_alone)
        yield from _check_schema(name, document, policy)
        yield from _check_text(name, document, policy)
    except Unfit as unfit:
        yield from _unread(name, unfit, policy)
        return
    if document.format == "binary" and policy.needs_text:
        yield warning("not_read", f"{name}: it is not text, and was not searched.", "Make sure that it is fit to send.")
    if policy.min_width:
        yield from _check_width(name, document, policy)
        yield from _check_linked_images(name, document, policy, artifact.path, workspace)


def _unread(name: str, unfit: Unfit, policy: Policy) -> Iterator[Finding]:
    """Yield the finding for a file that was not read. One that may be sound fails only if its text is needed."""
    if policy.needs_text or unfit.code not in ("not_checkable", "too_large"):
        yield unfit.finding(name)
    elif policy.fresh:
        yield warning("not_read", f"{name}: {unfit.problem}.", "Make sure that its content is current.")


def _check_text(name: str, document: Document, policy: Policy) -> Iterator[Finding]:
    if not policy.allow_placeholders:
        yield from check_placeholders(name, document)
    if not policy.allow_secrets:
        yield from check_secrets(name, document)


class _Inside:
    """Checks the files inside an archive or a document, and gathers what they say about the archive as a whole."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._has_content, self._errors = policy, False, 0
        self._dates: list[list[Finding]] = []
        self.sections: list[list[Finding]] = []
        """These are the findings about the sections of each report."""

    def findings(self, name: str, document: Document) -> Iterator[Finding]:
        for member in document.members:
            path = member.path.as_posix() if member.path else ""
            shown = f"{name}, file {shown_name(path)}"
            if not self._policy.allow_secrets:
                (listed := Document("text", source=path)).note("its name", path)
                yield from check_secrets(shown, listed)
            if formats.is_blank(member):
                continue
            try:
                inner = formats.read_document(member)
            except Unfit as unfit:
                # The sheet behind a chart, or an export with no rows, may well be blank.
                if unfit.code == "empty" and (document.format not in formats.ARCHIVES or member.suffix == ".csv"):
                    continue
                found = list(_unread(shown, unfit, self._policy))
            else:
                found = [each for each in _check_text(shown, inner, self._policy) if each.level == "error"]
                self._gather(shown, inner)
                yield from self.findings(shown, inner)
            self._has_content = True
            self._errors += sum(each.level == "error" for each in found)
            yield from found
            if self._errors >= _MAX_FINDINGS:
                return

    def _gather(self, name: str, document: Document) -> None:
        if self._policy.fresh and document.format in (*_REPORTS, *_WORKBOOKS):
            self._dates.append(list(check_dates(name, document, self._policy, _clock.current.now(), in_memory=False)))
        if self._policy.wants_sections and document.format in _REPORTS:
            self.sections.append(list(check_sections(name, document.blocks, self._policy)))

    def archive_findings(self) -> Iterator[Finding]:
        """Yield the findings about dates. Earlier reports may go with one that is not stale, with a warning."""
        if not self._has_content:
            raise Unfit("empty", "all the files in it are empty")
        is_stale = all(any(each.level == "error" for each in found) for found in self._dates)
        for each in [each for found in self._dates for each in found][:_MAX_FINDINGS]:
            yield each if is_stale else warning("old_title", each.message, "Make sure that it belongs in the archive.")


def _check_sections(name: str, document: Document, policy: Policy, is_alone: bool) -> Iterator[Finding]:
    if document.format in formats.OUTLINED:
        yield from check_sections(name, document.blocks, policy)
    elif document.format in _WORKBOOKS and not list(check_sections(name, document.blocks, policy)):
        return
    elif document.format in _WORKBOOKS and is_alone and policy.sections:
        # A sound workbook may have a single sheet, so only the names are required of it.
        yield from check_sections(name, document.blocks, replace(policy, min_sections=0))
    elif document.format in formats.DATA:
        message = f"{name}: it is not a document, so no sections were looked for."
        yield warning("not_a_document", message, "Make sure that the report itself is sent too.")
    elif document.format not in formats.PICTURES:
        message = f"{name}: the policy asks for sections, which cannot be read from this format ({document.format})."
        remedy = "Send it as Markdown, HTML, PDF, docx, pptx or JSON, or send it under another policy."
        yield error("not_checkable", message, remedy)


def _check_schema(name: str, document: Document, policy: Policy) -> Iterator[Finding]:
    if policy.schema is None or document.format in formats.PICTURES:
        return
    if document.format != "JSON":
        yield error("not_checkable", f"{name}: the policy has a schema, and this is not JSON.", "Send it as JSON.")
        return
    try:
        for violation in violations(policy.schema, document.value):
            yield error("schema_mismatch", f"{name}: {violation}.", "Change the JSON there to fit the policy's schema.")
    except RecursionError:
        yield Unfit("too_deep", "it, or its schema, is nested too deeply").finding(name)


def _check_width(name: str, image: Document, policy: Policy) -> Iterator[Finding]:
    if image.width is not None and image.width < policy.min_width:
        yield error(
            "image_too_narrow",
            f"{name}: it is {image.width} px wide, and needs {policy.min_width}.",
            "Render it again at 3x (device_scale_factor=3 in Playwright); enlarging this one leaves it blurry.",
        )
    elif image.format == "image":
        yield error("not_checkable", f"{name}: its width cannot be read.", "Save it as PNG, JPEG, GIF or WebP.")


def _check_linked_images(
    name: str, document: Document, policy: Policy, path: Path | None, workspace: Path
) -> Iterator[Finding]:
    links = dict.fromkeys(re.sub(r"(?i)^file://(?:localhost)?(?=/)", "", link.strip()) for link in document.links)
    local = [link for link in links if not _REMOTE.match(link)]
    if len(local) > _MAX_LINKS:
        raise Unfit("too_large", f"it links more than {_MAX_LINKS} local images")
    for link in local:
        target = unquote(re.split("[?#]", link)[0])
        shown = f"{name}, image {target[:120]}"
        try:
            with opened(path.parent / target if path else find_file(target, workspace)) as image:
                if image.size > policy.max_bytes:
                    raise Unfit("too_large", f"it has {image.size:,} bytes")
                yield from _check_width(shown, formats.read_document(image), policy)
        except Unfit as unfit:
            yield unfit.finding(shown)


# An author's audit may answer with anything, and only a clear yes approves.

_MEND = "Mend what the audit objects to, then send again."


def findings_in_audit_answer(answer: object) -> list[Finding]:
    """Return the findings in whatever an audit has answered."""
    if isinstance(answer, Verdict):
        return list(answer.findings)
    if isinstance(answer, Finding):
        return [answer]
    if inspect.iscoroutine(answer):
        answer.close()
        message = "The audit answered with a coroutine, which was not awaited."
        return [error("audit_error", message, "Make both the audit and the step `async def`.")]
    if isinstance(answer, str) and answer.strip():
        return [error("audit_failed", f"The audit objects: {answer}", _MEND)]
    if isinstance(answer, Iterable) and not isinstance(answer, Mapping | bytes | str):
        return [finding for item in answer for finding in findings_in_audit_answer(item)]
    # By equality, for NumPy's booleans. Anything else, such as "" or {"ok": False}, says neither yes nor no.
    if answer not in (True, False):
        message = f"The audit answered with {type(answer).__name__}, which approves nothing."
        return [error("audit_error", message, "Have it return True, False or a list of findings.")]
    return [] if answer else [error("audit_failed", "The audit did not approve it.", _MEND)]


def findings_for_audit_error(raised: Exception) -> list[Finding]:
    """Return the finding for an audit that raised. An interrupt or a cancellation is raised again."""
    if is_control_flow(raised):
        raise raised
    return [
        error("audit_error", f"The audit raised: {classify_failure(raised).message}", "Mend that, then send again.")
    ]
