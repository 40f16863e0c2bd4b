"""Recovery: what to do about a failed tool call, and the drivers that do it."""
