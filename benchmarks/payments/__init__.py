"""What the benchmarks `duplicates` and `jobs` share: a bank on loopback, the contenders, and an agent that pays."""
