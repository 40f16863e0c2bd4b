"""Importing other systems' files: finding them, telling their kind, and storing what they hold."""

from acc_guard._workspace.importing.routine import Learnings, take_learnings

__all__ = ["Learnings", "take_learnings"]
