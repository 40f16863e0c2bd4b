"""Finds what is wrong between records: notes and facts that repeat each other, and references to what is gone."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from acc_guard import _clock
from acc_guard._cli.doctor.records import Repair, fixable
from acc_guard._cli.doctor.survey import Survey
from acc_guard._failures.redact import printable
from acc_guard._memory import tables
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, Json, kind_of, load, to_json
from acc_guard._records.episode import LESSON, episode_id
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Pattern, pattern_id
from acc_guard._store.merging import merged

_CITING = {"fact": (tables.FACTS, ("sources", "conflicts")), "trace": (tables.TRACES, ("links",))}
_warning = partial(fixable, "warning")


def duplicate_repairs(memory: AgentRecords, survey: Survey) -> Iterator[Repair]:
    groups = defaultdict[tuple[object, ...], list[Json]](list)
    for data in (*(each for each in survey.sound["episode"] if each["kind"] == "note"), *survey.sound["fact"]):
        groups[_identity(data)].append(data)
    repeated = [sorted(group, key=lambda each: (each["at"], each["id"])) for group in groups.values() if group[1:]]
    duplicates = {other["id"]: first["id"] for first, *others in repeated for other in others}
    citing = defaultdict[str, list[Json]](list)
    for data in (*survey.sound["fact"], *survey.sound["trace"]) if duplicates else ():
        for id_ in duplicates.keys() & {id_ for name in _CITING[kind_of(data)][1] for id_ in data.get(name, ())}:
            citing[id_].append(data)
    for first, *others in repeated:
        kind = "note" if kind_of(first) == "episode" else "fact"
        for other in others:
            message = f"The {kind} {other['id']} repeats {first['id']} word for word."
            theirs = replace(
                memory, agent=first["agent"], repository=memory.repository.within(first.get("scope", OWNER))
            )
            cited_by = [data for data in citing[other["id"]] if data.get("scope") == first.get("scope")]
            action = partial(_merge, theirs, first["id"], other, cited_by)
            yield _warning(f"duplicate_{kind}", message, "merges the two", action)


def _identity(data: Json) -> tuple[object, ...]:
    """Return what is equal for duplicates. Imported ones also need one place, or the next import brings them back."""
    is_ours = not data.get("source") or data.get("data", {}).get("added")
    place: tuple[object, ...] = () if is_ours else (data["source"], data["at"], data.get("objective"))
    if data.get("level", "fact") != "fact" or LESSON in data.get("data", {}):
        place = (data["id"],)  # The evolution keeps one for each pattern or topic, and would make it again.
    text = unicodedata.normalize("NFC", data.get("text", "").strip())
    return kind_of(data), data.get("scope"), data["agent"], data.get("level", "fact"), text, *place


def _merge(memory: AgentRecords, kept_id: str, other: Json, citing: Sequence[Json]) -> None:
    """Merge a duplicate into the record that is kept. It is deleted last, so a run that was killed can be repeated."""
    repository, id_ = memory.repository, other["id"]
    is_note, redirect = kind_of(other) == "episode", partial(_relinked, {id_: kept_id})
    store = repository.history if is_note else repository.records
    place = repository.key(tables.KEPT_EPISODES if is_note else tables.of_agent(tables.FACTS, memory.agent))
    traces = repository.key(tables.of_agent(tables.TRACES, memory.agent))

    def absorb(old: Json | None) -> Json | None:
        if old is None:
            return None
        both = merged(old, other | {"id": kept_id, "text": old["text"]})
        if is_note:
            return both | {"repeats": old.get("repeats", 0) + other.get("repeats", 0) + 1}
        return redirect(both | {"at": max(old["at"], other["at"])})

    if store.update(place + kept_id, absorb) is None:
        return  # It has been forgotten meanwhile.
    for data in citing:
        repository.records.update(_key(data), redirect)
    if trace := repository.records.get(traces + id_):
        theirs = trace | {"id": kept_id}
        repository.records.update(traces + kept_id, lambda old: redirect(merged(old, theirs) if old else theirs))
    if is_note:
        repository.episodes.delete(id_)
        if note := repository.episodes.get(kept_id):
            repository.episodes.adopt(note)
    else:
        memory.drop_trace(id_)
        store.update(place + id_, lambda _: None)


def _relinked(new_ids: Mapping[str, str | None], old: Json | None) -> Json | None:
    """Return a fact or a trace in which each of these ids is replaced, or for None dropped. None refers to itself."""
    if old is None:
        return None
    result = old | {"updated": to_json(_clock.current.now())}
    for name in old.keys() & _CITING[kind_of(old)][1]:
        ids = dict.fromkeys(new_ids.get(each, each) for each in old[name])
        result[name] = [each for each in ids if each not in (None, old["id"])]
    if newer := old.get("superseded_by"):
        newer = new_ids.get(newer, newer)
        result["superseded_by"] = None if newer == old["id"] else newer
    return result


# Records that point to one that is gone.


def orphan_repairs(memory: AgentRecords, survey: Survey) -> Iterator[Repair]:
    repository, now = memory.repository, _clock.current.now()
    places = (tables.EPISODES, tables.KEPT_EPISODES, tables.FACTS)
    present = {key.rpartition("/")[2] for key in survey.keys if tables.plain(key).startswith(places)}
    horizon = episode_id(now - timedelta(days=min(memory.settings.storage.episode_days, 365_000)), "0")
    prunable = {
        each["id"]
        for each in survey.sound["episode"]
        if each["kind"] == "healing"
        and tables.within(each.get("scope"), tables.KEPT_EPISODES + each["id"]) not in survey.keys
    }

    def gone(data: Json, ids: Iterable[str | None]) -> set[str]:
        """Return the ids that are missing. The store is asked again, since it may have changed since the survey."""
        missing = {id_ for id_ in ids if id_ and id_ not in present}
        return {id_ for id_ in missing if not _exists(_in_scope_of(repository, data), data.get("agent", ""), id_)}

    def dangling(code: str, data: Json, verb: str, ids: set[str]) -> Iterator[Repair]:
        if ids:
            listed = printable(", ".join(sorted(ids)[:3]))[:200] + f" and {len(ids) - 3:,} more" * (len(ids) > 3)
            message = f"The {kind_of(data)} {data['id']} {verb} what is gone: {listed}."
            action = partial(repository.records.update, _key(data), partial(_relinked, dict.fromkeys(ids)))
            yield _warning(code, message, "drops the references", action)

    for trace in survey.sound["trace"]:
        if gone(trace, [trace["id"]]) and repository.records.get(_key(trace)):
            message = f"The trace {trace['id']} belongs to no episode or fact."
            action = partial(repository.records.update, _key(trace), lambda _: None)
            yield _warning("orphan_trace", message, "removes it", action)
            continue
        # Retention leaves the links to a pruned episode, whose id starts with its time.
        links = (id_ for id_ in trace.get("links", ()) if not ("T" in id_ and id_ < horizon))
        yield from dangling("orphan_link", trace, "links to", gone(trace, links))
    for fact in survey.sound["fact"]:
        sources, conflicts = fact.get("sources", ()), [*fact.get("conflicts", ()), fact.get("superseded_by")]
        yield from dangling("orphan_citation", fact, "cites", gone(fact, sources))
        yield from dangling("orphan_conflict", fact, "conflicts with", gone(fact, conflicts))
        for id_ in sorted(prunable.intersection(sources)):
            prunable.remove(id_)
            message = f"Retention could prune the episode {id_}, a source of the fact {fact['id']}."
            keep = partial(_in_scope_of(repository, fact).episodes.keep, id_)
            yield _warning("source_unkept", message, "keeps it for good", keep)
    for key, marker in survey.markers.items():
        if gone(marker, [str(marker.get("id"))]) and repository.history.get(key) == marker:
            action = partial(repository.history.update, key, partial(_unless_changed, marker))
            yield _warning("orphan_marker", f"The marker {key} names a note that is gone.", "removes it", action)
    for data in survey.sound["fix"]:
        key = tables.PATTERNS + pattern_id(data["tool"], data.get("signature", ""))
        if not data.get("declared") and key not in survey.keys and repository.records.get(key) is None:
            message = f"The fix {data['id']} belongs to no pattern, so it is applied but not shown with one."
            remake = partial(_recreate_pattern, repository, data)
            yield _warning("orphan_fix", message, "makes the pattern again", remake)


def _key(data: Json) -> str:
    return tables.within(data.get("scope"), tables.of_agent(_CITING[kind_of(data)][0], data["agent"]) + str(data["id"]))


def _in_scope_of(repository: Repository, data: Json) -> Repository:
    return repository.within(data.get("scope", OWNER))


def _exists(repository: Repository, agent: str, id_: str) -> bool:
    return id_.isascii() and bool(
        repository.episodes.get(id_) or repository.facts.get(tables.of_agent(tables.FACTS, agent) + id_)
    )


def _unless_changed(seen: Json, stored: Json | None) -> Json | None:
    return None if stored == seen else stored


def _recreate_pattern(repository: Repository, data: Json) -> None:
    """Make a fix's pattern again from what the fix knows of it. Removing the fix would lose what was learned."""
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
