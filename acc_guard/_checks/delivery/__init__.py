"""Checks whether an artifact is fit to send. Start at ``inspection.py``, which applies a policy to one artifact."""
