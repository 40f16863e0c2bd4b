"""Defines the commands that add to the agent's memory, search it, and distil its episodes into facts."""

from __future__ import annotations

import heapq
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.commands.rules import proposals, show_proposals
from acc_guard._cli.options import add_run_scope, add_scope, positive_int, standard_input
from acc_guard._dates import from_iso
from acc_guard._failures import escape
from acc_guard._failures.untrusted import shortened
from acc_guard._memory import notes, palace
from acc_guard._memory.agent_records import item_of
from acc_guard._memory.notes import grade_of
from acc_guard._records.codec import OWNER, to_json
from acc_guard._records.episode import LEVELS, Fact, is_archived
from acc_guard._records.errors import InputError, StoreError
from acc_guard._text import counted, decode

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._config.settings import Settings
    from acc_guard._memory.agent_records import Item
    from acc_guard._records.codec import Json
    from acc_guard._records.episode import Hit

_KINDS = ("note", "healing", "correction", "request", *LEVELS)
_HOW_TO_START = "`acc-guard memory add TEXT` keeps a note, and `acc-guard import` takes in a workspace."
_PREVIEW = 300
_ALERTS = 5


class MemoryStatus(Command):
    example = "acc-guard memory"
    json_fields = """
        agent, kinds, rooms and bands (counts by name), superseded, archived, alerts [{<item>, strength}] (five at
        most), alerts_total
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        records = context.memory
        kinds, rooms, items, traces, superseded = Counter[str](), Counter[str](), [], {}, 0
        for item, trace, place in palace.survey(records):
            kinds[item.kind] += 1
            if trace:
                traces[item.id] = trace
            superseded += isinstance(item.record, Fact) and bool(item.record.superseded_by)
            if not is_archived(trace):
                rooms[place.room] += 1
                items.append(item)
        readings = notes.strengths_of(items, traces, records.settings)
        bands, alerts = Counter(each.band for each in readings), notes.alerts(readings)
        return {
            "agent": context.places.name,
            "kinds": dict.fromkeys(_KINDS, 0) | kinds,
            "superseded": superseded,
            "rooms": dict(rooms.most_common()),
            "bands": {band: bands[band] for band in notes.BANDS},
            "archived": kinds.total() - len(readings),
            "alerts": [
                item_json(each.item, records.settings) | {"strength": round(each.strength, 4)}
                for each in alerts[:_ALERTS]
            ],
            "alerts_total": len(alerts),
        }

    def show(self, screen: Screen, result: Json) -> None:
        kinds = result["kinds"]
        if not any(kinds.values()):
            screen.say(f"The agent {result['agent']} remembers nothing yet. {_HOW_TO_START}")
            return
        screen.field("Agent", result["agent"])
        screen.field(
            "Episodes", _counted_kinds({kind: count for kind, count in kinds.items() if kind not in LEVELS}) or "none"
        )
        facts = _counted_kinds({"fact": kinds["fact"]}) or "none yet; `acc-guard memory evolve` distils them"
        screen.field("Facts", facts + f", {result['superseded']:,} superseded" * bool(result["superseded"]))
        screen.field("Pyramid", _counted_kinds({level: kinds[level] for level in LEVELS[1:]}))
        screen.field("Rooms", wording.breakdown(result["rooms"]))
        screen.field(
            "Strength", wording.breakdown(result["bands"] | {"archived": result["archived"]}).replace("_", " ")
        )
        if result["alerts"]:
            screen.heading(f"About to be forgotten: {result['alerts_total']:,}")
            for item in result["alerts"]:
                show_item(screen, item, f"strength {item['strength']:.2f}")
            screen.say("A search hit refreshes an item, and so does `acc-guard memory review`.")


def _counted_kinds(counts: dict[str, int]) -> str:
    names = {"healing": ("healing cycle",), "draft_rule": ("draft rule",), "ontology": ("ontology", "ontologies")}
    return ", ".join(counted(count, *names.get(kind, (kind,))) for kind, count in counts.items() if count)


_BYTES_PER_CHAR = 4


class AddNote(Command):
    example = 'acc-guard memory add "Invoices go out on Fridays." --tag billing'
    json_fields = "item <item>, repeats"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("text", metavar="TEXT", help="the note, or - for standard input")
        parser.add_argument("--tag", metavar="TAG", action="append", default=[], help="a label; may be repeated")
        parser.add_argument("--source", metavar="TEXT", help="where it came from")
        parser.add_argument("--at", metavar="TIME", help="when it happened: ISO 8601, local unless it says otherwise")
        add_run_scope(parser, "whose note it is; default: the owner's")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._guard.memory import Memory

        settings = context.repository.settings
        try:
            at = None if arguments.at is None else from_iso(arguments.at)
        except ValueError:
            raise InputError("--at: must be a time such as 2026-01-31 or 2026-01-31T09:00+01:00") from None
        text = _piped_note(settings.memory.max_chars) if arguments.text == "-" else arguments.text
        note = Memory(lambda: context.agent_records).add(text, at=at, source=arguments.source, tags=arguments.tag)
        return {"item": item_json(item_of(note), settings), "repeats": note.repeats}

    def show(self, screen: Screen, result: Json) -> None:
        screen.say("Merged into the note that says the same:" if result["repeats"] else "Remembered:")
        show_item(screen, result["item"])


def _piped_note(max_chars: int) -> str:
    limit = (max_chars + 1) * _BYTES_PER_CHAR
    if len(data := standard_input().read(limit + 1)) > limit:
        raise InputError(f"standard input: longer than memory.max_chars, which is {max_chars:,}; split it")
    try:
        return decode(data)
    except ValueError as error:
        raise InputError(f"standard input: {error}") from None


class Search(Command):
    example = "acc-guard memory search invoices"
    json_fields = "hits [{<item>, score, superseded, archived}]"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("query", metavar="QUERY", nargs="+", help="any text")
        parser.add_argument(
            "--limit", metavar="N", type=positive_int, default=5, help="how many, best first; default: 5"
        )
        parser.add_argument("--archived", action="store_true", help="search archived items too")
        add_run_scope(parser, "only what this scope may read; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._guard.memory import MAX_HITS
        from acc_guard._guard.recall import find
        from acc_guard._workspace import passages

        records, query, limit = context.memory, " ".join(arguments.query), min(arguments.limit, MAX_HITS)
        if not query.strip():
            raise InputError("QUERY: empty; give the words to look for")
        with suppress(StoreError):  # The memory is still searched when the index cannot be written.
            passages.refresh(records.places.workspace, records.store, records.settings)
        shown = []
        for hit, _ in find(records, query, limit, archived=arguments.archived):
            item = records.readable(hit.id) if hit.kind in _KINDS else None
            fields = item_json(item, records.settings) if item else _fields(hit) | {"grade": ""}
            archived = bool(item) and is_archived(records.trace(hit.id))
            shown.append(fields | {"score": round(hit.score, 4), "superseded": hit.superseded, "archived": archived})
        return {"hits": shown}

    def show(self, screen: Screen, result: Json) -> None:
        if not result["hits"]:
            screen.say("Nothing matches. `acc-guard memory list` shows what is remembered.")
        for hit in result["hits"]:
            show_item(screen, hit, *(mark for mark in ("superseded", "archived") if hit[mark]))
            if hit["source"] != f"{hit['kind']} {hit['id']}":
                screen.say(f"From {hit['source']}", indent=4)


class ListItems(Command):
    example = "acc-guard memory list --kind fact"
    json_fields = "items [{<item>, archived}], total"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--kind", metavar="KIND", choices=_KINDS, help=f"only this one of: {', '.join(_KINDS)}")
        parser.add_argument(
            "--limit", metavar="N", type=positive_int, default=20, help="how many, newest first; default: 20"
        )
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        records = context.memory
        items = [item for item in records.items() if arguments.kind in (None, item.kind)]
        shown = [
            item_json(item, records.settings) | {"archived": is_archived(records.trace(item.id))}
            for item in heapq.nlargest(arguments.limit, items, key=lambda item: (item.at, item.id))
        ]
        return {"items": shown, "total": len(items)}

    def show(self, screen: Screen, result: Json) -> None:
        if not result["items"]:
            screen.say(f"Nothing to list. {_HOW_TO_START}")
        for item in result["items"]:
            show_item(screen, item, "archived" * item["archived"])
        if more := result["total"] - len(result["items"]):
            screen.say(f"And {more:,} older; --limit shows more.")


_RELATED = {"sources": "Sources", "cited_by": "Cited by", "conflicts": "Conflicts with", "links": "Linked with"}


class ShowItem(Command):
    example = "acc-guard memory show 7d02aa"
    json_fields = """
        item <item>, repeats, room, location, strength, band, accesses, archived, superseded_by, and a list of <item>
        in each of sources, cited_by, conflicts and links
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="ID", help="an episode's or a fact's id, or the start of it")
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        records = context.memory
        found = context.find_item(arguments.id)
        item, trace, place = next(palace.survey(records, [found.id]), None) or (found, None, palace.Place("", "", ""))
        record, reading = item.record, notes.strength_of(item, records.trace, records.settings)
        fact = record if isinstance(record, Fact) else None

        def items_json(ids: Iterable[str]) -> list[Json]:
            return [item_json(each, records.settings) for each in map(records.item, ids) if each]

        return {
            "item": item_json(item, records.settings),
            "repeats": 0 if isinstance(record, Fact) else record.repeats,
            "room": place.room,
            "location": place.location,
            "strength": round(reading.strength, 4),
            "band": reading.band,
            "accesses": trace.accesses if trace else 0,
            "archived": is_archived(trace),
            "superseded_by": fact.superseded_by if fact else None,
            "sources": items_json(fact.sources if fact else ()),
            "cited_by": items_json(each.id for each in records.facts() if item.id in each.sources),
            "conflicts": items_json(fact.conflicts if fact else ()),
            "links": items_json(trace.links if trace else ()),
        }

    def show(self, screen: Screen, result: Json) -> None:
        item = result["item"]
        screen.field("ID", item["id"], whole=True)
        screen.field("Kind", f"{item['kind']}, grade {item['grade']}" + ", archived" * result["archived"])
        for index, line in enumerate(item["text"].splitlines()):
            screen.field("" if index else "Text", line)
        screen.field("Source", item["source"])
        screen.field("Time", wording.moment(item["at"]))
        screen.field("Tags", ", ".join(item["tags"]))
        screen.field("Repeats", result["repeats"] or None)
        screen.field("Room", f"{result['room']} / {result['location']}")
        accesses = counted(result["accesses"], "access", "accesses")
        screen.field("Strength", f"{result['strength']:.2f} ({result['band'].replace('_', ' ')}), after {accesses}")
        screen.field("Superseded", result["superseded_by"] and f"by {result['superseded_by']}")
        for name, title in _RELATED.items():
            if result[name]:
                screen.heading(title)
            for each in result[name]:
                show_item(screen, each)


class Evolve(Command):
    example = "acc-guard memory evolve"
    json_fields = """
        how many are new of graded, facts, merged, conflicts, draft_rules, themes, ontologies, filed, links
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._memory.evolution import evolve

        context.mention_missing_store()
        return dict(evolve(context.memory).counts())

    def show(self, screen: Screen, result: Json) -> None:
        nouns = {
            "graded": ("note graded", "notes graded"),
            "facts": ("new fact", None),
            "merged": ("near-duplicate merged", "near-duplicates merged"),
            "conflicts": ("conflict", None),
            "draft_rules": ("draft rule", None),
            "themes": ("theme", None),
            "ontologies": ("ontology", "ontologies"),
            "filed": ("item filed", "items filed"),
            "links": ("link", None),
        }
        news = ", ".join(counted(result[name], *noun) for name, noun in nouns.items() if result[name])
        screen.say(f"{news}." if news else "Nothing new to distil, file or promote.")
        if result["conflicts"]:
            screen.say("`acc-guard memory conflicts` shows the facts that disagree.")
        if result["draft_rules"] or result["themes"]:
            screen.say("`acc-guard memory pyramid` shows the draft rules.")


class Pyramid(Command):
    example = "acc-guard memory pyramid"
    json_fields = """
        facts (a count), proposed [<proposal>], and [{<item>, topic, sources, pattern}] in each of draft_rules, themes
        and ontologies
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        context.mention_missing_store()
        facts = sorted(context.memory.facts(), key=lambda fact: fact.at, reverse=True)
        settings = context.repository.settings
        levels = {
            name: [
                item_json(item_of(fact), settings)
                | {"topic": fact.topic, "sources": list(fact.sources), "pattern": fact.pattern}
                for fact in facts
                if fact.level == level
            ]
            for name, level in (("draft_rules", "draft_rule"), ("themes", "theme"), ("ontologies", "ontology"))
        }
        base = sum(fact.level == "fact" for fact in facts)
        # A rule is read in every scope, so none is proposed in the words of a scope that was not named.
        own = [fact for fact in facts if fact.scope == context.agent_records.scope]
        return {"facts": base, **levels, "proposed": proposals(context.repository, own)}

    def show(self, screen: Screen, result: Json) -> None:
        screen.say(f"The pyramid rests on {counted(result['facts'], 'fact')}.")
        if not result["draft_rules"]:
            screen.say("No draft rule yet. `acc-guard memory evolve` makes one of each lesson that keeps coming up.")
        for name, heading in (("ontologies", "Ontology"), ("themes", "Themes"), ("draft_rules", "Draft rules")):
            if result[name]:
                screen.heading(heading)
            for fact in result[name]:
                show_item(screen, fact, fact["topic"], counted(len(fact["sources"]), "source"))
        show_proposals(screen, result["proposed"])


class Conflicts(Command):
    example = "acc-guard memory conflicts"
    json_fields = """
        total, conflicts [{newer <item>, older <item>, preferred (the newer's id, or null when their order is
        unknown)}]
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._memory.changes import is_later
        from acc_guard._memory.topics import earliest

        context.mention_missing_store()
        facts = {fact.id: fact for fact in context.memory.facts() if fact.conflicts}
        pairs = [
            {
                "newer": item_json(item_of(newer), context.repository.settings),
                "older": item_json(item_of(older), context.repository.settings),
                "preferred": newer.id if is_later(newer, older) else None,
            }
            for newer in sorted(facts.values(), key=lambda fact: fact.at, reverse=True)
            for older in filter(None, map(facts.get, newer.conflicts))
            if (earliest(older), older.id) < (earliest(newer), newer.id)
        ]
        return {"total": len(pairs), "conflicts": pairs}

    def show(self, screen: Screen, result: Json) -> None:
        if not result["conflicts"]:
            screen.say("No facts are known to contradict each other. `acc-guard memory evolve` compares the new ones.")
            return
        for pair in result["conflicts"]:
            marks = ("preferred", "superseded") if pair["preferred"] else ("order unknown", "order unknown")
            show_item(screen, pair["newer"], marks[0])
            show_item(screen, pair["older"], marks[1])
            screen.gap()
        screen.say(
            "`acc-guard forget ID` removes the one that is wrong, and names its notes. "
            "If the older is right, add it again."
        )


def item_json(item: Item, settings: Settings) -> Json:
    scope = {} if item.record.scope == OWNER else {"scope": item.record.scope}
    return _fields(item) | {"grade": grade_of(item, settings)} | scope


def _fields(item: Item | Hit) -> Json:
    return {name: to_json(getattr(item, name)) for name in ("id", "kind", "text", "source", "at", "tags")}


def show_item(screen: Screen, item: Json, *marks: str) -> None:
    """Print a line that names an episode or a fact, and then the start of its text."""
    marks = (*marks, f"scope {escape.line(item['scope'])}" if "scope" in item else "")
    screen.say(f"{item['id']} ({', '.join(filter(None, (item['kind'], item['grade'], item['at'][:10], *marks)))})")
    screen.say(shortened(item["text"], _PREVIEW), indent=4)
