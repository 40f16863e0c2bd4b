"""Shares a store between many machines, through a Redis or Valkey server.

The server is the truth. Each machine has a copy, which is a cache with an outbox, so that no tool call waits for the
server. ``outbox`` notes what changes there, ``exchange`` sends that and fetches the others' changes, ``remote`` talks
to the server that ``clients`` finds, and ``replica`` keeps all that going in a thread. A repository reads and writes
the copy through ``stores``. The ledger, in ``writes``, has no copy.
"""
