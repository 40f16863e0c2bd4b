"""Reading an agent's folder as Anima left it."""

from acc_guard._workspace.anima.folders import folders_in_base, is_anima
from acc_guard._workspace.anima.reader import read

__all__ = ["folders_in_base", "is_anima", "read"]
