"""Whether an artifact is fit to send."""

__all__ = ["Policy", "inspect_file", "load_policy"]
