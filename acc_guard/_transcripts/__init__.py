"""Reads conversations from transcripts, and learns from the corrections that users make in them."""
