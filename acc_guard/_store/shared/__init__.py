"""A store that many machines share through a Redis or Valkey server.

The server is the truth. Each machine has a copy, which is a cache with an outbox, so that no tool call waits for the
server. ``outbox`` notes what changes there, ``exchange`` sends that and fetches the others' changes, ``merging`` joins
the two where they meet in one record, and ``replica`` keeps all that going in a thread.
"""
