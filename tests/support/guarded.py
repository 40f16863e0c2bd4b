"""Guarded functions that pickle can find by name."""

from acc_guard import self_heal


def plain(script):
    return script()


@self_heal
def fetch(script):
    return script()


class Client:
    @self_heal
    def get(self, script):
        return script()

    @self_heal
    @classmethod
    def get_by_class(cls, script):
        return script()

    @classmethod
    @self_heal
    def get_by_class_below(cls, script):
        return script()

    @self_heal
    @staticmethod
    def get_static(script):
        return script()

    @staticmethod
    @self_heal
    def get_static_below(script):
        return script()

    def get_bare(self, script):
        return script()

    def cached(self, script):
        return self

    @self_heal(fallback=cached)
    def get_or_cached(self, script):
        return script()
