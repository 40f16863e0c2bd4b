"""The notebook as Markdown: reading anybody's, and keeping ours in step with the store."""

from acc_guard._workspace.notebook_file.intake import take_in
from acc_guard._workspace.notebook_file.reading import read, recognises
from acc_guard._workspace.notebook_file.rendering import render
from acc_guard._workspace.notebook_file.syncing import PATH, write

__all__ = ["PATH", "read", "recognises", "render", "take_in", "write"]
