"""Model replies that were stopped before their end, and what the model is told of the call that was cut."""

from collections.abc import Set

from acc_guard._healing import advice
from acc_guard._healing.outcome import Trouble

OUT_OF_TOKENS = frozenset({"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})
STOPPED_EARLY = OUT_OF_TOKENS | {"content_filter", "content_filtered", "guardrail_intervened", "refusal", "safety"}


def cut_call(tool: str, finish_reasons: Set[str]) -> Trouble:
    if finish_reasons & OUT_OF_TOKENS:
        return Trouble(None, failure=advice.cut_off(tool))
    message = "The reply broke off inside this call, so its arguments may be cut off. It did not run."
    return Trouble(None, failure=advice.mistake(tool, "cut_off_call", message, "Send the whole call again."))
