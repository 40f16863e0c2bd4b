"""Keeps what is learned: patterns with their fixes and rules, and each agent's episodes, facts, search and growth.

Start with ``repository``, through which every failure is stored, and ``agent_records``, through which one agent's
memory is read.
"""
