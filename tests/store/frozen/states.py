"""Guarded tools whose fixes and rules end in each of their states."""

from contextlib import suppress

from acc_guard import Blocked, Fix, self_heal


class States:
    """Each tool returns the argument that it was finally run with."""

    def __init__(self, guard):
        self.guard = guard
        self.ann_has_left = False

        @self_heal(guard=guard, effect="read")
        def get_weather(city: str):
            if city == "Zurich":
                raise ValueError("Invalid value for city: 'Zurich'")
            return city

        @self_heal(guard=guard, effect="read")
        def open_ticket(title: str):
            return title

        @self_heal(guard=guard, effect="read")
        def find_user(name: str):
            if name == "Ann" or self.ann_has_left:
                raise ValueError(f"Invalid value for name: '{name}'")
            return name

        @self_heal(guard=guard, effect="read")
        def get_stock(item: str):
            return item

        @self_heal(guard=guard, effect="read", name="get_stock")
        def get_stock_in(item: str, depot: str = "main"):
            return item

        @self_heal(guard=guard, effect="read", fixes=[Fix.set("region", "eu", when="region is not supported")])
        def search(region: str):
            if region == "us":
                raise ValueError("this region is not supported")
            return region

        @self_heal(guard=guard, effect="read", name="search")
        def search_without_the_fix(region: str):
            if region == "us":
                raise ValueError("this region is not supported")
            return region

        @self_heal(guard=guard, effect="write")
        def push(branch: str):
            if branch == "main":
                raise RuntimeError("remote rejected: protected branch 'main' takes no direct push")
            return branch

        self.get_weather, self.open_ticket, self.find_user, self.push = get_weather, open_ticket, find_user, push
        self.get_stock, self.get_stock_in = get_stock, get_stock_in
        self.search, self.search_without_the_fix = search, search_without_the_fix

    def attempt(self, tool, *calls):
        """One task, which goes on after a failure."""
        with self.guard.task():
            for arguments in calls:
                with suppress(TypeError, ValueError, RuntimeError, Blocked):
                    tool(**arguments)

    def pattern_of(self, tool):
        return next(each for each in self.guard.patterns() if each.tool == tool)
