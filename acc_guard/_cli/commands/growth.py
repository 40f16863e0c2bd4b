"""The commands here show an agent's level, quests and rank, and the notice of records under its earlier names."""

import shlex
from argparse import Namespace
from contextlib import suppress

from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.screen import Screen
from acc_guard._config.places import DEFAULT_AGENT
from acc_guard._memory import tables
from acc_guard._memory.growth import markdown, profile, quests_today, rankings
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import StoreError

_BAR_WIDTH = 20


class Profile(Command):
    example = "acc-guard memory profile"
    json_fields = """
        agent, exp, level, title, next_level_at (null at 100), progress (0 to 1), exp_today, score, scoring (absolute,
        blended or percentile), team_size, dimensions {each name: {raw, score, stage, weight, exp_today, cap}},
        earlier_names
    """

    def run(self, context: Context, arguments: Namespace) -> Json:
        names = {"agent": context.places.name, "earlier_names": earlier_names(context)}
        return profile(context.repository, context.places.agent) | names

    def show(self, screen: Screen, result: Json) -> None:
        screen.field("Agent", result["agent"])
        screen.field("Level", f"{result['level']}, {result['title']}")
        goal = f"; level {result['level'] + 1} at {result['next_level_at']:,.15g}" if result["next_level_at"] else ""
        screen.field("EXP", f"{result['exp']:,.15g} ({result['exp_today']:g} today){goal}")
        screen.field("Progress", f"{_progress_bar(result['progress'])} {int(100 * result['progress'])}%")
        among = f" ({result['scoring']}, in a team of {result['team_size']})" if result["team_size"] > 1 else ""
        screen.field("Score", f"{result['score']:g} of 100{among}")
        screen.gap()
        for name, each in result["dimensions"].items():
            figures = (
                f"{_progress_bar(each['score'] / 100)} {each['score']:.1f}, {each['stage']}, raw {each['raw']:,.15g}"
            )
            screen.field(f"{name.capitalize():<17}", figures, whole=True)
        notes = earlier_name_notices(result)
        if not result["exp"] and not any(each["raw"] for each in result["dimensions"].values()):
            notes.append("Nothing is recorded yet. Notes, searches and healed failures earn EXP.")
        for note in notes:
            screen.remark(note)


def _progress_bar(share: float) -> str:
    return f"[{'#' * int(share * _BAR_WIDTH):-<{_BAR_WIDTH}}]"


class Quests(Command):
    example = "acc-guard memory quests"
    json_fields = "agent, day, quests [{id, text, progress, needed, done, exp}], bonus, earned"

    def run(self, context: Context, arguments: Namespace) -> Json:
        return quests_today(context.repository, context.places.agent)

    def show(self, screen: Screen, result: Json) -> None:
        screen.say(f"Quests of {result['agent']} for {result['day']}")
        for quest in result["quests"]:
            state = "done" if quest["done"] else f"{quest['progress']} of {quest['needed']}"
            screen.field(state, f"{quest['text']} ({quest['exp']} EXP)", indent=2)
        screen.gap()
        if all(quest["done"] for quest in result["quests"]):
            screen.say(f"All are done: {result['earned']} EXP, with the bonus of {result['bonus']}.")
        else:
            screen.say(f"{result['earned']} EXP so far. Each pays by itself, and all three add {result['bonus']}.")


class Rank(Command):
    example = "acc-guard memory rank"
    details = "It prints Markdown, and needs the setting team_mode."
    json_fields = """
        day, team_size, scoring, rankings {exp, level, score and each dimension: [{rank, agent, value, change (places
        gained since yesterday, null for a newcomer), gap (to the next higher value, null for the first)}]}
    """

    def run(self, context: Context, arguments: Namespace) -> Json:
        return rankings(context.repository)

    def show(self, screen: Screen, result: Json) -> None:
        print(markdown(result), end="")  # Nothing else is printed, so that it can be piped.


_NAMES_KEY = tables.LOCAL + "names/"


def earlier_names(context: Context) -> list[str]:
    """Return the earlier names of this workspace's agent that have records, and note its present one.

    On a shared store the records cannot follow an agent to a new name, and they must not seem lost.
    """
    places, repository = context.places, context.repository
    if places.named or not context.store_exists:
        return []
    key, noted = _NAMES_KEY + digest(str(places.workspace.resolve())), list[str]()
    with suppress(StoreError):
        noted = list(repository.records.get(key) or ())
        if places.agent not in (DEFAULT_AGENT, *noted):
            repository.records.update(key, lambda names: {**(names or {}), places.agent: True})
    return [name for name in (DEFAULT_AGENT, *noted) if name != places.agent and _has_records(repository, name)]


def earlier_name_notices(result: Json) -> list[str]:
    return [
        f'This agent is now "{result["agent"]}", and there are records under "{name}". To reach them, add '
        f"`--agent {shlex.quote(name)}`; to keep that name, set ACC_GUARD_AGENT={shlex.quote(name)}."
        for name in result["earlier_names"]
    ]


def _has_records(repository: Repository, agent: str) -> bool:
    prefixes = (tables.of_agent(kind, agent) for kind in (tables.GROWTH, tables.FACTS, tables.TRACES))
    if any(next(repository.records.scan(prefix), None) for prefix in prefixes):
        return True
    # Episodes have no prefix of their own, and every reader has to look at whose they are.
    return any(episode.agent == agent for episode in repository.episodes)
