"""The DONE_CHECKLIST block."""

from dataclasses import dataclass

MARKER = "DONE_CHECKLIST"
LABELS = {
    "objective_met": "Objective met",
    "artifact": "Artifact",
    "validation": "Validation",
    "blocker": "Remaining blocker",
}


@dataclass(frozen=True, kw_only=True, slots=True)
class Checklist:
    """``str()`` renders the block."""

    objective_met: bool | None = None
    artifact: str | None = None
    validation: str | None = None
    blocker: str | None = None
    unfilled: tuple[str, ...] = ()
    """The fields that are absent, or still hold the template's placeholder."""
    remark: str | None = None
    """What was added after saying that no blocker remains."""

    def __str__(self) -> str:
        met = {True: "yes", False: "no", None: None}[self.objective_met]
        values = {
            "objective_met": met,
            "artifact": self.artifact,
            "validation": self.validation,
            "blocker": self.blocker,
        }
        lines = (
            f"- {label}: {_PLACEHOLDERS[name] if name in self.unfilled else values[name] or 'none'}"
            for name, label in LABELS.items()
        )
        return "\n".join([MARKER, *lines])


_PLACEHOLDERS = {
    "objective_met": "<yes or no>",
    "artifact": "<path, URL or command output>",
    "validation": "<how you checked it>",
    "blocker": "<none, or what you need>",
}
TEMPLATE = str(Checklist(unfilled=tuple(LABELS)))
