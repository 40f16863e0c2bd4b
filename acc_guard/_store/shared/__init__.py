"""A store that many machines share through a Redis or Valkey server.

Each machine works on its own full copy, which is an ordinary store on disk, so nothing waits for the server. ``outbox``
notes what changes there, ``exchange`` sends that in batches and fetches the others' changes, ``merging`` joins the
two where they meet in one record, and ``replica`` keeps all that going in a thread.
"""
