"""Hosts that run the tools themselves, and start a process of ours for each event."""
