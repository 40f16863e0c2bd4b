"""Takes one tool call from its admission to its result, and recovers it if it fails.

A layer (a decorator, or a host's adapter) presents the call as a ``target.Target``. From there, read in this order:

1. ``task`` has the task that the call belongs to, and ``call`` the state of the call itself.
2. ``cycle.heal`` runs the steps below, and ``drivers`` carries out its commands, sync or async.
3. ``gate`` refuses a call that repeats a failure, meets a rule's condition (``conditions``) or lacks approval.
4. ``writes.claims`` claims a write, or answers or holds its repeat. ``tool`` and ``effects`` say what is a write.
5. ``call.GuardedCall`` runs the tool and judges the run, with the classifier of ``_failures``.
6. After a failure ``policy`` picks a step, from ``fixes`` and ``parameters``, and ``recovery`` takes it.
7. ``finish`` learns from the call and stores it through ``call.save_failures``. ``advice`` words what is said.
"""
