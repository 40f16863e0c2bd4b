"""A host's annotations of a tool, under MCP's names."""

from collections.abc import Mapping

# MCP's wire format, its Python SDK and pydantic-ai each spell them in their own way.
_SPELLINGS = {
    "readOnlyHint": ("readOnlyHint", "read_only_hint", "read_only"),
    "idempotentHint": ("idempotentHint", "idempotent_hint", "idempotent"),
    "destructiveHint": ("destructiveHint", "destructive_hint", "destructive"),
}


def stated_hints(*annotations: object) -> dict[str, bool] | None:
    """The hints that are stated in some mappings or objects, of which the later ones win."""
    stated = {
        hint: value
        for source in annotations
        if source is not None
        for hint, spellings in _SPELLINGS.items()
        for name in spellings
        if isinstance(value := _fields_of(source).get(name), bool)
    }
    return stated or None


def _fields_of(source: object) -> Mapping[str, object]:
    return source if isinstance(source, Mapping) else getattr(source, "__dict__", {})
