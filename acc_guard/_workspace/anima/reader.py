"""An agent's folder as our records."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from acc_guard._failures import inert
from acc_guard._growth.history import from_anima
from acc_guard._patterns.haul import Haul
from acc_guard._records.episode import Episode
from acc_guard._records.fact import Fact, fact_id
from acc_guard._workspace.anima import fact_files, usage
from acc_guard._workspace.anima.fact_files import Stated
from acc_guard._workspace.anima.folders import Folder, own_folder
from acc_guard._workspace.times import time_in

_NOTE = "note"
_PYRAMID = {"instances": "fact", "rules": "draft_rule", "patterns": "theme", "ontology": "ontology"}
# Anima distils a topic again for each new instance, and only the number in this line differs.
_TALLY = re.compile(r"\A\[\w+\] 从 \d+ 条 \w+ 中提炼：\s*")
_COMPUTED = ("daily_exp.json", "daily_quests/", "cognitive_profile.json")
_BOOKKEEPING = ("health/", "import_bookmark.json")


def read(folder: Path, haul: Haul) -> None:
    """Of a facts base, only ``haul.agent``'s folder is read. Raises InputError when there is none."""
    files = Folder(own_folder(folder, haul.agent), haul.skipped)
    found = _Found(files, haul)
    for kind, place in ((_NOTE, "facts/episodic/"), ("fact", "facts/semantic/")):
        for name in files.names(place, ".md"):
            _read_fact(files, name, kind, found)
    for stem, level in _PYRAMID.items():
        _read_level(files, f"pyramid/{stem}.jsonl", level, found)
    found.finish()
    haul.traces += usage.traces(files, found.by_anima_id(), haul)
    from_anima([row for _, row in files.rows("exp_history.jsonl")], haul)
    for name in files.names():
        known = "Anima's own bookkeeping" if name in _BOOKKEEPING else "not among the files of Anima that are imported"
        files.skip(name, "computed here from the facts and exp_history.jsonl" if name in _COMPUTED else known)


class _Found:
    """One record for each kind and text, however often Anima stored it."""

    def __init__(self, files: Folder, haul: Haul) -> None:
        self._files, self._haul = files, haul
        self._records: dict[tuple[str, str], Episode | Fact] = {}
        self._keys: dict[str, tuple[str, str]] = {}
        self._cited: dict[tuple[str, str], dict[str, str]] = {}
        """Anima's ids of a record's sources, each with the place that cites it."""

    def add(self, their_id: str, kind: str, stated: Stated, name: str, place: str, topic: str = "") -> None:
        key = self._keys[their_id] = (kind, stated.text)
        self._cited.setdefault(key, {}).update(dict.fromkeys(stated.sources, place))
        if (old := self._records.get(key)) is None:
            self._records[key] = self._record(kind, stated, f"anima:{name}", topic)
            return
        old = replace(old, tags=tuple(dict.fromkeys(old.tags + stated.tags)), grade=old.grade or stated.grade)
        if isinstance(old, Episode):
            self._records[key] = replace(old, repeats=old.repeats + 1)
        else:
            at = max(old.at, stated.at) if stated.at and old.at != self._haul.now else stated.at or old.at
            self._records[key] = replace(old, at=at, updated=at, topic=old.topic or topic)

    def by_anima_id(self) -> dict[str, Episode | Fact]:
        return {their_id: self._records[key] for their_id, key in self._keys.items()}

    def finish(self) -> None:
        ours = self.by_anima_id()
        for key, record in self._records.items():
            if isinstance(record, Episode):
                self._haul.episodes.append(record)
                continue
            sources = {ours[their_id].id: None for their_id in self._cited[key] if their_id in ours}
            self._haul.facts.append(replace(record, sources=tuple(id_ for id_ in sources if id_ != record.id)))
            for their_id, place in self._cited[key].items():
                if their_id not in ours:
                    self._files.skip(place, f"its source {inert.quoted(fact_files.safe(their_id), 60)} is not there")

    def _record(self, kind: str, stated: Stated, source: str, topic: str) -> Episode | Fact:
        agent, at, (text, _, grade, tags, _) = self._haul.agent, stated.at or self._haul.now, stated
        if kind == _NOTE:
            id_ = self._haul.episode_id(at, "anima", agent, text)
            return Episode(id=id_, kind=kind, at=at, agent=agent, text=text, source=source, tags=tags, grade=grade)
        id_ = fact_id(agent, "anima", kind, text)
        fact = Fact(id=id_, agent=agent, level=kind, text=text, topic=topic, at=at, updated=at)
        return replace(fact, source=source, tags=tags, grade=grade)


def _read_fact(files: Folder, name: str, kind: str, found: _Found) -> None:
    if (text := files.text(name)) is None:
        return
    stem = PurePosixPath(name).stem
    try:
        found.add(stem, kind, fact_files.parse(text, stem), name, name)
    except ValueError as error:
        files.skip(name, str(error))


def _read_level(files: Folder, name: str, level: str, found: _Found) -> None:
    for place, row in files.rows(name):
        content, topic, sources = row.get("content"), row.get("topic"), row.get("source_ids")
        if not isinstance(content, str) or not (text := fact_files.safe(_TALLY.sub("", content))):
            files.skip(place, "has no content")
            continue
        their_id = str(row.get("id") or place)
        at = time_in(row.get("created_at")) or fact_files.time_in_id(their_id)
        stated = Stated(text, at, "", (), tuple(map(str, sources)) if isinstance(sources, list) else ())
        found.add(their_id, level, stated, name, place, fact_files.safe(topic) if isinstance(topic, str) else "")
