"""How much a pattern or a problem matters."""

from enum import StrEnum


class Severity(StrEnum):
    NORMAL = "normal"
    WARNING = "warning"
    CRITICAL = "critical"


def level(severity: Severity) -> int:
    """0 for normal, and higher for worse."""
    return _LEVELS[severity]


_LEVELS = {severity: number for number, severity in enumerate(Severity)}
