"""Defines the errors that acc-guard raises."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acc_guard._records.verdict import Verdict


class GuardError(Exception):
    """Defines the base of every error that acc-guard raises."""


class Blocked(GuardError):
    """A call was refused without running. ``Escalation.of(error)`` says why and what to do."""


class CheckFailed(GuardError):
    """A check failed. ``verdict`` holds every finding."""

    def __init__(self, verdict: "Verdict") -> None:
        super().__init__(verdict)
        self.verdict = verdict


class ConfigError(GuardError, ValueError):
    """An option, a setting or a configuration file is wrong."""


class StoreError(GuardError):
    """The store cannot be read or written."""


class RecordError(StoreError):
    """One record is damaged or too new to rewrite. The rest of the store is fine."""


class AccessError(StoreError):
    """A shared store's server refuses access, and waiting will not help."""


class InputError(GuardError):
    """A file or an argument given to a command cannot be used."""
