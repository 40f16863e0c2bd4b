"""All that a store needs from time to time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from acc_guard._config.places import Places
from acc_guard._errors import GuardError
from acc_guard._llm import Models
from acc_guard._patterns import resolving
from acc_guard._patterns.deliveries import Deliveries
from acc_guard._patterns.ledger import Ledger
from acc_guard._records.pattern import Pattern
from acc_guard._store.database import make_folders
from acc_guard._transcripts import mining
from acc_guard._transcripts.reading import Listener
from acc_guard._workspace.sync import Outcome, sync
from acc_guard._workspace.writing import locked


@dataclass
class Done:
    mined: mining.Mined | None = None
    """None when there are no transcripts, or mining failed."""
    cleared: list[Pattern] = field(default_factory=list)
    pruned: int = 0
    files: list[Outcome] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    """By step."""


def upkeep(
    places: Places,
    ledger: Ledger,
    paths: Sequence[str],
    listener: Listener,
    *,
    passed_over: Callable[[], int],
    cycles_of: str | None,
) -> Done | None:
    """None when another is at work on this store. Each step is safe beside itself; the lock spares doing it twice."""
    make_folders(places.store, places.store / "records")
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(places.store / "records", seconds=0))
        except TimeoutError:
            return None
        return _steps(places, ledger, paths, listener, passed_over, cycles_of)


def _steps(
    places: Places,
    ledger: Ledger,
    paths: Sequence[str],
    listener: Listener,
    passed_over: Callable[[], int],
    cycles_of: str | None,
) -> Done:
    done, settings = Done(), ledger.settings

    @contextmanager
    def step(name: str) -> Iterator[None]:
        """One that fails stops no other."""
        try:
            yield
        except (GuardError, OSError) as error:
            done.errors[name] = str(error)

    with step("mine"):
        if paths := paths or mining.default_paths(settings, places):
            models = Models(timeout=settings.models.timeout_seconds)
            done.mined = mining.mine(ledger, places, paths, models=models, listener=listener)
    patterns: list[Pattern] = []
    with step("resolve"):
        patterns = ledger.patterns()
        done.cleared = resolving.close(ledger, resolving.unreported(patterns), agent=places.agent)
    with step("prune"):
        done.pruned = ledger.episodes.prune() + Deliveries(ledger).prune()
    # Before the sync, which takes the event to the workspace's log.
    with step("event"):
        counts = {
            "errors_found": done.mined.corrections if done.mined else 0,
            "patterns_active": sum(not pattern.resolved_at for pattern in patterns),
            "patterns_resolved": len(done.cleared),
        }
        # Nobody reads a scheduled job's output, so what went amiss must be in its event.
        amiss = {
            "passed_over": passed_over(),
            "unanswered": done.mined and done.mined.unanswered,
            "dropped": done.mined and done.mined.dropped,
            "failed": ",".join(done.errors),
        }
        fields = {**counts, **{name: value for name, value in amiss.items() if value}}
        ledger.episodes.add_event("analysis", fields, agent=places.agent)
    with step("sync"):
        done.files = sync(places, ledger, cycles_of=cycles_of)
    return done
