"""Runs the command line for ``python -m acc_guard``."""

from acc_guard._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
