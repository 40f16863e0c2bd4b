"""Telling, with no model, whether a user's message corrects the assistant."""

from acc_guard._transcripts.corrections.judging import Judgement, detect_correction, holds_cue, judge
from acc_guard._transcripts.corrections.names import NAMES

__all__ = ["NAMES", "Judgement", "detect_correction", "holds_cue", "judge"]
