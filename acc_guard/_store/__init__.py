"""Stores and indexes records.

Three modules build on each other. ``database`` opens one SQLite file, and is all that most hook events load. ``file``
shares that file between threads and processes. ``disk`` keeps records in it, and ``writes`` the ledger.
"""
