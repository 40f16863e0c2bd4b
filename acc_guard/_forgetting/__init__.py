"""Forgetting records or a whole scope, from the store and from all that was made of it."""

from acc_guard._forgetting.choice import Choice, Record, all_records
from acc_guard._forgetting.job import Job

__all__ = ["Choice", "Job", "Record", "all_records"]
