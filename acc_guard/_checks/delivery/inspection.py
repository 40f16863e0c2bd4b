"""Applies every check of a policy to one artifact, and turns the answer of an author's own audit into findings."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from acc_guard import _clock
from acc_guard._checks.delivery import formats
from acc_guard._checks.delivery.artifact import Artifact, Document, Unfit, find_file, name_of, opened
from acc_guard._checks.delivery.content import check_placeholders, check_secrets, check_sections
from acc_guard._checks.delivery.freshness import check_age, check_dates
from acc_guard._checks.delivery.policy import Policy
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._records.verdict import Finding, Text, Verdict, error, warning
from acc_guard._schemas import violations

_MAX_LINKS = 200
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
    name: str, source: Path | bytes | Text, policy: Policy, workspace: Path, *, with_fingerprint: bool
) -> Inspection:
    findings, fingerprint, is_picture = list[Finding](), None, False
    try:
        with opened(source) as artifact:
            # Findings are added one by one, so that those before an Unfit are kept.
            for finding in _findings(name, artifact, policy, workspace):
                findings.append(finding)
            is_picture = formats.is_picture(artifact)
            if with_fingerprint and all(finding.level != "error" for finding in findings):
                fingerprint = artifact.fingerprint()
    except Unfit as unfit:
        findings.append(unfit.finding(name))
    return Inspection(findings, fingerprint, is_picture)


def _findings(name: str, artifact: Artifact, policy: Policy, workspace: Path) -> Iterator[Finding]:
    now = _clock.current.now()
    if policy.fresh and artifact.modified is not None:
        yield from check_age(name, artifact.modified, policy, now)
    if formats.is_blank(artifact):
        yield error("empty", f"{name}: it is empty.", "Write the content, and close the file before it is sent.")
        return
    if artifact.size > policy.max_bytes:
        raise Unfit("too_large", f"it has {artifact.size:,} bytes, and max_bytes is {policy.max_bytes:,}")
    if artifact.size < policy.min_bytes:
        message = f"{name}: it has {artifact.size:,} bytes, and needs {policy.min_bytes:,}."
        yield error("too_small", message, "Check that the step that makes it ran to its end.")
    wants_sections = bool(policy.sections or policy.min_sections)
    ignores_text = policy.allow_placeholders and policy.allow_secrets and not (policy.fresh or policy.min_width)
    document = formats.read_document(artifact, needs_text=wants_sections or not ignores_text)
    if policy.fresh:
        yield from check_dates(name, document, policy, now, in_memory=artifact.path is None)
    if wants_sections:
        yield from _check_sections(name, document, policy)
    yield from _check_schema(name, document, policy)
    if not policy.allow_placeholders:
        yield from check_placeholders(name, document)
    if not policy.allow_secrets:
        yield from check_secrets(name, document.source)
    if policy.min_width:
        yield from _check_width(name, document, policy)
        yield from _check_linked_images(name, document, policy, artifact.path, workspace)


def _check_sections(name: str, document: Document, policy: Policy) -> Iterator[Finding]:
    if document.format in formats.OUTLINED:
        yield from check_sections(name, document.blocks, policy)
    elif document.format in formats.DATA:
        message = f"{name}: it is not a document, so no sections were looked for."
        yield warning("not_a_document", message, "Make sure that the report itself is sent too.")
    elif document.format not in formats.PICTURES:
        message = f"{name}: the policy asks for sections, which cannot be read from this format ({document.format})."
        remedy = "Send it as Markdown, HTML, docx or JSON; or check its source, and send this under another policy."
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
                yield from _check_width(shown, formats.read_document(image, needs_text=False), policy)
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
