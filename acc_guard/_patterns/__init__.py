"""Patterns, fixes and episodes: what is remembered, and how each record changes."""
