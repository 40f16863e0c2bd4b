"""Takes one tool call from its admission to its result, and recovers it if it fails.

A layer (a decorator, or a host's adapter) presents the call as a ``target.Target``. From there, read in this order:

1. ``task`` has the task that the call belongs to, and ``call`` the state of the call itself.
2. ``cycle.heal`` runs the steps below, and ``drivers`` carries out its commands, sync or async.
3. ``gate`` refuses a call that repeats a failure, meets a rule's condition (``conditions``) or lacks approval.
4. ``writes.claims`` claims a write, or answers or holds its repeat. ``tool`` and ``effects`` say what is a write.
5. ``call.GuardedCall`` runs the tool, and ``judging`` judges the run with the classifier of ``_failures``.
6. After a failure ``policy`` picks a step, from ``fixes`` and ``parameters``, and ``recovery`` takes it.
7. ``finish`` stores the call through ``call.save_failures``, and counts it in ``loops`` and ``progress``.
8. ``teaching`` hands it to ``learning``, which compares it with earlier failures. ``advice`` words what is said.
"""
