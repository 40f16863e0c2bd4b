"""What reading and writing the file must agree on."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from acc_guard._failures import inert
from acc_guard._failures.text import clean
from acc_guard._patterns.authorship import Stamp
from acc_guard._records.codec import Json, digest
from acc_guard._records.pattern import Pattern
from acc_guard._workspace.json_text import MARKER

PATH = Path("memory", "acc-state.json")
SOURCE = "acc-state"
VERSION = "2.0"
ACTIVE = "activePatterns"
RESOLVED = "resolved"
OURS = "accGuard"
"""Says what was written. The scripts keep a top-level field, but rebuild an entry when they move it."""
IDENTITY = ("tool", "signature", "signatureVersion")
STATS = {"errors": "totalErrorsLogged", "resolved": "totalResolved", "regressions": "totalRegressions"}
THRESHOLDS = {
    "warning_at": "warningThreshold",
    "critical_at": "criticalThreshold",
    "resolve_days": "resolutionThresholdDays",
}
RESOLUTION_TYPES = ("one-off", "regression-fixed", "critical-resolved", "pattern-broken", "natural")


def object_in(fields: Mapping[str, Any], key: str) -> Json:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def stamp_of(document: Json) -> Stamp | None:
    return Stamp.parse(object_in(document, OURS).get("stamp"))


def seal_of(document: Json) -> str:
    """The same however the file is indented, and whenever it was written."""
    said = {key: value for key, value in document.items() if key not in (OURS, "lastUpdated")}
    return digest(
        said, {key: value for key, value in object_in(document, OURS).items() if key not in ("seal", "stamp")}
    )


def is_sealed(document: Json) -> bool:
    return object_in(document, OURS).get("seal") == seal_of(document)


def text_seal(text: str | None) -> str:
    return digest((text or "").strip(), length=8)


def sums(patterns: Iterable[Pattern]) -> dict[str, int]:
    """By the names of ``STATS``. Each regression undid a resolution."""
    errors = resolved = regressions = 0
    for pattern in patterns:
        errors += pattern.count
        resolved += bool(pattern.resolved_at or pattern.closed_at)
        regressions += pattern.regressions
    return {"errors": errors, "resolved": resolved + regressions, "regressions": regressions}


def harmless(value: Any) -> Any:
    """The scripts print each text as it is, to a terminal and into Markdown."""
    if isinstance(value, str):
        return MARKER.sub(lambda match: inert.line(match[0]), clean(value))
    if isinstance(value, Mapping):
        return {harmless(key): harmless(item) for key, item in value.items()}
    return [harmless(item) for item in value] if isinstance(value, list | tuple) else value
