"""The built-in classification rules, by subject. ``order`` says which is tried first."""
