"""Guarded tools that fail in the usual ways, to fill a store as an agent would."""

from contextlib import suppress

from acc_guard import Blocked, self_heal


class Tools:
    def __init__(self, guard):
        self.guard = guard
        self.posted = []
        self._limited = False

        @self_heal(guard=guard, effect="read")
        def read_notes(path: str):
            return f"notes in {path}"

        @self_heal(guard=guard, effect="atomic")
        def post_message(channel: str, text: str):
            if channel != "general":
                raise ValueError(f"Invalid value for channel: '{channel}'")
            self.posted.append((channel, text))

        @self_heal(guard=guard, effect="read")
        def get_orders():
            self._limited = not self._limited
            if self._limited:
                raise RuntimeError("HTTP 429 Too Many Requests")
            return ["A-17"]

        @self_heal(guard=guard, effect="read")
        def get_invoices():
            raise RuntimeError("HTTP 401 Unauthorized for url https://billing.example/invoices?api_key=a1b2c3d4e5f6")

        self.read_notes, self.post_message = read_notes, post_message
        self.get_orders, self.get_invoices = get_orders, get_invoices

    def work(self):
        """Leaves 4 patterns, 2 fixes (an applied rename and a hint) and 7 episodes."""
        with self.guard.task("Read the notes"):
            with suppress(TypeError):
                self.read_notes(file_path="notes.txt")
            self.read_notes(path="notes.txt")
        with self.guard.task("Greet the team"):
            with suppress(ValueError):
                self.post_message(channel="genral", text="hello")
            self.post_message(channel="general", text="hello")
        for _ in range(2):
            with self.guard.task("Get the invoices"):
                with suppress(RuntimeError):
                    self.get_invoices()
                with suppress(Blocked):
                    self.get_invoices()
        for _ in range(3):
            self.get_orders()

    def fail(self, name, message):
        @self_heal(guard=self.guard, effect="read", name=name)
        def tool():
            raise RuntimeError(message)

        with suppress(RuntimeError):
            tool()
