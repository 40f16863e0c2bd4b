"""Changing a host's settings: merged, backed up, shown first and undone."""
