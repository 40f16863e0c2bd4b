"""Running a check for a guard: with its workspace and settings, failing closed, and recording a failure."""
