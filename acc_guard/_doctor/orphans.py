"""Records that point to one that is gone."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial

from acc_guard import _clock
from acc_guard._doctor.ailment import Ailment, curable
from acc_guard._doctor.survey import Survey
from acc_guard._failures.redact import printable
from acc_guard._memory.bank import Bank
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json, kind_of, load, to_json
from acc_guard._records.episode import episode_id
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Pattern, pattern_id
from acc_guard._records.scope import OWNER

_PLACES = {"fact": keys.FACTS, "trace": keys.TRACES}


def ailments(bank: Bank, survey: Survey) -> Iterator[Ailment]:
    repository, now = bank.repository, _clock.current.now()
    places = (keys.EPISODES, keys.KEPT_EPISODES, keys.FACTS)
    present = {key.rpartition("/")[2] for key in survey.keys if keys.plain(key).startswith(places)}
    horizon = episode_id(now - timedelta(days=min(bank.settings.storage.episode_days, 365_000)), "0")
    prunable = {
        each["id"]
        for each in survey.sound["episode"]
        if each["kind"] == "healing"
        and keys.within(each.get("scope"), keys.KEPT_EPISODES + each["id"]) not in survey.keys
    }

    def gone(data: Json, ids: Iterable[str | None]) -> set[str]:
        """The store is asked again, since a writer may have been at work since the survey."""
        missing = {id_ for id_ in ids if id_ and id_ not in present}
        return {id_ for id_ in missing if not _exists(_home(repository, data), data.get("agent", ""), id_)}

    def dangling(code: str, data: Json, verb: str, ids: set[str]) -> Iterator[Ailment]:
        if ids:
            listed = printable(", ".join(sorted(ids)[:3]))[:200] + f" and {len(ids) - 3:,} more" * (len(ids) > 3)
            message = f"The {kind_of(data)} {data['id']} {verb} what is gone: {listed}."
            yield curable("warning", code, message, "drops the references", partial(_strip, repository, data, ids))

    for trace in survey.sound["trace"]:
        if gone(trace, [trace["id"]]) and repository.records.get(_key(trace)):
            message = f"The trace {trace['id']} belongs to no episode or fact."
            yield curable(
                "warning",
                "orphan_trace",
                message,
                "removes it",
                partial(repository.records.update, _key(trace), lambda _: None),
            )
            continue
        # Retention leaves the links to a pruned episode, whose id starts with its time.
        links = (id_ for id_ in trace.get("links", ()) if not ("T" in id_ and id_ < horizon))
        yield from dangling("orphan_link", trace, "links to", gone(trace, links))
    for fact in survey.sound["fact"]:
        sources, rivals = fact.get("sources", ()), [*fact.get("conflicts", ()), fact.get("superseded_by")]
        yield from dangling("orphan_citation", fact, "cites", gone(fact, sources))
        yield from dangling("orphan_conflict", fact, "conflicts with", gone(fact, rivals))
        for id_ in sorted(prunable.intersection(sources)):
            prunable.remove(id_)
            message = f"Retention could prune the episode {id_}, a source of the fact {fact['id']}."
            yield curable(
                "warning",
                "source_unkept",
                message,
                "keeps it for good",
                partial(_home(repository, fact).episodes.keep, id_),
            )
    for key, marker in survey.markers.items():
        if gone(marker, [str(marker.get("id"))]) and repository.history.get(key) == marker:
            cure = partial(repository.history.update, key, partial(_unless_changed, marker))
            yield curable(
                "warning", "orphan_marker", f"The marker {key} names a note that is gone.", "removes it", cure
            )
    for data in survey.sound["fix"]:
        key = keys.PATTERNS + pattern_id(data["tool"], data.get("signature", ""))
        if not data.get("declared") and key not in survey.keys and repository.records.get(key) is None:
            message = f"The fix {data['id']} belongs to no pattern, so it is applied but not shown with one."
            yield curable(
                "warning", "orphan_fix", message, "makes the pattern again", partial(_adopt, repository, data)
            )


def _key(data: Json) -> str:
    return keys.within(data.get("scope"), keys.of_agent(_PLACES[kind_of(data)], data["agent"]) + str(data["id"]))


def _home(repository: Repository, data: Json) -> Repository:
    return repository.within(data.get("scope", OWNER))


def _exists(repository: Repository, agent: str, id_: str) -> bool:
    return id_.isascii() and bool(
        repository.episodes.get(id_) or repository.facts.get(keys.of_agent(keys.FACTS, agent) + id_)
    )


def _unless_changed(seen: Json, stored: Json | None) -> Json | None:
    return None if stored == seen else stored


def _strip(repository: Repository, data: Json, ids: set[str]) -> None:
    now = to_json(_clock.current.now())

    def change(old: Json | None) -> Json | None:
        if old is None:
            return None
        names = old.keys() & {"links", "sources", "conflicts"}
        new = old | {name: [id_ for id_ in old[name] if id_ not in ids] for name in names} | {"updated": now}
        return new | {"superseded_by": None} if old.get("superseded_by") in ids else new

    repository.records.update(_key(data), change)


def _adopt(repository: Repository, data: Json) -> None:
    """From what the fix knows of it. Removing the fix would lose what was learned."""
    fix = load(Fix, data)
    at, id_ = fix.updated or _clock.current.now(), pattern_id(fix.tool, fix.signature)
    pattern = Pattern(
        id=id_,
        tool=fix.tool,
        signature=fix.signature,
        signature_version=0,
        category=fix.category,
        example=fix.signature,
        first_seen=at,
        last_seen=at,
    )
    repository.amend(id_, lambda old: old or replace(pattern, count=max(fix.wins + fix.losses, 1), healed=fix.wins))
