"""Keeps this machine's copy of a shared store in step with its server, in a thread.

No tool call waits for the server, except the first, which waits a moment for the rules.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from acc_guard._config.server import Server
from acc_guard._config.settings import Storage
from acc_guard._faults import fail_open, log
from acc_guard._processes import in_each_child, when_worker_ends
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._store.base import FILES, Store
from acc_guard._store.database import DAMAGE_MARK, RULES_MARK, SYNC_LOCK, make_folders
from acc_guard._store.disk import DiskStore
from acc_guard._store.locks import locked_file
from acc_guard._store.shared import exchange, outbox
from acc_guard._store.shared.down_flag import ServerDownFlag
from acc_guard._store.shared.exchange import DropForgotten, Exchange, Tombstones, is_cut_off
from acc_guard._store.shared.remote import LostDataError, Remote, order


@contextmanager
def _sync_lock(folder: Path, seconds: float) -> Iterator[bool]:
    """Let one process of the machine sync at a time, and yield whether the lock came in time."""
    with ExitStack() as stack:
        try:
            make_folders(folder, folder)
            (folder / SYNC_LOCK).touch(mode=0o600)
            stack.enter_context(locked_file(folder / SYNC_LOCK, seconds=seconds))
            is_ours = True
        except TimeoutError:
            is_ours = False
        except OSError as error:
            raise StoreError(f"{folder}: {error.strerror}") from None
        yield is_ours


WAIT_SECONDS = 2.0
"""How long to wait for fresh records, unless the server is known to be away."""
_GATHER_SECONDS = 0.2
_HISTORY_SECONDS = 30.0
_BUSY_SECONDS = 10.0
_FORGETTING_SECONDS = 60.0
"""How long after a tombstone the deletions that belong to it are expected."""
RETRY_SECONDS = 30.0
"""How long a process waits before it starts a job again that has failed."""
_JOB_SECONDS = 300.0
_JOB = """import pickle, pkgutil, sys
sys.path[:] = sys.argv[2:]
pkgutil.resolve_name(sys.argv[1])(*pickle.load(sys.stdin.buffer))"""

OnChange = Callable[[Store, Store, Set[str]], None]


def run_job(function: str, *arguments: object) -> None:
    """Call the function ``MODULE:NAME`` in a process of its own, and wait for it. Raises StoreError."""
    if getattr(sys, "frozen", False) or not sys.executable:
        raise StoreError("this program cannot start Python")
    command = [sys.executable, "-P", "-c", _JOB, function, *map(str, sys.path)]
    try:
        job = subprocess.run(command, input=pickle.dumps(arguments), capture_output=True, timeout=_JOB_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        raise StoreError(f"{function}: {getattr(error, 'strerror', None) or 'it took too long'}") from None
    if job.returncode:
        raise StoreError(job.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"{function} was ended")


class Replica:
    def __init__(
        self, folder: Path, server: Server, settings: Storage, on_change: OnChange, drop_forgotten: DropForgotten
    ) -> None:
        self.folder, self.server, self._settings, self._on_change = folder, server, settings, on_change
        self._down_flag, self._drop_forgotten = ServerDownFlag(folder), drop_forgotten
        self._files = [
            DiskStore(folder, name, timeout=settings.timeout_seconds, set_up=outbox.set_up) for name in FILES
        ]
        self._start_afresh()
        in_each_child(self, Replica._start_afresh)

    def _start_afresh(self) -> None:
        self._remote: Remote | None = None
        self._direct: Remote | None = None
        self._unshown: set[str] = set()
        self._thread: threading.Thread | None = None
        self._starting, self._syncing = threading.Lock(), threading.Lock()
        self._wanted, self._urgent, self._has_rules = threading.Event(), threading.Event(), threading.Event()
        self._waiters: list[tuple[threading.Event, bool]] = []
        self._history_at = time.monotonic()
        self._has_warned = self._has_synced = False
        self._salvage_at = 0.0
        _unsent.discard(self)

    @property
    def remote(self) -> Remote:
        self._remote = remote = self._remote or Remote(self.server, self._settings.timeout_seconds)
        return remote

    @property
    def is_away(self) -> bool:
        return bool(self._down_flag)

    @property
    def has_synced(self) -> bool:
        return bool(outbox.place_of(self._files[0]).cursor)

    @property
    def has_lost_data(self) -> bool:
        """Whether the server was last found to lack what this copy has seen there."""
        return any(outbox.place_of(file).lost for file in self._files)

    @property
    def waiting(self) -> int:
        """How many records the server does not have yet."""
        return sum(row[0] for file in self._files for row in file.select(outbox.WAITING))

    def follow(self) -> None:
        """Start the thread if need be, and then wait a moment for the rules, which another machine may have made."""
        if self._thread is None:
            with self._starting:
                if self._thread is None:
                    self._wanted.set()
                    thread = threading.Thread(
                        target=_run_rounds, args=(weakref.ref(self),), name="acc-guard", daemon=True
                    )
                    with suppress(RuntimeError):  # At shutdown. What is written stays for the next process.
                        thread.start()
                        if self.is_away:
                            _unsent.add(self)  # Or a machine of short processes would never learn that it is back.
                        else:
                            self._wait(self._has_rules, WAIT_SECONDS)
                    self._thread = thread

    def fetch_first_rules(self) -> None:
        """Give a copy that has never been fetched its rules, without starting the rounds. Raises StoreError soon."""
        if self.has_synced:
            return self._note_rules()
        silence = StoreError(f"{self.server}: its rules did not come within {WAIT_SECONDS:g} s")
        if self._down_flag.was_silent_lately:
            raise silence
        remote, errors = Remote(self.server, WAIT_SECONDS, retries=0), list[StoreError]()

        def fetch() -> None:
            try:
                with self._exchanging(remote) as (records, _):
                    records.take_rules()
                    self._down_flag.end()
                    self._note_rules()
            except StoreError as error:
                errors.append(error)

        # No timeout covers the look-up of a host's name, or the wait for another process, which may bring the rules.
        started, thread = time.monotonic(), threading.Thread(target=fetch, name="acc-guard", daemon=True)
        thread.start()
        while thread.is_alive() and time.monotonic() - started < WAIT_SECONDS:
            thread.join(_GATHER_SECONDS)
            if os.path.exists(self.folder / RULES_MARK):  # noqa: PTH110
                return None
        if self._has_rules.is_set():
            return None
        if errors:
            raise errors[0]
        self._down_flag.note(started)
        raise silence

    def _note_rules(self) -> None:
        with suppress(OSError):
            (self.folder / RULES_MARK).touch(exist_ok=False)
        self._has_rules.set()

    def written(self) -> None:
        _unsent.add(self)
        if not self._wanted.is_set():
            self._wanted.set()
        when_worker_ends(_send_all, priority=-1)

    def catch_up(self, *, history: bool = False) -> None:
        """Wait for one whole round, though not for a server that is away."""
        done = self._ask_for_round(history)
        if not self.is_away:
            self._wait(done, WAIT_SECONDS)

    def probe(self) -> None:
        """Raise StoreError if the server is away, sooner than a round would."""
        started = time.monotonic()
        try:
            Remote(self.server, WAIT_SECONDS / (2 if self.is_away else 1), retries=0).ping()
        except StoreError:
            self._note_away(started)
            raise

    def sync(self, *, history: bool = True, wait: bool = True, afresh: bool = False) -> None:
        """Do one round now. Raises StoreError. Without ``wait``, leave it to a process that is syncing already."""
        mark = self.folder / DAMAGE_MARK
        if not os.path.exists(mark):  # noqa: PTH110  # Path.exists raises for a folder that we may not search.
            try:
                return self._sync(history=history, wait=wait, afresh=afresh)
            except StoreError:
                if not os.path.exists(mark):  # noqa: PTH110
                    raise
        self._salvage(mark)
        return self._sync(history=True, wait=wait, afresh=afresh)

    def _salvage(self, mark: Path) -> None:
        """Replace the damaged files by ones that keep the outbox, and ask for all else again."""
        with self._exchanging(remote := self.remote, shows=False):
            remote.ping()  # Until the server can fill the gaps, a damaged file is safer than one that passes for whole.
        with self._syncing, _sync_lock(self.folder, _BUSY_SECONDS) as is_ours:
            if not is_ours or time.monotonic() < self._salvage_at or not mark.exists():
                return
            self._salvage_at = time.monotonic() + RETRY_SECONDS
            # Reading a file as bytes would end every lock that SQLite has on it in this process.
            run_job("acc_guard._store.salvage:salvage_copy", self.folder, self._settings.timeout_seconds)
        log.info("The copy %s was found damaged, and is fetched again from %s.", self.folder, self.server)

    def _sync(self, *, history: bool, wait: bool, afresh: bool) -> None:
        if (self.is_away or not self._has_synced) and self.waiting:
            # What has waited here may have been forgotten meanwhile, and would stay in the server's append-only file.
            with self._exchanging(self.remote, wait=wait) as files:
                if files and not is_cut_off(files[0], tombstones := Tombstones(files[0], self._drop_forgotten)):
                    is_cut_off(files[1], tombstones)  # It must know which tombstones are news to this copy.
                    files[0].take_tombstones()
        with self._exchanging(self.remote, wait=wait) as files:
            if not files:
                return
            self._has_synced = True
            records, episodes = files
            tombstones = Tombstones(records, self._drop_forgotten)
            if is_cut_off(records, tombstones):
                raise LostDataError(self.server)
            # After a restore the history rejoins at once, while it is known which tombstones are news to this copy.
            if (place := records.place).stale or place.rewrite:
                history = True
                is_cut_off(episodes, tombstones)
            records.run(afresh=afresh, on_rules=self._note_rules)
            self._note_rules()
            # What was forgotten must leave the history at once too.
            forgot_at = records.place.forgot_at
            if history or forgot_at or episodes.local.select(outbox.ANY_WAITING):
                if is_cut_off(episodes, tombstones):
                    raise LostDataError(self.server)
                episodes.run(fetch=history or bool(forgot_at), afresh=afresh)
            for file in files if forgot_at else ():
                if file.place.shrunk:
                    file.local.scrub()
                    file.note(shrunk="")
            if forgot_at and not 0 <= time.time() - order(forgot_at)[0] < _FORGETTING_SECONDS:
                records.note(forgot_at="")
            if records.place.rewrite:
                if remark := self.remote.rewrite_files(self._settings.timeout_seconds):
                    log.warning("%s", remark)
                records.note(rewrite="")
            self._down_flag.end()

    def write_through(
        self, name: str, changes: Mapping[str, Callable[[str | None], str | None]]
    ) -> dict[str, str | None]:
        """Change records of one file on the server itself, and return them. Raises StoreError."""
        # Such a change has no receipt, so it must not be sent again when its answer is lost.
        self._direct = self._direct or Remote(self.server, self._settings.timeout_seconds, retries=0)
        with self._exchanging(self._direct, shows=False) as files:
            return files[FILES.index(name)].write_through(changes)

    def restore(self, *, keeps_server: bool) -> bool:
        """Restore the server. Return False if it has lost nothing that this copy has seen. Raises StoreError."""
        with self._exchanging(self.remote) as files:
            tombstones = Tombstones(files[0], self._drop_forgotten)
            is_needed = bool([file for file in files if is_cut_off(file, tombstones)]) or keeps_server
            for file in files if is_needed else ():
                exchange.restore(file, tombstones, keeps_server=keeps_server)
        self.sync()
        return is_needed

    @contextmanager
    def _exchanging(self, remote: Remote, *, wait: bool = True, shows: bool = True) -> Iterator[list[Exchange]]:
        """Yield both files while the copy's lock is held, or none. ``shows`` brings the views in step afterwards."""
        with self._syncing, _sync_lock(self.folder, _BUSY_SECONDS if wait else 0) as is_ours:
            if wait and not is_ours:
                raise StoreError(f"{self.folder}: another process has been syncing it for {_BUSY_SECONDS:g} s")
            started = time.monotonic()
            files = [Exchange(*file, remote) for file in zip(FILES, self._files, strict=True)]
            try:
                yield files if is_ours else []
            except LostDataError:
                self._down_flag.end()
                self._limit_history()
                raise
            except RecordError:
                raise
            except StoreError:
                self._remote = self._direct = None  # The password in its file may have changed.
                self._note_away(started)
                raise
            finally:
                self._unshown |= files[0].changed
                if shows:
                    changed, self._unshown = self._unshown, set()
                    self._on_change(self._files[0], self._files[1], changed)

    def close(self) -> None:
        """Send what is waiting, if the server is there."""
        if self in _unsent and not self._down_flag.was_silent_lately:
            self._wait(self._ask_for_round(), WAIT_SECONDS if self.is_away else self._settings.timeout_seconds)
        if self._thread is None:
            self._remote = self._direct = None
        for file in self._files:
            file.close()

    def _ask_for_round(self, history: bool = False) -> threading.Event:
        self.follow()
        self._waiters.append((done := threading.Event(), history))
        self._urgent.set()
        self._wanted.set()
        return done

    def _wait(self, done: threading.Event, seconds: float) -> None:
        """Wait for an event, and take a server that stays silent as away: the process may end before a timeout."""
        started = time.monotonic()
        if not done.wait(seconds) and (remote := self._remote) and remote.answered_at < started:
            self._note_away(started)

    def _round(self) -> None:
        self._wanted.clear()
        self._urgent.clear()
        waiters = [self._waiters.pop() for _ in range(len(self._waiters))]
        # No tool call reads another machine's episodes, and a fleet makes many.
        history = any(wanted for _, wanted in waiters) or time.monotonic() - self._history_at >= _HISTORY_SECONDS
        with fail_open("syncing with the server"):
            try:
                self.sync(history=history, wait=bool(waiters) or not self._has_rules.is_set())
                self._history_at, self._has_warned = time.monotonic() if history else self._history_at, False
            except StoreError as error:
                if not self._has_warned:
                    log.warning("%s. Carrying on with this machine's copy; its changes are sent later.", error)
                self._has_warned = True
        if not self._wanted.is_set() and (self.is_away or not self._is_waiting()):
            _unsent.discard(self)
        for each in (self._has_rules, *(done for done, _ in waiters)):
            each.set()

    def _is_waiting(self) -> bool:
        with suppress(StoreError):
            return any(file.select(outbox.ANY_WAITING) for file in self._files)
        return False

    def _note_away(self, asked_at: float) -> None:
        self._down_flag.note(asked_at)
        self._limit_history()

    def _limit_history(self) -> None:
        with suppress(StoreError):
            if self._files[1].select(outbox.ANY_WAITING) and (dropped := self._files[1].transact(outbox.limit_history)):
                log.debug("%s episodes stay on this machine, since too many are waiting.", dropped)


def _run_rounds(owner: "weakref.ref[Replica]") -> None:
    """Run the rounds. The thread holds the replica only during one, and so ends with the last guard that uses it."""
    while (replica := owner()) is not None:
        replica._round()
        wanted, urgent, seconds = replica._wanted, replica._urgent, replica._settings.sync_seconds
        del replica
        # In an outage of some service every call changes one pattern. Gathered, that is one change.
        urgent.wait(min(_GATHER_SECONDS, seconds))
        wanted.wait(seconds)


_unsent: set[Replica] = set()
"""These outlive a guard that was dropped, until their changes are sent."""


@atexit.register
def _send_all() -> None:
    for replica in list(_unsent):
        replica.close()
