"""Works out what a failure is: its class, its signature, how far its request got, and its text without secrets.

Start at ``classify.py``, which calls the rest. ``rules.py`` says how to add a rule or a class. Nothing here does I/O or
imports a dependency.
"""
