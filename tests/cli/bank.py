"""Guarded tools that write, and whose answer can be lost."""

from contextlib import suppress

from acc_guard import Blocked, self_heal


class Bank:
    def __init__(self, guard):
        self.guard, self.sent, self._error = guard, [], None

        def post(order):
            if not isinstance(self._error, ConnectionRefusedError):
                self.sent.append(order)
            if self._error:
                raise self._error
            return f"receipt {len(self.sent)}"

        @self_heal(guard=guard, effect="atomic")
        def refund(order_id: str):
            return post(order_id)

        @self_heal(guard=guard, effect="atomic", key="invoice")
        def pay(invoice: str):
            return post(invoice)

        self.refund, self.pay = refund, pay

    def send(self, order, *, error=None, tool=None, thread="support"):
        self._error = error
        with self.guard.task(id=thread):
            return (tool or self.refund)(order)

    def lose(self, order, **options):
        """Send a write that takes effect and gets no answer, and return its id."""
        before = {write.id for write in self.guard.writes()}
        with suppress(TimeoutError):
            self.send(order, error=TimeoutError("Read timed out"), **options)
        [id_] = {write.id for write in self.guard.writes(state="unknown")} - before
        return id_

    def runs(self, order, **options):
        """Return whether a repeat reaches the service."""
        before = len(self.sent)
        with suppress(Blocked):
            self.send(order, **options)
        return len(self.sent) > before
