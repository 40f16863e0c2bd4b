"""Checks an answer that says "done" against what really happened. Start at ``contract.py``."""
