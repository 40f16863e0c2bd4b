"""Writing down what an agent has done."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._errors import RecordError, StoreError
from acc_guard._growth.activities import ACTIVITIES, parts
from acc_guard._growth.credits import Credit, credits_by_agent
from acc_guard._growth.days import day_of, today
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.growth import Growth, is_amount, receipts_in

MOST_A_DAY = 1000
"""Receipts under one label. It keeps the record small for ``count``, and is far past every cap and the top score."""

_Receipts = dict[str, list[str]]


def count(repository: Repository, agent: str, activity: str, times: int = 1) -> None:
    """For what leaves no record of its own: ``search``, ``review`` and ``profile_view``. It raises no StoreError."""
    day, is_once = today(repository.settings), ACTIVITIES[activity].once_a_day

    def change(stored: Growth | None) -> Growth:
        growth = stored or Growth(id=day, agent=agent)
        before = growth.activity.get(activity, 0)
        total = (before if is_amount(before) else 0) + times
        return replace(growth, activity={**growth.activity, activity: 1 if is_once else total})

    if times > 0:
        with suppress(StoreError):
            repository.growth.update(_place(agent) + day, change)


def settle(repository: Repository, agent: str) -> list[Growth]:
    """Count what the agent's records show, each thing once. Returns all its days, even if they cannot be stored."""
    stored = list(repository.growth.scan(_place(agent)))
    news = _news(stored, credits_by_agent(repository, agent).get(agent, ()), repository.settings)
    with suppress(StoreError):
        for day, receipts in news.items():
            with suppress(RecordError):  # A damaged day was reported when it was read.
                repository.growth.update(_place(agent) + day, partial(_with, day=day, agent=agent, receipts=receipts))
    return _together(stored, news, agent)


def foreseen(repository: Repository, agent: str) -> list[Growth]:
    """The agent's days as ``settle`` would leave them. It writes nothing."""
    stored = list(repository.growth.scan(_place(agent)))
    return _together(
        stored, _news(stored, credits_by_agent(repository, agent).get(agent, ()), repository.settings), agent
    )


def of_everyone(repository: Repository) -> dict[str, list[Growth]]:
    """Each agent's days as ``settle`` would leave them. It writes nothing, since the others have their own settings."""
    stored, credits = defaultdict[str, list[Growth]](list), credits_by_agent(repository, None)
    for growth in repository.growth.scan(keys.GROWTH):
        stored[growth.agent].append(growth)
    return {
        agent: _together(stored[agent], _news(stored[agent], credits.get(agent, ()), repository.settings), agent)
        for agent in sorted({*stored, *credits})
    }


def _news(stored: list[Growth], credits: Iterable[Credit], settings: Settings) -> dict[str, _Receipts]:
    """By day. A receipt on any day stands, so that another zone or grade cannot make a thing new."""
    held = {(growth.id, label): receipts for growth in stored for label, receipts in receipts_in(growth)}
    known = {(parts(label)[0], receipt) for (_, label), receipts in held.items() for receipt in receipts}
    now, news = _clock.current.now(), defaultdict[str, _Receipts](dict)
    for label, receipt, at in credits:
        if (name := (parts(label)[0], receipt)) in known:
            continue
        known.add(name)
        day = day_of(min(at, now), settings)
        if len(held.get((day, label), ())) + len(news.get(day, {}).get(label, ())) < MOST_A_DAY:
            news[day].setdefault(label, []).append(receipt)
    return news


def _together(stored: list[Growth], news: dict[str, _Receipts], agent: str) -> list[Growth]:
    days = {growth.id: growth for growth in stored}
    days |= {day: _with(days.get(day), day=day, agent=agent, receipts=receipts) for day, receipts in news.items()}
    return [days[day] for day in sorted(days)]


def _with(stored: Growth | None, *, day: str, agent: str, receipts: _Receipts) -> Growth:
    growth = stored or Growth(id=day, agent=agent)
    held = dict(receipts_in(growth))
    more = {label: sorted({*held.get(label, ()), *new}) for label, new in receipts.items()}
    return replace(growth, counted={**growth.counted, **more})


def _place(agent: str) -> str:
    return keys.of_agent(keys.GROWTH, agent)
