"""What is forgotten is in no byte that acc-guard wrote, and nothing brings it back."""

import itertools
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from acc_guard import ConfigError, Guard, StoreError, self_heal
from acc_guard._store.disk import DiskStore
from tests.cli.conftest import cli  # noqa: F401
from tests.support.redis_server import RedisServer

NOTE = "Zorblatt has had diabetes since the spring."
ENTRIES = {
    ".learnings/LEARNINGS.md": (
        "## [LRN-20260105-001] best_practice\n\n**Priority**: high\n**Status**: pending\n\n"
        "### Summary\nQuixley's invoices need a currency.\n\n### Suggested Action\nAlways ask Quixley first.\n"
    ),
    "memory/self-heal.md": (
        "## Self-heal: 2026-01-05 10:00 Send mail to Quixley\n- Signature: SMTP refused Quixley\n"
        "- Class: auth_or_config\n- Attempt1: use port 587 for Quixley -> success\n- Final: success\n"
    ),
}


@pytest.fixture
def command(cli):  # noqa: F811
    cli.json("init")
    return cli


def holders(word, folder="."):
    """By its stem, which is what the index keeps."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in files if word.lower()[:6].encode() in path.read_bytes().lower())


def fail(guard, name, times=1):
    @self_heal(guard=guard, on_failure="return")
    def lookup(patient):
        raise ValueError(f"the patient {patient} is not insured")

    for _ in range(times):
        lookup(name)


def transcript(path, words):
    said = ["Book it", "I booked the dentist.", f"No, I asked for the oncologist for {words}"]
    roles = ("user", "assistant", "user")
    Path(path).write_text(json.dumps([{"role": role, "content": text} for role, text in zip(roles, said, strict=True)]))
    return path


def forget_hits(guard, word):
    hits = guard.memory.search(word, limit=20)
    assert hits
    for hit in hits:
        guard.memory.forget(hit.id)


def counts(guard):
    return sorted(pattern.count for pattern in guard.patterns())


def live(guard, scope, name):
    """A user's note, error and write."""

    @self_heal(guard=guard, effect="write")
    def send_letter(to):
        return f"sent to {to}"

    with guard.task(f"Help {name}", scope=scope):
        guard.memory.add(f"Always remember that {name} has diabetes.")
        fail(guard, name)
        send_letter(name)
        guard.record("tone", context=f"{name} found it rude")
        guard.memory.evolve()
        assert guard.memory.search(name)


def test_a_note_leaves_every_file_while_another_guard_has_the_store_open(command):
    guard = Guard(config={"memory": {"write_notes": True}})
    note = guard.memory.add(NOTE)
    guard.memory.add("Quixley pays on Fridays.")
    guard.memory.evolve()
    assert guard.memory.search("diabetes")
    command.json("sync")

    assert command.json("forget", note.id)["remaining"] == []

    assert holders("Zorblatt") == []
    assert guard.memory.search("Quixley")


def test_cycles_leave_their_pattern_and_every_view_and_the_count_stays(command, box):
    guard = Guard()
    fail(guard, "Quixley", times=3)
    command.json("patterns", "notebook", "edit", "1", "--fixed-by", "Ask for the card.")
    command.json("sync")
    assert {"ACC_STATE.md", "memory/self-heal.md", "memory/error-notebook.md"} <= set(holders("Quixley"))
    command.json("export", "../before.jsonl")

    forget_hits(guard, "Quixley")

    assert (holders("Quixley"), counts(guard)) == ([], [3])
    assert "Ask for the card." in Path("memory/error-notebook.md").read_text()
    for words in (["import", "../before.jsonl"], ["import"], ["sync"]):
        command.json(*words)
    assert (holders("Quixley"), counts(guard)) == ([], [3])


def test_a_pattern_takes_the_words_of_a_cycle_that_stays(command):
    guard = Guard()
    fail(guard, "Quixley")
    fail(guard, "Vandermeer")
    forget_hits(guard, "Quixley")
    assert holders("Quixley") == []
    assert [(each.count, "Vandermeer" in each.example) for each in guard.patterns()] == [(2, True)]


def test_a_hint_goes_with_the_cycle_that_gave_its_value(command):
    guard = Guard()

    @self_heal(guard=guard, on_failure="return")
    def get_ward(ward):
        if ward != "quixley":
            raise ValueError("invalid value for ward")

    with guard.task(scope="owner"):
        get_ward("east")
        get_ward("quixley")
    assert "quixley" in str(command.json("fixes"))
    command.json("forget", *(each["id"] for each in command.records() if each["record"] == "episode"))
    assert (holders("quixley"), counts(guard)) == ([], [1])


def test_a_correction_stays_counted_and_is_not_mined_or_imported_again(command, tmp_path_factory):
    guard, outside = Guard(), tmp_path_factory.mktemp("outside")
    files = [transcript(outside / f"{name}.json", name) for name in ("Vandermeer", "Quixley")]
    guard.mine(files)
    command.json("sync")
    command.json("export", outside / "before.jsonl")

    [hit] = guard.memory.search("Vandermeer")
    assert command.json("forget", hit.id)["remaining"] == [str(files[0])]
    guard.mine(files, full=True)
    command.json("import", outside / "before.jsonl")

    assert (holders("Vandermeer"), counts(guard)) == ([], [2])
    assert guard.memory.search("Quixley")


def test_a_pattern_does_not_return_with_an_export_but_with_its_failure(command, box):
    guard = Guard()
    fail(guard, "Quixley", times=3)
    command.json("sync")
    before = command.records()
    box.clock.advance(100 * 86_400)
    fail(guard, "Quixley")  # The first three are pruned, and their entries stay in the log.

    command.json("forget", command.id("pattern", "lookup"))
    command.send(before)
    command.json("import")

    assert holders("Quixley") == []
    assert "Quixley" not in command("recall", "the patient is not insured").out
    fail(guard, "Quixley")
    assert counts(guard) == [1]


def test_a_users_file_is_named_and_neither_edited_nor_read_again(command):
    page = Path("memory/2026-01-05.md")
    page.write_text(text := f"## Health\n{NOTE}\n\n## Bills\nQuixley pays on Fridays.\n")
    command.json("import")
    command.json("sync")
    before = command.records()
    [hit] = Guard().memory.search("Zorblatt")

    done = command("forget", hit.id, "--json")

    assert json.loads(done.out)["remaining"] == ["memory/2026-01-05.md:1"]
    assert "memory/2026-01-05.md" in done.err
    assert (holders("Zorblatt"), page.read_text()) == ([page.as_posix()], text)
    page.write_text(text.replace("## Health\n", "## Illness\nVandermeer has a cold.\n"))
    command.send(before)
    for words in ("import", "sync"):
        command.json(words)
    assert holders("Zorblatt") == [page.as_posix()]
    assert all(map(Guard().memory.search, ("Vandermeer", "Quixley")))
    assert Guard().memory.add(NOTE).id == Guard().memory.search("Zorblatt")[0].id


@pytest.mark.parametrize("name", ENTRIES)
def test_an_imported_entry_takes_the_pattern_that_was_made_of_it(command, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(ENTRIES[name])
    for words in ("import", "upkeep", "sync"):
        command.json(words)
    forget_hits(Guard(), "Quixley")
    for words in ("import", "upkeep", "sync"):
        command.json(words)
    assert (holders("Quixley"), Path(name).read_text()) == ([name], ENTRIES[name])


def test_backups_lose_the_words_and_those_without_them_stay(command):
    def repair():
        with closing(sqlite3.connect(".acc-guard/records/cache.db", isolation_level=None)) as store:
            store.execute("INSERT INTO Cache (key, raw, value, mode) VALUES ('pattern/zz', 1, 'junk', 1)")
        command("doctor", "--fix")

    command.json("memory", "add", "Quixley pays on Fridays.")
    repair()
    command.json("log", "--pattern", "late", "--context", NOTE)
    command.json("sync")
    for name, old, new in (("ACC_STATE.md", "# ACC", "Mine.\n# ACC"), ("memory/acc-state.json", "{", '{"mine": 1,')):
        Path(name).write_text(Path(name).read_text().replace(old, new, 1))
    command.json("sync")
    repair()

    assert "store-2" in command("forget", "late").err

    assert holders("Zorblatt") == []
    backups = Path(".acc-guard/backups")
    assert [path.name for path in backups.glob("store-*")] == ["store-1"]
    assert "Mine." in next(backups.glob("ACC_STATE.md*")).read_text()
    assert json.loads(next(backups.glob("acc-state.json*")).read_text())["mine"] == 1


@pytest.mark.parametrize("how", ["method", "command", "scope"])
def test_what_cannot_be_finished_says_so_and_a_second_run_finishes_it(command, how):
    Path("acc-guard.toml").write_text("[storage]\ntimeout_seconds = 0.05\n")
    guard = Guard()
    with guard.task(scope="alice" if how == "scope" else "owner"):
        note = guard.memory.add(NOTE)

    def is_done():
        if how == "command":
            return command("forget", note.id).code == 0
        try:
            return guard.memory.forget(note.id) if how == "method" else guard.forget(scope="alice") is None
        except StoreError:
            return False

    with closing(sqlite3.connect(".acc-guard/episodes/cache.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM Cache").fetchall()
        assert not is_done()
        reader.execute("COMMIT")
        assert holders("Zorblatt")
        assert is_done()
        assert holders("Zorblatt") == []
    command("forget", note.id).refused("no record matches")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["episode", "pattern"])
def test_a_run_that_is_cut_off_at_any_write_is_finished_by_the_next(command, monkeypatch, box, kind):
    transact, left = DiskStore.transact, [-1]

    def failing(store, work):
        left[0] -= 1
        if left[0] == 0:
            raise StoreError("the disk is full")
        return transact(store, work)

    monkeypatch.setattr(DiskStore, "transact", failing)
    for writes in itertools.count(1):
        box.clock.advance(1)
        fail(Guard(), "Quixley", times=2)
        command.json("sync")
        id_, left[0] = next(each["id"] for each in command.records() if each["record"] == kind), writes
        code, left[0] = command("forget", id_).code, -1
        if code == 0:
            break
        assert (code, command("forget", id_).code, holders("Quixley")) == (2, 0, [])
    assert writes > 3


@pytest.mark.parametrize("scope", ["alice", "owner"])
def test_a_scope_with_only_writes_leaves_the_backups(command, scope):
    guard = Guard()
    with guard.task(scope=scope):
        self_heal(lambda to: "sent", guard=guard, effect="write")("Zorblatt")
    shutil.copytree(".acc-guard/writes", ".acc-guard/backups/store-1/writes")
    assert holders("Zorblatt", ".acc-guard/backups")

    guard.forget(scope=scope)

    assert holders("Zorblatt") == []


@pytest.mark.parametrize("scope", ["alice", "owner"])
def test_a_scope_takes_its_own_lessons_and_not_the_operators(command, scope):
    guard = Guard()
    command.json("log", "--pattern", "late", "--mitigation", "Answer within the hour.")
    with guard.task(scope=scope):
        guard.record("tone", mitigation="Be gentle with Zorblatt.")

    guard.forget(scope=scope)

    assert holders("Zorblatt") == []
    assert [pattern.mitigation for pattern in guard.patterns() if pattern.mitigation] == ["Answer within the hour."]


@pytest.mark.parametrize("scope", ["zorblatt@example.com", "owner"])
def test_a_scope_leaves_no_word_and_no_name_and_can_speak_again(command, box, scope):
    guard = Guard()
    live(guard, scope, "Zorblatt")
    live(guard, "bob", "Quixley")
    command.json("rules", "add", "Be brief.")
    command.json("sync")
    before = command.records()
    assert command.json("forget", "--scope", scope, "--dry-run")["episodes"]
    assert command.records() == before

    guard.forget(scope=scope)
    command.send(before)

    assert (holders("Zorblatt"), counts(guard)) == ([], [2, 2])
    with guard.task(scope="bob"):
        assert guard.memory.search("Quixley")
        assert "Be brief." in guard.briefing()
    box.clock.advance(1)
    live(guard, scope, "Zorblatt")
    assert command.json("forget", "--scope", scope)["facts"]
    assert (holders("Zorblatt"), counts(guard)) == ([], [3, 3])


def test_a_scopes_damaged_record_goes_too(command):
    guard = Guard()
    with guard.task(scope="alice"):
        guard.memory.add(NOTE)
    with closing(sqlite3.connect(".acc-guard/episodes/cache.db", isolation_level=None)) as store:
        store.execute("UPDATE Cache SET value = value || '}' WHERE value LIKE '%Zorblatt%'")
    guard.forget(scope="alice")
    assert holders("Zorblatt") == []


def test_a_scope_cannot_forget_what_is_anothers(command):
    guard = Guard()
    note = guard.memory.add(NOTE)
    for scope in ("alice", None):
        with guard.task(scope=scope):
            assert not guard.memory.forget(note.id)
    assert guard.memory.search("Zorblatt")


@pytest.mark.parametrize("scope", ["", " ", None, 7])
def test_a_scope_must_be_named(scope):
    with pytest.raises(ConfigError):
        Guard().forget(scope=scope)


def test_forgetting_makes_no_store(cli):  # noqa: F811
    guard = Guard()
    assert not guard.memory.forget("nothing")
    guard.forget(scope="alice")
    assert [path.name for path in Path().iterdir()] == ["acc-guard.toml"]


@pytest.mark.slow
def test_the_words_leave_the_server_and_a_machine_that_was_away(cli, tmp_path, box):  # noqa: F811
    def on(name, *words):
        return cli(*words, "--store", server.url, "--workspace", tmp_path / name)

    with RedisServer(tmp_path / "server", "--appendonly", "yes", "--rdbcompression", "no") as server:
        for name in ("one", "two"):
            (tmp_path / name).mkdir()
        guard = Guard(server.url, workspace=tmp_path / "one")
        live(guard, "alice", "Zorblatt")
        note = guard.memory.add("Vandermeer has a cold.")
        guard.forget(scope="nobody")  # This sends all that is waiting.
        for word in ("Zorblatt", "Vandermeer"):
            assert word in on("two", "memory", "search", word, *["--scope", "alice"] * (word == "Zorblatt")).out
        server.client.save()
        server.kill()
        assert on("two", "memory", "add", "Zorblatt also has asthma.", "--scope", "alice").code == 0
        on("one", "forget", "--scope", "alice").refused()
        with pytest.raises(StoreError):
            guard.memory.forget(note.id)
        server.start()
        box.clock.advance(1)

        guard.forget(scope="alice")
        assert guard.memory.forget(note.id)

        assert holders("Zorblatt", "one") == holders("Zorblatt", "server") == holders("Vandermeer", "server") == []
        assert on("two", "status").code == 0
        assert holders("Zorblatt", "two") == holders("Vandermeer", "two") == holders("Zorblatt", "server") == []
        assert "Zorblatt" not in on("one", "export").out
        box.clock.advance(1)
        with guard.task(scope="alice"):
            guard.memory.add("Quixley moved last year.", at=datetime(2001, 1, 1, tzinfo=UTC))
        (tmp_path / "new").mkdir()
        for name in ("one", "new", "two", "one"):
            assert "Quixley" in on(name, "export").out


@pytest.mark.slow
def test_a_machine_that_was_away_does_not_bring_a_patterns_words_back(cli, tmp_path, box):  # noqa: F811
    def on(name, *words):
        (tmp_path / name).mkdir(exist_ok=True)
        return cli(*words, "--store", server.url, "--workspace", tmp_path / name)

    with RedisServer(tmp_path / "server") as server:
        on("one", "log", "--pattern", "late", "--context", NOTE)
        on("two", "status")
        server.kill()
        on("two", "log", "--pattern", "late", "--context", NOTE)
        server.start()
        box.clock.advance(1)
        assert on("one", "forget", "late").code == 0
        for name in ("two", "one"):
            assert "Zorblatt" not in on(name, "export").out
        assert holders("Zorblatt", "two") == []


def test_forgetting_a_scope_leaves_the_owners_like_lines_alone(command):
    start = "When the deploy to production fails with a timeout error,"
    Path("memory/ops.md").write_text(f"{start} restart the runner.\n")
    (backup := Path(".acc-guard/backups/AGENTS.md.1.bak")).parent.mkdir(exist_ok=True)
    backup.write_text(f"{start} restart the runner.\n")
    command.json("memory", "add", f"{start} ring Zorblatt.", "--scope", "alice")

    command.json("forget", "--scope", "alice")

    assert "restart the runner" in command("recall", "deploy to production fails with a timeout error").out
    assert "restart the runner" in backup.read_text()


def test_a_user_who_forgets_a_cycle_takes_nobody_elses_hint(command):
    guard = Guard()

    @self_heal(guard=guard)
    def get_forecast(unit):
        if unit != "metric":
            raise ValueError(f"invalid value for unit: {unit}")

    for scope in ("alice", "bob"):
        with guard.task(scope=scope):
            with pytest.raises(ValueError, match="unit"):
                get_forecast("celsius")
            get_forecast("metric")
    with guard.task(scope="alice"):
        assert guard.memory.forget(guard.memory.search("get_forecast unit")[0].id)

    assert [fix["scope"] for fix in command.json("fixes")["fixes"]] == ["bob"]


def test_an_argument_that_a_user_has_named_stays_in_their_scope(command):
    guard = Guard()

    @self_heal(guard=guard)
    def find_rows(**filters):
        if "zorblatt_result" in filters:
            raise ValueError("unknown column 'zorblatt_result'")

    with guard.task(scope="alice"):
        with pytest.raises(ValueError, match="column"):
            find_rows(city="Oslo", zorblatt_result="positive")
        find_rows(city="Oslo")
        assert "zorblatt" in str(guard.patterns()[0].fixes)

    guard.forget(scope="alice")

    assert holders("Zorblatt") == []
