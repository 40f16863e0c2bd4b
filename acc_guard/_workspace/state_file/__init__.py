"""``memory/acc-state.json``, which the scripts of acc-error-memory read and update."""

from acc_guard._workspace.state_file.layout import PATH
from acc_guard._workspace.state_file.reader import read, recognises
from acc_guard._workspace.state_file.rendering import totals
from acc_guard._workspace.state_file.writer import write

__all__ = ["PATH", "read", "recognises", "totals", "write"]
