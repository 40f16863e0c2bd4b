"""Rooms, filing and links."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel

from acc_guard import self_heal
from acc_guard._config.settings import Settings
from acc_guard._healing import drivers
from acc_guard._llm import Jobs
from acc_guard._memory import notes, palace
from acc_guard._memory.agent_records import AgentRecords


def note(records, text, *tags):
    return notes.add(records, text, tags=tags).id


def configured(records, monkeypatch, **changes):
    monkeypatch.setattr(records.repository, "settings", replace(records.settings, **changes))


def with_model(records, *replies) -> AgentRecords:
    return replace(records, models=Jobs({"filing": FakeListChatModel(responses=list(replies))}, timeout=5))


@pytest.mark.parametrize(
    ("text", "room"),
    [
        ("The capital of France is Paris", "_inbox"),
        ("Steam, a preview and a barcode", "_inbox"),
        ("Two APIs are slow", "technical"),
        ("She was debugging all night", "technical"),
        ("We released on Friday", "project"),
        ("The trade-offs are known", "decision"),
        ("调用ＡＰＩ前先登录", "technical"),
        ("团队会议改到周五", "people"),
        ("The team found a bug", "technical"),
        ("The mentor and the team found a bug, bug, bug", "people"),
        ("", "_inbox"),
    ],
)
def test_most_whole_keywords_win_and_a_tie_goes_to_the_earlier_room(text, room):
    assert palace.Rooms(Settings().rooms).match(text)[0] == room


@pytest.mark.parametrize(
    ("text", "room"),
    [
        ("One invoice is late", "money"),
        ("Both purchase-orders", "money"),
        ("In C++, of course", "technical"),
        ("Plan c", "_inbox"),
        ("a bug", "_inbox"),
        ("the team", "_inbox"),
        ("the sprint", "project"),
    ],
)
def test_rooms_are_added_replaced_and_removed(text, room):
    rooms = {"money": ("invoices", "purchase order"), "technical": ("C++", " "), "people": ()}
    assert palace.Rooms(Settings(rooms=rooms).rooms).match(text)[0] == room


def test_a_location_is_the_tool_else_a_tag_else_the_keyword(records):
    @self_heal(effect="read")
    def get_roster():
        raise PermissionError("the team's mentor must review this")

    with suppress(PermissionError):
        get_roster()
    drivers.catch_up()
    note(records, "The sprint ends", "auto-sync", "Q3")
    note(records, "Two milestones")
    note(records, "Lunch")
    assert (palace.file_items(records), palace.file_items(records)) == (4, 0)
    assert sorted((trace.room, trace.location) for trace in records.traces().values()) == [
        ("_inbox", "note"),
        ("project", "milestone"),
        ("project", "q3"),
        ("technical", "get_roster"),
    ]


def test_new_rooms_refile_all_but_what_a_person_moved(records, monkeypatch):
    filed, moved = note(records, "The invoice is late"), note(records, "Another invoice")
    palace.file_items(records)
    palace.move(records, records.item(moved), "people")
    configured(records, monkeypatch, rooms={"money": ("invoice",), "people": ()})
    assert palace.file_items(records) == 1
    assert (records.trace(filed).room, records.trace(moved).room) == ("money", "people")


def test_a_model_takes_the_inbox_first_within_its_budget(records, monkeypatch):
    unclear, clear = note(records, "Dana prefers mornings"), note(records, "The sprint ends")
    configured(records, monkeypatch, memory=records.settings.memory._replace(model_calls=1))
    asking = with_model(records, '{"room_name": "People"}', '{"room_name": "_inbox"}')
    palace.file_items(asking, only=[unclear])
    assert records.trace(unclear).room == "_inbox"
    palace.file_items(asking)
    assert (records.trace(unclear).room, records.trace(clear).filed_by) == ("people", "keywords")
    assert palace.file_items(asking) == 0
    assert (records.trace(clear).room, records.trace(clear).filed_by) == ("project", "model")


@pytest.mark.parametrize("reply", ['{"room_name": "attic"}', "no idea"])
def test_a_useless_reply_leaves_it_to_the_keywords(records, reply):
    id_ = note(records, "The sprint ends")
    assert palace.file_items(with_model(records, reply)) == 1
    assert (records.trace(id_).room, records.trace(id_).filed_by) == ("project", "keywords")


@pytest.mark.parametrize(
    ("one", "other", "linked"),
    [
        (("A bug", "billing"), ("The sprint", "Billing"), True),
        (("A bug in the Zephyr gateway",), ("The Zephyr gateway sprint",), True),
        (("支付网关有代码问题",), ("支付网关下周上线",), True),
        (("A bug", "billing"), ("The API", "billing"), False),
        (("A bug", "auto-sync", "distilled"), ("The sprint", "auto-sync", "distilled"), False),
        (("We should never ship a bug today",), ("We should never skip a sprint today",), False),
    ],
)
def test_links_cross_rooms_by_a_tag_or_rare_words(records, one, other, linked):
    first, second = note(records, *one), note(records, *other)
    palace.file_items(records)
    assert (palace.link_items(records), palace.link_items(records)) == (int(linked), 0)
    assert (records.trace(first).links, records.trace(second).links) == (((second,), (first,)) if linked else ((), ()))


def test_links_are_bounded_and_go_when_they_no_longer_cross_rooms(records):
    hub = note(records, "The sprint", "billing")
    for number in range(12):
        note(records, f"Bug {number}", "billing")
    assert (palace.link_items(records), palace.link_items(records)) == (palace.MAX_LINKS, 0)
    palace.move(records, records.item(hub), "technical")
    palace.link_items(records)
    assert not any(trace.links for trace in records.traces().values())


def test_the_tree_has_five_levels_and_shows_links(cli, records):
    store = ("--store", records.store)
    bug, sprint = note(records, "A [red]bug", "billing"), note(records, "The sprint", "billing")
    palace.link_items(records)
    assert cli("memory", "palace", "Technical", *store).out.splitlines() == [
        "Palace of default (1 item)",
        "  + episodes (1)",
        "    + technical (1)",
        "      + billing (1)",
        f"        - {bug} (note)",
        "          A [red]bug",
        f"          > see project: {sprint}",
    ]
    moved = cli.json("memory", "move", bug, "people", *store)
    assert moved == {"id": bug, "room": "people", "previous_room": "technical"}
    cli("memory", "move", bug, "attic", *store).refused("attic", "decision")
    cli("memory", "palace", "attic", *store).refused("attic", "_inbox")


def test_the_tree_is_bounded(cli, records):
    for number in range(40):
        note(records, f"Bug {number}", f"tag{number % 8}")
    room = cli.json("memory", "palace", "--store", records.store)["floors"][0]["rooms"][0]
    assert (room["total"], [len(location["items"]) for location in room["locations"]]) == (40, [3] * 5)
    assert "and 15 more" in cli("memory", "palace", "--store", records.store).out


def test_reading_an_empty_palace_creates_nothing(cli):
    assert "Empty: technical, project, people, decision, _inbox." in cli("memory", "palace").out
    assert "Nothing is due" in cli("memory", "review", "--done").out
    assert not Path(".acc-guard").exists()
