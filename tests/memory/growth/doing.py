"""Real activity, and what it has earned."""

from acc_guard import self_heal
from acc_guard._memory.earning import record_days
from acc_guard._memory.growth import days_of, raw_points


def heal(guard, name="get_orders"):
    errors = [ConnectionResetError("Connection reset by peer")]

    @self_heal(guard=guard, name=name, effect="read")
    def tool():
        if errors:
            raise errors.pop()
        return "ok"

    assert tool() == "ok"


def succeed(guard, name="get_orders"):
    self_heal(guard=guard, name=name, effect="read")(lambda: "ok")()


def days(guard):
    return days_of(record_days(guard._repository, guard._places.agent), guard._repository.settings.caps)


def earned(guard):
    """EXP by dimension, without quests, whose draw depends on the date."""
    every = days(guard)
    totals = {name: round(sum(day.earned[name] for day in every), 6) for name in raw_points(every)}
    return {name: exp for name, exp in totals.items() if exp}
