"""The report's palace, decay and profile."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from acc_guard._memory.decay import BANDS
from acc_guard._plural import number
from acc_guard._records.codec import Json
from acc_guard._report import charts
from acc_guard._report.markup import Content, stored, tag
from acc_guard._report.page import card, more, note, section

_ROOMS, _LOCATIONS = 6, 3


def sections(figures: Json) -> Content:
    memory, profile = figures["memory"], figures["profile"]
    period = "Agent ", stored(memory["agent"], 80), " · as it stands now"
    if not (any(memory["kinds"].values()) or profile["exp"]):
        nothing = (
            "Nothing is remembered yet. Healed failures are kept here, and so are notes from `acc-guard memory add`."
        )
        return section("Memory", period, card(None, note(nothing)))
    return section(
        "Memory",
        period,
        card("Palace", _palace(figures["palace"])),
        card("Decay", _decay(memory)),
        card("Profile", _profile(profile)),
    )


def _palace(palace: Json) -> Content:
    rooms, locations = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for floor in palace["floors"]:
        for room in floor["rooms"]:
            rooms[room["name"]] += room["total"]
            locations[room["name"]].update({each["name"]: each["total"] for each in room["locations"]})

    def label(room: str) -> Content:
        fullest = ", ".join(name for name, _ in locations[room].most_common(_LOCATIONS))
        return stored(room, 40), " ", tag("span", stored(fullest, 60), class_="muted")

    episodes, knowledge = (floor["total"] for floor in palace["floors"])
    return (
        charts.bars([(label(room), total, f"{total:,}") for room, total in rooms.most_common(_ROOMS)]),
        note(f"Two floors: {number(episodes, 'episode')}, and {number(knowledge, 'item')} of knowledge."),
        more(len(rooms) - _ROOMS, "`acc-guard memory palace` shows every room."),
    )


def _decay(memory: Json) -> Content:
    def label(band: str) -> Content:
        strength = f" from {BANDS[band]:g}" if BANDS[band] else f" under {BANDS['forgetting']:g}"
        return band.replace("_", " ").capitalize(), tag("span", strength, class_="muted")

    bars = charts.bars([(label(band), n, f"{n:,}") for band, n in memory["bands"].items()])
    return bars, map(note, _decay_notes(memory))


def _decay_notes(memory: Json) -> Iterator[str]:
    due, bands = memory["alerts_total"], memory["bands"]
    yield "Use renews an item's strength."
    if bands["forgetting"]:
        covered = bands["forgetting"] - due
        parts = [
            f"{due:,} to save with `acc-guard memory review`" * bool(due),
            f"{covered:,} that a fact sums up or has replaced" * bool(covered),
        ]
        yield f"Forgetting: {', and '.join(filter(None, parts))}."
    if bands["archivable"]:
        yield "Archivable: too faded for review, but found by search until `acc-guard memory archive --faded`."
    if memory["archived"]:
        yield f"{number(memory['archived'], 'item is', 'items are')} archived."


def _profile(profile: Json) -> Content:
    level = tag("b", f"Level {profile['level']}"), f" {profile['title']}"
    goal = f"{profile['exp']:,.0f}" + (f" of {profile['next_level_at']:,.0f}" if profile["next_level_at"] else "")
    among = f", among {number(profile['team_size'], 'agent')}" * (profile["team_size"] > 1)
    return (
        charts.radar({name.capitalize(): each["score"] for name, each in profile["dimensions"].items()}),
        charts.bars([(level, profile["progress"], f"{goal} EXP")], full=1),
        note(f"Score {profile['score']:.0f} of 100{among}."),
    )
