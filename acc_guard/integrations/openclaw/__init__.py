"""Connects the guard to OpenClaw.

Its interface is `acc-guard install openclaw`, whose plugin runs `acc-guard hook openclaw`.
"""

__all__: list[str] = []
