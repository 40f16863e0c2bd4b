"""Whether an artifact is fit to send."""

from acc_guard._checks.delivery.inspection import inspect_file
from acc_guard._checks.delivery.policy import Policy, load_policy

__all__ = ["Policy", "inspect_file", "load_policy"]
