"""Holds the three checks: of an answer, of a delivery and of a cron job.

Each reads what it is given and returns findings. None touches the store.
"""
