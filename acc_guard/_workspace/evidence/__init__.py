"""The evidence scan: finding an earlier fix of an error in the workspace's files."""

from acc_guard._workspace.evidence.lookup import Hit, best_quotation, recall
from acc_guard._workspace.evidence.scan import Refreshed, is_indexed, refresh

__all__ = ["Hit", "Refreshed", "best_quotation", "is_indexed", "recall", "refresh"]
