"""The kinds of mistake. Stored patterns are keyed by these names, so one may be added but none changed."""

from collections.abc import Mapping
from types import MappingProxyType

# Of two names with equal evidence the earlier is chosen, so the more specific come first.
NAMES: Mapping[str, str] = MappingProxyType(
    {
        "missed_context": "It ignored or forgot something that it had been told or could have seen.",
        "tone_mismatch": "Its tone, length or wording did not suit the user.",
        "misunderstood_intent": "It did or answered something other than what the user meant.",
        "unwanted_action": "It did something that the user did not ask for or want.",
        "incomplete_work": "It left out part of the work.",
        "broken_result": "What it made or fixed does not work.",
        "factual_error": "It stated or used something that is wrong.",
        "wrong_approach": "It chose a method, tool or design that the user rejects.",
        "unclear_answer": "Its answer confused the user.",
        "user_frustration": "The user is annoyed with it and does not say why.",
    }
)
