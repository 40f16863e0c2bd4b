"""Finds what is wrong with a store, and repairs it."""
