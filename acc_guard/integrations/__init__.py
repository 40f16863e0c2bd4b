"""The guard in other frameworks. Each integration is imported by its own name."""
