"""Fault injection: the same agent and faults for every contender, twice."""

from benchmarks.faults.report import run

__all__ = ["run"]
