"""Which records go with those that a person has named."""

from collections.abc import Iterable, Sequence

from acc_guard._memory.items import item_of
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.cue import Cue
from acc_guard._records.episode import Episode
from acc_guard._records.fact import LESSON, Fact
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Pattern
from acc_guard._records.problem import Problem, problem_id
from acc_guard._records.rule import Rule
from acc_guard._records.scope import OWNER
from acc_guard._records.turn import Turn
from acc_guard._transcripts import hindsight, turns

Record = Pattern | Fix | Rule | Problem | Episode | Turn | Cue | Fact


def all_records(repository: Repository) -> list[Record]:
    """Return what can be forgotten, in every scope."""
    operator = repository.operator
    return [
        *operator.patterns(),
        *operator.fixbook.all(),
        *operator.rulebook.all(),
        *operator.notebook.all(),
        *operator.episodes,
        *turns.stored(operator),
        *operator.cues.scan(keys.CUES),
        *operator.facts.scan(keys.FACTS),
    ]


def own_records(view: Repository) -> list[Record]:
    """Return a scope's episodes, turns and facts, and its hints unless it is the owner. It reads no other's."""
    lent = (*view.episodes, *turns.stored(view), *view.facts.scan(keys.FACTS))
    hints = view.fixbook.all() if view.scope != OWNER else ()
    return [record for record in (*lent, *hints) if scope_of(record) == view.scope]


def scope_of(record: Record) -> str:
    return getattr(record, "scope", OWNER)


def identity(record: Record) -> tuple[type, str, str]:
    """A pattern or a fix is the same in all the scopes that have met it."""
    return type(record), OWNER if isinstance(record, Pattern | Fix) else scope_of(record), record.id


def _reading(record: Record) -> tuple[str, ...] | None:
    if isinstance(record, Episode) and record.kind in ("healing", "correction"):
        return record.scope, record.agent, record.kind, item_of(record).text
    return None


def _is_made_of(record: Record, imported: Sequence[Episode]) -> bool:
    """Whether it is a pattern that an import made of these entries alone, so that even its name is their words."""
    if not (isinstance(record, Pattern) and record.source):
        return False
    if record.episodes:
        return record.count == len(record.episodes) and set(record.episodes) <= {each.id for each in imported}
    return any(record.example in each.text.split("\n") for each in imported if record.example)


class Choice:
    """The named records with all that belongs to a named pattern, or all of one tool's."""

    def __init__(self, records: Sequence[Record], named: Iterable[Record], tool: str | None = None) -> None:
        of_tool = (each for each in records if isinstance(each, Pattern) and tool is not None and each.tool == tool)
        self.named = {identity(record): record for record in (*named, *of_tool)}
        self.asked = set(self.named)
        """Those that a second run can find again by the same request."""
        # A search shows the episodes that read alike as one hit, and the words would stay in the others.
        if readings := set(filter(None, map(_reading, self.named.values()))):
            self.named |= {identity(record): record for record in records if _reading(record) in readings}
        episodes = (each for each in self.named.values() if isinstance(each, Episode))
        if imported := [each for each in episodes if each.source and each.scope == OWNER]:
            self.named |= {identity(each): each for each in records if _is_made_of(each, imported)}
        self._tool = tool
        self._patterns = {each.id: each for each in self.named.values() if isinstance(each, Pattern)}
        self._causes = {(pattern.tool, pattern.signature) for pattern in self._patterns.values()}
        # A cycle that met several failures is filed under its first, and quotes the others too.
        self._quoting = {id_ for pattern in self._patterns.values() for id_ in pattern.episodes}
        self._implied: set[tuple[type, str, str]] = {(Problem, OWNER, problem_id(id_)) for id_ in self._patterns}
        # A correction's words are in its turn too, and a turn's in its episode.
        for record in self.named.values():
            if isinstance(record, Episode) and record.kind == "correction":
                self._implied.add((Turn, record.scope, str(record.data.get("turn"))))
            elif isinstance(record, Turn):
                self._implied.add((Episode, record.scope, hindsight.episode_of(record)))
        self.going: list[Record] = []
        self.staying: list[Record] = []
        for record in records:
            (self.going if self._covers(record) else self.staying).append(record)

    def _covers(self, record: Record) -> bool:
        if (name := identity(record)) in self.named or name in self._implied:
            return True
        # A rule is permanent: clearing a tool's history must lift no block.
        if isinstance(record, Rule | Problem | Cue):
            return False
        if isinstance(record, Fact):
            # Any other follows its episodes, and may have some that stay.
            return record.pattern in self._patterns and (record.level != "fact" or LESSON in record.data)
        if isinstance(record, Turn):
            return (None, record.name) in self._causes
        if isinstance(record, Episode) and record.id in self._quoting:
            return True
        return (record.tool, record.signature) in self._causes or (self._tool is not None and record.tool == self._tool)
