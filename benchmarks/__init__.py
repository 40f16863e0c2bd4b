"""acc-guard beside its peers. Run ``python -m benchmarks``; docs/benchmarks.md gives the method."""
