"""Makes each write happen once.

``claims.claim_write`` takes a call to the ``ledger`` before it runs. ``attempt`` gives it an identity, from its
``subject`` and its ``conversation``. ``entries``, ``backups`` and ``results`` keep what the ledger knows.

Why was a write held?

1. An earlier call's outcome became unknown. For a failure, ``judging._reach`` and ``RecoveryLoop._obstacle`` decide
   that, and ``endings.hold`` records it. So does ``endings.interrupted`` for a cancelled call, and
   ``Ledger._stopper_in`` for one whose process has died.
2. The new call is the same write (``WriteAttempt._identity``) or a near copy of it (``subject.is_near_copy``).
3. ``WriteAttempt.is_stopped_by`` finds that the earlier write still counts, and ``claims._claim`` finds no
   end to its hold.

What ends the hold?

- The author's ``verify`` function answers: ``claims.verify``.
- A later read is about the write and does not show it: ``lookups.learn_from``.
- The user quotes the write's id, or ``confirm`` approves the repeat: ``claims._is_released``.
- A person settles it: ``Ledger.settle``.
- The write's identity expires, at the time that ``WriteAttempt.describe`` has set.
"""
