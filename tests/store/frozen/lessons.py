"""Guarded tools that teach the kinds of change that the tools in ``states`` do not."""

from contextlib import suppress

from acc_guard import Blocked, self_heal


class Lessons:
    def __init__(self, guard):
        self.guard, self.is_open = guard, False

        @self_heal(guard=guard)
        def bash(command: str):
            if command.startswith("python "):
                raise RuntimeError("Exit code 127\nbash: python: command not found")
            return "ok"

        @self_heal(guard=guard, effect="read")
        def get_page(number):
            if not isinstance(number, int):
                raise TypeError("Invalid argument: number must be an integer")
            return number

        @self_heal(guard=guard, effect="read")
        def get_fee(price: int):
            return price

        @self_heal(guard=guard, effect="read")
        def list_files(folder: str, colour: str = ""):
            if colour:
                raise ValueError("Invalid argument: colour is not supported")
            return folder

        @self_heal(guard=guard, effect="read", narrow=lambda *_, **__: {"limit": 10})
        def list_rows(limit: int):
            if limit > 10:
                raise RuntimeError("HTTP 413 Payload Too Large")
            return limit

        @self_heal(guard=guard, effect="read")
        def find_rows(where: dict):
            if "table" not in where:
                raise ValueError("Validation error: 'table' is a required property")

        @self_heal(guard=guard, effect="idempotent")
        def open_book():
            self.is_open = True

        @self_heal(guard=guard, effect="read")
        def read_book():
            if not self.is_open:
                raise ValueError("Invalid request: no book is open")
            self.is_open = False

        self.bash, self.get_page, self.get_fee, self.list_files = bash, get_page, get_fee, list_files
        self.list_rows, self.find_rows, self.open_book, self.read_book = list_rows, find_rows, open_book, read_book

    def learn(self):
        for steps in (
            [lambda: self.bash("python build.py"), lambda: self.bash("python3 build.py")],
            [lambda: self.get_page("2"), lambda: self.get_page(2)],
            [lambda: self.get_fee(price_cents=500), lambda: self.get_fee(price=500)],
            [lambda: self.list_files("docs", colour="red"), lambda: self.list_files("docs")],
            [lambda: self.list_rows(500)],
            [lambda: self.find_rows({"city": "Bern"}), lambda: self.find_rows({"city": "Bern", "table": "users"})],
            [self.read_book, self.open_book, self.read_book],
        ):
            with self.guard.task(scope="owner"):
                for step in steps:
                    with suppress(TypeError, ValueError, RuntimeError, Blocked):
                        step()
