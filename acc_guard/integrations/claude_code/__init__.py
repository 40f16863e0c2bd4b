"""Connects the guard to Claude Code.

Its interface is `acc-guard install claude-code` and `acc-guard hook claude-code`.
"""

__all__: list[str] = []
