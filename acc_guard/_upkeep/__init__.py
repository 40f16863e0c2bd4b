"""The one scheduled job, and scheduling it."""
