"""Exact repeats among an agent's notes and facts."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._doctor.ailment import Ailment, curable
from acc_guard._doctor.survey import Survey
from acc_guard._memory.bank import Bank
from acc_guard._patterns import keys
from acc_guard._patterns.merging import merged
from acc_guard._records.codec import Json, kind_of, to_json
from acc_guard._records.fact import LESSON
from acc_guard._records.scope import OWNER

_CITING = {"fact": (keys.FACTS, ("sources", "conflicts")), "trace": (keys.TRACES, ("links",))}


def ailments(bank: Bank, survey: Survey) -> Iterator[Ailment]:
    groups = defaultdict[tuple[object, ...], list[Json]](list)
    for data in (*(each for each in survey.sound["episode"] if each["kind"] == "note"), *survey.sound["fact"]):
        groups[_identity(data)].append(data)
    repeated = [sorted(group, key=lambda each: (each["at"], each["id"])) for group in groups.values() if group[1:]]
    heirs = {other["id"]: first["id"] for first, *others in repeated for other in others}
    citing = defaultdict[str, list[Json]](list)
    for data in (*survey.sound["fact"], *survey.sound["trace"]) if heirs else ():
        for id_ in heirs.keys() & {id_ for name in _CITING[kind_of(data)][1] for id_ in data.get(name, ())}:
            citing[id_].append(data)
    for first, *others in repeated:
        kind = "note" if kind_of(first) == "episode" else "fact"
        for other in others:
            message = f"The {kind} {other['id']} repeats {first['id']} word for word."
            theirs = replace(bank, agent=first["agent"], repository=bank.repository.within(first.get("scope", OWNER)))
            cited_by = [data for data in citing[other["id"]] if data.get("scope") == first.get("scope")]
            cure = partial(_merge, theirs, first["id"], other, cited_by)
            yield curable("warning", f"duplicate_{kind}", message, "merges the two", cure)


def _identity(data: Json) -> tuple[object, ...]:
    """Imported files may well say the same at two places, and the next import would bring a merged one back."""
    is_ours = not data.get("source") or data.get("data", {}).get("added")
    place: tuple[object, ...] = () if is_ours else (data["source"], data["at"], data.get("objective"))
    if data.get("level", "fact") != "fact" or LESSON in data.get("data", {}):
        place = (data["id"],)  # The evolution keeps one for each pattern or topic, and would make it again.
    text = unicodedata.normalize("NFC", data.get("text", "").strip())
    return kind_of(data), data.get("scope"), data["agent"], data.get("level", "fact"), text, *place


def _merge(bank: Bank, heir: str, other: Json, citing: Sequence[Json]) -> None:
    """The repeat goes last, so that a run that was killed can be repeated."""
    repository, id_ = bank.repository, other["id"]
    is_note, now = kind_of(other) == "episode", to_json(_clock.current.now())
    store = repository.history if is_note else repository.records
    place = repository.key(keys.KEPT_EPISODES if is_note else keys.of_agent(keys.FACTS, bank.agent))
    traces = repository.key(keys.of_agent(keys.TRACES, bank.agent))

    def absorb(old: Json | None) -> Json | None:
        if old is None:
            return None
        both = merged(old, other | {"id": heir, "text": old["text"]})
        if is_note:
            return both | {"repeats": old.get("repeats", 0) + other.get("repeats", 0) + 1}
        return redirect(both | {"at": max(old["at"], other["at"])})

    def redirect(old: Json | None) -> Json | None:
        if old is None:
            return None
        result = old | {"updated": now}
        for name in _CITING[kind_of(old)][1]:
            ids = dict.fromkeys(heir if each == id_ else each for each in old.get(name, ()))
            result[name] = [each for each in ids if each != old["id"]]
        if old.get("superseded_by") in (id_, old["id"]):
            result["superseded_by"] = None if old["id"] == heir else heir
        return result

    if store.update(place + heir, absorb) is None:
        return  # It has been forgotten meanwhile.
    for data in citing:
        key = keys.of_agent(_CITING[kind_of(data)][0], data["agent"]) + data["id"]
        repository.records.update(repository.key(key), redirect)
    if trace := repository.records.get(traces + id_):
        theirs = trace | {"id": heir}
        repository.records.update(traces + heir, lambda old: redirect(merged(old, theirs) if old else theirs))
    if is_note:
        repository.episodes.delete(id_)
        if note := repository.episodes.get(heir):
            repository.episodes.adopt(note)
    else:
        bank.drop_trace(id_)
        store.update(place + id_, lambda _: None)
