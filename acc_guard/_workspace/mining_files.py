"""Imports what acc-error-memory knows of transcripts: how far it has read, and the phrases that it has learned."""

import re
from dataclasses import replace

from acc_guard._dates import time_in
from acc_guard._failures import escape
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import tables
from acc_guard._memory.imports import ImportBatch, Receipt, Skip
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import to_json
from acc_guard._records.errors import InputError
from acc_guard._records.turn import REFUSED
from acc_guard._transcripts import mining
from acc_guard._workspace import values

WATERMARK = "acc-watcher-watermark.json"
LEARNED = "learned-patterns.json"
MAX_PATTERNS = 500

_SOURCE = "learned-patterns"
_EXAMPLE = 80
_EDGES = re.compile(r"^(?:\(\?i\))?(?:\\b)?(.*?)(?:\\b)?$", re.DOTALL)
_LITERAL = re.compile(r"(?:\\[^A-Za-z0-9]|[^\\.^$*+?{}\[\]|()])*+")


def is_watermark(text: str) -> bool:
    signs = r'"session"\s*:[^{}]{0,200}"line"\s*:'
    return values.is_object(text, lambda fields: fields.keys() == {"session", "line", "timestamp"}, signs)


def is_learned(text: str) -> bool:
    has_sign = bool(re.search(r'"(?:source_text|maxPatterns)"\s*:', text))
    return has_sign and values.is_object(text, lambda fields: isinstance(fields.get("patterns"), list), '"patterns"')


def read_watermark(text: str, name: str, batch: ImportBatch) -> None:
    document = values.parse_file(text, name)
    if not isinstance(document, dict) or "timestamp" not in document:
        raise InputError(f'{name}: not a watermark, which is an object with a "timestamp"')
    if document["timestamp"] in (None, ""):
        batch.skipped.append(Skip("timestamp", "it is empty, so mining starts at the beginning"))
    elif (at := time_in(document["timestamp"])) is None:
        raise InputError(f"{name}: timestamp: must be a time such as 2026-01-31T09:00:00Z")
    elif at > batch.now:
        batch.skipped.append(Skip("timestamp", "it lies in the future, and would hide what has yet to be said"))
    else:
        batch.mined_until = at


def read_learned(text: str, name: str, batch: ImportBatch) -> None:
    # Late, since no other import needs the detector.
    from acc_guard._transcripts import cue_choice

    document = values.parse_file(text, name)
    if not isinstance(document, dict) or not isinstance(entries := document.get("patterns"), list):
        raise InputError(f'{name}: not a file of learned patterns, which is an object with a list of "patterns"')
    if len(entries) > MAX_PATTERNS:
        raise InputError(f"{name}: patterns: there are {len(entries):,}, and the limit is {MAX_PATTERNS}")
    for number, entry in enumerate(entries, 1):
        fields, place = entry if isinstance(entry, dict) else {"pattern": entry}, f"pattern {number}"
        try:
            phrase = cue_choice.normalized(_literal(fields.get("pattern"), cue_choice.MAX_LENGTH))
        except ValueError as error:
            batch.skipped.append(Skip(place, str(error)))
            continue
        cue = replace(
            cue_choice.new_cue(phrase, batch.now), source=_SOURCE, example=_example(fields.get("source_text"))
        )
        if fault := cue_choice.fault_of(phrase):
            batch.skipped.append(Skip(place, f"{escape.quoted(phrase)} is refused: {fault}"))
            cue = replace(cue, status=REFUSED, reason=fault)
        else:
            cue = replace(cue, reason="it was imported, and `acc-guard mine calibrate` has yet to try it")
        if all(cue.id != other.id for other in batch.cues):
            batch.cues.append(cue)


def take_in(batch: ImportBatch, repository: Repository, *, dry_run: bool) -> Receipt:
    from acc_guard._transcripts import cue_choice

    receipt = Receipt(skipped=list(batch.skipped))
    for cue in batch.cues:
        receipt.outcomes["added" if cue_choice.add(repository, cue, dry_run=dry_run) else "unchanged", "cue"] += 1
    if batch.mined_until:
        # Only forward: what lies before either watermark has been counted.
        known = mining.imported_until(repository.records)
        receipt.mined_until = latest = max(batch.mined_until, known or batch.mined_until)
        if latest != known and not dry_run:
            repository.records.update(tables.MINED_UNTIL, lambda _: {"at": to_json(latest)})
    return receipt


def _literal(pattern: object, limit: int) -> str:
    """Return the text that ``re.escape`` was given, without compiling it. Raises ValueError with the reason."""
    if not isinstance(pattern, str):
        raise ValueError('it has no text under "pattern"')  # The file is at fault, not the caller.
    escaped = _EDGES.sub(r"\1", pattern.strip(), count=1)
    if not _LITERAL.fullmatch(escaped):
        raise ValueError("it is a regular expression, and a cue is literal text")
    text = printable(re.sub(r"\\(.)", r"\1", escaped, flags=re.DOTALL))
    if not text or len(text) > limit:
        raise ValueError(f"a cue has 1 to {limit} characters")
    # Before it is put in lower case, in which a key is no longer known.
    if redact(text) != text:
        raise ValueError("it holds a secret")
    return text


def _example(text: object) -> str:
    return printable(redact(text))[:_EXAMPLE] if isinstance(text, str) else ""
