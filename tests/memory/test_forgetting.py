from dataclasses import replace
from pathlib import Path

from acc_guard import Guard, _clock
from acc_guard._memory import agent_records, notes, removal
from acc_guard._memory.search_index import staleness
from acc_guard._records.episode import Fact, fact_id
from acc_guard._records.turn import CORRECTION, NO_CORRECTION, Turn
from acc_guard._transcripts import turns

LESSON = "Lesson: the zanzibar cluster must be drained before each deploy"


def fact(records, text, *sources, **fields):
    now = _clock.current.now()
    id_, cited = fact_id(records.agent, text), tuple(source.id for source in sources)
    made = Fact(id=id_, agent=records.agent, text=text, at=now, updated=now, sources=cited, **fields)
    return records.change_fact(id_, lambda _: made)


def files_with(word, folder):
    return [path for path in Path(folder).rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def test_it_leaves_every_layer_and_every_file(box, records):
    memory = box.guard.memory
    other = memory.add("Hello again")
    note = memory.add(LESSON, tags=["zanzibar"])
    memory.add("Thanks a lot")
    memory.evolve()
    records.change_trace(other.id, lambda trace: replace(trace, links=(note.id,)))
    assert memory.search("zanzibar")
    assert len(removal.forget(records, [note.id], dry_run=True)) == 2
    assert (memory.forget(note.id), memory.forget(note.id)) == (True, False)
    assert files_with("zanzibar", box.store) == []
    assert (memory.search("zanzibar"), list(records.facts()), staleness(records)) == ([], [], 0)
    assert (records.trace(note.id), records.trace(other.id).links, notes.same_note(records, LESSON)) == (None, (), None)


def test_only_adding_it_again_revives_it(records):
    removal.forget(records, [notes.add(records, LESSON).id])
    assert agent_records.was_forgotten(records, LESSON.replace(" must", "\n  must"))
    assert not agent_records.was_forgotten(replace(records, agent="other"), LESSON)
    assert (notes.add(records, LESSON).repeats, agent_records.was_forgotten(records, LESSON)) == (0, False)


def test_a_fact_with_another_source_takes_that_ones_words(records):
    short, long = (
        notes.add(records, "部署前先排空集群"),
        notes.add(records, "部署前先排空桑给巴尔集群", tags=["island"]),
    )
    merged = fact(records, long.text, short, long, tags=long.tags, topic="island")
    assert [item.id for item in removal.forget(records, [long.id])] == [long.id]
    left = records.fact(merged.id)
    assert (left.text, left.sources, left.tags, left.topic, left.at) == (short.text, (short.id,), (), "", short.at)


def test_the_pyramid_loses_what_quotes_it_or_is_left_too_thin(records):
    said = [notes.add(records, f"Drain {name}") for name in ("zanzibar", "oslo", "lima", "quito")]
    facts = [fact(records, note.text, note) for note in said]
    quoting = fact(records, "Always drain zanzibar", *facts, level="draft_rule")
    thin = fact(records, "Always drain", *facts[:3], level="draft_rule")
    sound = fact(records, "Drain first", *facts, level="draft_rule")
    theme = fact(records, "Draining", quoting, thin, sound, level="theme")
    gone = {item.id for item in removal.forget(records, [said[0].id])}
    assert gone == {each.id for each in (said[0], facts[0], quoting, thin, theme)}
    assert records.fact(sound.id).sources == tuple(each.id for each in facts[1:])


def test_a_draft_rule_counts_the_instances_behind_a_merged_fact(records):
    said = [notes.add(records, "Drain first" + "!" * number) for number in range(4)]
    rule = fact(records, "Always drain", fact(records, "Drain first", *said), level="draft_rule")
    assert [[item.id for item in removal.forget(records, [note.id])[1:]] for note in said[:2]] == [[], [rule.id]]


def test_what_it_superseded_is_preferred_again(box, records):
    memory = box.guard.memory
    memory.add("Principle: always use sudo for pip install")
    newer = memory.add("Principle: never use sudo for pip install")
    memory.evolve()
    assert sum(bool(each.superseded_by) for each in records.facts()) == 1
    memory.forget(newer.id)
    assert [("always" in f.text, f.superseded_by, f.conflicts) for f in records.facts()] == [(True, None, ())]


def test_no_evolution_brings_a_forgotten_fact_back(box, records):
    memory = box.guard.memory
    for text in ("drain the cluster first", "the cluster must be idle and drained", "drain every node of a cluster"):
        memory.add(f"Deploy lesson: {text}", tags=["deploy"])
    memory.evolve()
    for level, left in (("draft_rule", 3), ("fact", 2)):
        assert memory.forget(next(each.id for each in records.facts() if each.level == level))
        memory.evolve()
        assert [each.level for each in records.facts()] == ["fact"] * left


def corrected(guard):
    turn = Turn(id="t1", at=_clock.current.now(), agent=guard._places.agent, user_text=LESSON, status=CORRECTION)
    turn = turns.settle(guard._repository, replace(turn, name="drain", judge="person"))
    [episode] = guard.memory._records().episodes()
    fact(guard.memory._records(), LESSON, episode)
    guard._repository.close()
    return turn, episode


def test_a_correction_that_is_taken_back_leaves_no_fact(box, records):
    turn, _ = corrected(box.guard)
    turns.settle(records.repository, replace(turn, status=NO_CORRECTION))
    assert list(records.items()) == []


def test_the_command_takes_a_corrections_turn_too(cli):
    _, episode = corrected(Guard())
    assert len(cli.json("forget", episode.id)["facts"]) == 1
    assert files_with("zanzibar", ".") == []


def test_forgetting_a_pattern_reaches_every_agents_facts(cli):
    corrected(Guard(agent="ana"))
    would = cli.json("forget", "drain", "--dry-run")
    assert (len(would["facts"]), cli.json("forget", "drain")) == (1, would | {"dry_run": False})
    assert files_with("zanzibar", ".") == []


def test_a_forgotten_pattern_takes_its_lesson_and_can_teach_it_again(cli):
    for _ in range(2):
        cli("log", "--pattern", "stale_cache", "--mitigation", "Clear the zanzibar cache first")
        cli("memory", "evolve")
        assert len(cli.json("forget", "stale_cache")["facts"]) == 1
        assert files_with("zanzibar", ".") == []
