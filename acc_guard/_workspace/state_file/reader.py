"""Reading the file, in each of its spellings."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from acc_guard._errors import InputError
from acc_guard._patterns.authorship import Stamp
from acc_guard._patterns.haul import Copy, Haul, Skip
from acc_guard._records.codec import Json, digest
from acc_guard._records.pattern import Pattern
from acc_guard._records.totals import Totals
from acc_guard._workspace import json_text
from acc_guard._workspace.state_file import layout, values
from acc_guard._workspace.state_file.entries import Entry, joined, pattern_of
from acc_guard._workspace.state_file.layout import ACTIVE, OURS, RESOLVED, STATS, object_in

_SIGNS = re.compile(
    r'"(?:activePatterns|totalErrorsLogged|warningThreshold)"\s*:|"resolved"\s*:\s*\{|"version": ?"2\.0"'
)
_KNOWN = ("version", "lastUpdated", ACTIVE, RESOLVED, "stats", "config", OURS)
_NEWER = re.compile(r"[3-9](?:\.\d+)*")


def recognises(text: str) -> bool:
    text = text.lstrip()
    if not text.startswith("{"):
        return False
    try:
        return _is_state(json.JSONDecoder(strict=False).raw_decode(text)[0])
    except (ValueError, RecursionError):
        return bool(_SIGNS.search(text))


def read(text: str, name: str, haul: Haul) -> None:
    fill(parse(text, name), haul)


def parse(text: str, name: str) -> Json:
    try:
        document = json_text.parse(text)
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or "}" not in text[error.pos :]
        cause = "the file is cut off" if is_cut and error.msg != "Extra data" else json_text.cause_of(error)
        raise InputError(f"{name}: line {error.lineno}: {cause}") from None
    except ValueError as error:
        raise InputError(f"{name}: {json_text.cause_of(error)}") from None
    if not isinstance(document, dict) or not (_is_state(document) or document.keys() <= set(_KNOWN)):
        raise InputError(f'{name}: not a state file, which is an object with "{ACTIVE}" and "{RESOLVED}"')
    if _NEWER.fullmatch(str(document.get("version"))):
        raise InputError(f"{name}: version {document['version']} is newer than {layout.VERSION}, which acc-guard reads")
    for section in (ACTIVE, RESOLVED):
        if not isinstance(document.get(section), dict | list | None):
            raise InputError(f"{name}: {section}: must be an object with an entry for each pattern")
    return document


def fill(document: Json, haul: Haul) -> None:
    stamp, ours = layout.stamp_of(document), object_in(document, OURS)
    # Thresholds that acc-guard wrote from its settings stay settings.
    config = document.get("config") if document.get("config") != ours.get("config") else None
    if config is not None and not isinstance(config, dict):
        haul.skipped.append(Skip("config", "not an object; the value is passed over"))
    limits, index = values.thresholds(config, haul.skipped), object_in(ours, "entries")
    patterns: dict[str, Pattern] = {}
    groups = defaultdict[str, list[Entry]](list)
    for entry in _entries(document, index, haul):
        if pattern := pattern_of(entry, limits, haul):
            if other := patterns.get(pattern.id):
                is_same_name = any(seen.name == entry.name for seen in groups[pattern.id])
                pattern = joined(other, pattern, is_same_name=is_same_name, now=haul.now)
            patterns[pattern.id] = pattern
            groups[pattern.id].append(entry)
    haul.patterns.extend(patterns.values())
    totals = _totals(document, config, layout.sums(patterns.values()), haul)
    if totals != Totals():
        haul.totals = totals
    if stamp:
        # By id, since a person may have renamed an entry.
        notes = {str(note["id"]): note for note in index.values() if isinstance(note, dict) and "id" in note}
        for id_, pattern in patterns.items():
            haul.copies[id_] = _copy(stamp, pattern, groups[id_], notes.pop(id_, {}))
        # An entry that was deleted by hand is still in the store, and its count must not be carried as well.
        counted = replace(totals, errors=0, resolved=0, regressions=0) if notes else totals
        haul.copies[totals.id] = Copy(stamp, None if layout.is_sealed(document) else counted)


def _is_state(document: Json) -> bool:
    if document.keys() & {"record", "event"}:
        return False
    has_stats = STATS["errors"] in object_in(document, "stats")
    return ACTIVE in document or isinstance(document.get(RESOLVED), dict) or has_stats


def _entries(document: Json, index: Json, haul: Haul) -> Iterator[Entry]:
    for section in (ACTIVE, RESOLVED):
        given = document.get(section) or {}
        for name, fields in given.items() if isinstance(given, dict) else _listed(section, given, haul):
            yield Entry(section, name, fields, object_in(index, name))


def _listed(section: str, items: list[object], haul: Haul) -> Iterator[tuple[str, Json]]:
    for place, item in enumerate(items):
        fields = dict(item) if isinstance(item, dict) else {"name": item}
        name = fields.pop("name", None) or fields.pop("pattern", None)
        if isinstance(name, str):
            yield name, fields
        else:
            haul.skipped.append(Skip(f"{section}[{place}]", "it has no name"))


def _totals(document: Json, config: object, listed: dict[str, int], haul: Haul) -> Totals:
    if not isinstance(document.get("stats"), dict | None):
        haul.skipped.append(Skip("stats", "not an object; the value is passed over"))
    stats = values.Fields(object_in(document, "stats"), "stats", haul.skipped)
    beyond = {ours: max((stats.take(values.whole, theirs) or 0) - listed[ours], 0) for ours, theirs in STATS.items()}
    carried = {key: value for key, value in document.items() if key not in _KNOWN}
    if others := {key: value for key, value in stats.rest.items() if value not in (0, "0", None)}:
        carried["stats"] = others
    if config and isinstance(config, dict):
        carried["config"] = config
    return Totals(
        errors=beyond["errors"], resolved=beyond["resolved"], regressions=beyond["regressions"], carried=carried
    )


def _copy(stamp: Stamp, pattern: Pattern, entries: list[Entry], note: Json) -> Copy:
    if len(entries) == 1 and note.get("seal") == digest(entries[0].section, entries[0].given):
        return Copy(stamp)
    # The lesson that was written may be stale by now, or have come from a rule or a fix.
    changed = replace(
        pattern,
        mitigation=None if layout.text_seal(pattern.mitigation) == note.get("lesson") else pattern.mitigation,
        contexts=tuple(text for text in pattern.contexts[-1:] if layout.text_seal(text) != note.get("context")),
    )
    count = note.get("count")
    return Copy(stamp, changed, count if isinstance(count, int) else 0)
