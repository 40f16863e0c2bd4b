"""Reads a failure: its class, its signature, and its text without secrets. Pure, and standard library only."""
