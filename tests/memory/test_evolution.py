import json
import shlex
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.language_models import FakeListChatModel

from acc_guard import Guard, self_heal
from acc_guard._memory import facts as semantic
from acc_guard._records.episode import Episode, Fact, episode_id
from acc_guard._records.pattern import named_failure

DAY = datetime(2026, 1, 1, tzinfo=UTC)
LESSON = "Lesson: the architecture keeps the queue apart from the scheduler."


def at_level(records, level="fact"):
    return sorted((fact for fact in records.facts() if fact.level == level), key=lambda fact: fact.at)


def learn(guard, *texts, **options):
    notes = [guard.memory.add(text, **options) for text in texts]
    guard.memory.evolve()
    return notes


def imported(records, id_, text, days=0):
    at = DAY + timedelta(days=days)
    return Fact(id=id_, agent=records.agent, text=text, at=at, updated=at, source="MEMORY.md")


def heal(times, name="fetch_rates", **options):
    def tool():
        raise ValueError("invalid argument: currency")

    guarded = self_heal(effect="read", name=name, fallback=lambda: "cached", **options)(tool)
    assert [guarded() for _ in range(times)] == ["cached"] * times


def test_a_fact_cites_its_source_keeps_its_grade_and_is_not_pending_again(box, records):
    note, chatter = learn(box.guard, LESSON, "ok thanks")
    assert [(fact.text, fact.grade, fact.sources) for fact in records.facts()] == [(LESSON, "S", (note.id,))]
    assert records.trace(note.id).distilled
    assert records.trace(chatter.id).distilled
    before = list(records.facts())
    assert set(box.guard.memory.evolve().values()) == {0}
    assert list(records.facts()) == before


def test_a_near_duplicate_merges_however_many_facts_came_between(box, records):
    first = learn(box.guard, "部署之前必须先运行全部单元测试", *(f"Invoice {n} is paid" for n in range(30)))[0]
    (second,) = learn(box.guard, "部署前必须先运行所有单元测试")
    assert len(at_level(records)) == 31
    assert (at_level(records)[-1].sources, at_level(records)[-1].at) == ((first.id, second.id), second.at)
    assert not any(fact.conflicts for fact in records.facts())


def test_opposites_are_flagged_and_the_one_last_said_is_preferred(box, records):
    learn(box.guard, "never use sudo for pip install")
    learn(box.guard, "always use sudo for pip install", at=DAY)
    always, never = at_level(records)
    assert (always.conflicts, always.superseded_by) == ((never.id,), never.id)
    assert (never.conflicts, never.superseded_by) == ((always.id,), None)
    learn(box.guard, "always use sudo for pip install")
    assert (records.fact(always.id).superseded_by, records.fact(never.id).superseded_by) == (None, always.id)


def test_settle_returns_the_fact_that_now_says_it(records):
    semantic.Facts(records, records.facts()).settle(
        imported(records, "a", "Always pin the base image in a Dockerfile by its digest")
    )
    kept = semantic.Facts(records, records.facts()).settle(
        imported(records, "b", "Pin the image in a Dockerfile by digest.")
    )
    assert (kept.id, kept.merged, len(at_level(records))) == ("a", ("b",), 1)


def test_a_second_import_undoes_no_merge_and_no_flag(cli):
    texts = ["The retry limit is 3", "The retry limit is 5", "Never push to main", "Do not push to main."]
    stamp = "2026-01-0{}T00:00:00Z".format
    rows = [
        {"record": "fact", "format": 1, "id": f"f{n}", "agent": "default", "text": text, "source": "MEMORY.md"}
        | {"at": stamp(n + 1), "updated": stamp(n + 1), "superseded_by": None}
        for n, text in enumerate(texts)
    ]
    assert cli.send(rows).code == 0
    counts = cli.json("memory", "evolve")
    assert (counts["merged"], counts["conflicts"]) == (1, 1)
    assert cli.send([row | {"updated": "2099-01-01T00:00:00Z"} for row in rows]).code == 0
    stored = {row["id"]: row["superseded_by"] for row in cli.records() if row["record"] == "fact"}
    assert stored == {"f0": "f1", "f1": None, "f3": None}
    (pair,) = cli.json("memory", "conflicts")["conflicts"]
    assert (pair["newer"]["id"], pair["older"]["id"], pair["preferred"]) == ("f1", "f0", "f1")
    assert "superseded" in cli("memory", "conflicts").out


def test_many_cycles_give_one_fact_and_one_draft_rule_and_are_still_pruned(box, records):
    heal(12)
    box.guard.memory.evolve()
    (fact,), (rule,) = at_level(records), at_level(records, "draft_rule")
    assert (rule.sources, rule.pattern, rule.text) == ((fact.id,), box.guard.patterns()[0].id, fact.text)
    assert "fetch_rates" in rule.text
    assert records.repository.rule_table.all() == []
    box.clock.advance(timedelta(days=100))
    records.repository.episodes.prune()
    assert tuple(episode.id for episode in box.episodes()) == fact.sources
    assert len(fact.sources) <= 7
    box.guard.memory.evolve()
    assert (at_level(records), at_level(records, "draft_rule")) == ([fact], [rule])


def test_an_outage_that_healed_by_waiting_is_no_rule(box, records):
    answers = iter([None, "ok"] * 4)

    @self_heal(effect="read")
    def ping():
        if answer := next(answers):
            return answer
        raise ConnectionResetError("connection reset by peer")

    assert [ping() for _ in range(4)] == ["ok"] * 4
    box.guard.memory.evolve()
    assert [(fact.level, fact.text.endswith("Wait, then retry.")) for fact in records.facts()] == [("fact", True)]


PURGE = (
    "Visitors saw the old figure. Lesson: purge the CDN cache after a price change.",
    "Whenever a price is edited, flush the CDN too, or shoppers keep seeing the old one.",
    "Price edits need a cache purge straight afterwards.",
)


def test_a_lesson_told_three_times_is_one_sentence_with_its_sources(box, records):
    learn(box.guard, *PURGE[:2], "The price list is in the blue folder")
    assert at_level(records, "draft_rule") == []
    learn(box.guard, PURGE[2])
    (first,) = at_level(records, "draft_rule")
    assert first.text == "Purge the CDN cache after a price change."
    assert [records.item(id_).text for id_ in first.sources] == list(PURGE)
    learn(box.guard, "Always purge the stale cache when prices change in the shop")
    (rule,) = at_level(records, "draft_rule")
    assert (rule.id, rule.text, len(rule.sources)) == (first.id, first.text, 4)
    assert "CDN" not in box.guard.briefing()


@pytest.mark.parametrize(
    "texts",
    [
        ("Keep tea dry", "Never boil tea", "Prefer green tea"),
        ("Always review docker logs", "Always review docker images", "Always review docker ports"),
        ("Always label a pull request", "Never merge a pull request on red", "Keep each pull request small"),
        ("Always run docker as root", "Run docker as root in every job", "Never run docker as root"),
    ],
)
def test_notes_that_share_only_a_subject_make_no_draft_rule(box, records, texts):
    learn(box.guard, *texts)
    assert at_level(records, "draft_rule") == []


def test_a_model_finds_and_words_a_lesson_that_shares_no_words_and_forgetting_takes_it_back(box, records):
    texts = ("Always warn tenants of a visit", "Never boil tea", "Residents must hear from us first", "Avoid surprises")
    replies = ['{"same_lesson": []}', '{"same_lesson": [1, 3], "lesson_text": "Announce each visit."}', "unused"]
    guard = Guard(box.store, model={"duplicates": FakeListChatModel(responses=replies)})
    *_, last = learn(guard, *texts)
    box.guard.memory.evolve()
    (rule,) = at_level(records, "draft_rule")
    assert (rule.text, [records.item(id_).text for id_ in rule.sources]) == (
        "Announce each visit.",
        [texts[0], *texts[2:]],
    )
    guard.memory.forget(last.id)
    assert at_level(records, "draft_rule") == []


def test_ordinary_use_reaches_every_level_and_a_model_words_the_summaries(box, records):
    for name in ("get_rates", "get_news", "get_mail", "get_maps", "get_jobs"):
        heal(3, name)
    for text in (
        "Pin each docker tag",
        "Never log API keys",
        "Avoid git rebase",
        "Keep SQL short",
        "Never cache errors",
    ):
        learn(box.guard, text, text, text)
    rules, themes, (ontology,) = (at_level(records, level) for level in ("draft_rule", "theme", "ontology"))
    assert (len(rules), {theme.topic for theme in themes}) == (10, {"syntax or args failures", "technical"})
    assert {id_ for theme in themes for id_ in theme.sources} == {rule.id for rule in rules}
    assert set(ontology.sources) == {theme.id for theme in themes}
    assert not any(rule.text in each.text for rule in rules for each in (*themes, ontology))
    assert set(box.guard.memory.evolve().values()) == {0}

    heal(3, "get_tides")
    model = FakeListChatModel(responses=['{"fact_text": "Check the currency first."}', "unused"])
    for _ in range(2):
        Guard(box.store, model={"distilling": model}).memory.evolve()
    assert "Check the currency first." in [theme.text for theme in at_level(records, "theme")]


def test_what_was_forgotten_is_not_made_again(box, records):
    learn(box.guard, *PURGE)
    box.guard.memory.forget(at_level(records, "draft_rule")[0].id)
    box.guard.memory.evolve()
    assert at_level(records, "draft_rule") == []


@pytest.mark.parametrize("kind", ["healed", "lesson", "corrections"])
def test_a_draft_from_failures_is_proposed_until_its_command_is_run(cli, kind):
    guard = Guard()
    if kind == "healed":
        heal(3, guard=guard)
    for text in () if kind == "healed" else ("Too long", "Drop the emoji", "Stop apologising"):
        guard.record(named_failure("tone_mismatch"), mitigation="Be brief." if kind == "lesson" else None)
        note = Episode(id=episode_id(DAY), kind="correction", at=DAY, agent="default", text=text)
        guard._repository.episodes.add(replace(note, signature="tone_mismatch"))
    assert guard.memory.evolve()["draft_rules"] == 1
    (draft,) = cli.json("rules")["proposed"]
    assert draft["command"] in cli("memory", "pyramid").out
    assert draft["command"] in cli("rules").out
    assert cli.json("rules", "harden", draft["id"], "--text", "x", "--dry-run")["rule"]["pattern"] == draft["pattern"]
    assert "emoji" not in cli.json(*shlex.split(draft["command"])[1:])["rule"]["text"]
    assert cli.json("memory", "pyramid")["proposed"] == []


@pytest.mark.parametrize("command", ["evolve", "pyramid", "conflicts"])
def test_an_empty_memory_says_so_and_makes_no_store(cli, tmp_path, command):
    run = cli("memory", command)
    assert (run.code, "No" in run.out, (tmp_path / ".acc-guard").exists()) == (0, True, False)


def test_distilling_after_each_add_is_off_unless_asked_for(box, records):
    box.guard.memory.add(LESSON)
    assert list(records.facts()) == []
    eager = Guard(box.store, config={"memory": {"auto_distill": True}})
    for text in PURGE:
        eager.memory.add(text)
    assert [rule.text for rule in at_level(records, "draft_rule")] == ["Purge the CDN cache after a price change."]


def test_in_a_large_store_one_add_is_compared_through_the_index(box, records):
    for n in range(510):
        records.change_fact(f"f{n}", lambda _, n=n: imported(records, f"f{n}", f"Invoice {n} is paid"))
    records.change_fact("old", lambda _: imported(records, "old", "Always use sudo for pip install"))
    Guard(box.store, config={"memory": {"auto_distill": True}}).memory.add("Never use sudo for pip install")
    assert records.fact(records.fact("old").superseded_by).text == "Never use sudo for pip install"


def test_a_model_words_a_fact_and_its_secrets_and_failures_do_no_harm(box, records):
    secret = "ghp_" + "a1B2" * 9
    model = FakeListChatModel(responses=[json.dumps({"fact_text": f"Queues stand apart. {secret}"}), "no JSON"])
    learn(Guard(box.store, model={"distilling": model}), LESSON, "Never boil tea")
    worded, plain = (fact.text for fact in at_level(records))
    assert (worded.startswith("Queues stand apart."), secret in worded, plain) == (True, False, "Never boil tea")


def test_a_model_judges_only_borderline_pairs(box, records):
    model = FakeListChatModel(responses=['{"how_related": "conflict"}', "unused", "unused"])
    texts = ("The billing database is Postgres", "Never boil tea", "Do not boil tea.", "The billing database is MySQL")
    learn(Guard(box.store, model={"duplicates": model}), *texts)
    postgres, _, mysql = at_level(records)
    assert (model.i, postgres.superseded_by) == (1, mysql.id)


@pytest.mark.slow
def test_processes_that_evolve_at_once_make_each_fact_once(box, records):
    for n in range(60):
        box.guard.memory.add(f"Never reopen ticket {n}")
        box.guard.memory.add(f"Do not reopen ticket {n}.")
    code = f"import acc_guard; acc_guard.Guard({str(box.store)!r}, agent='default').memory.evolve()"
    processes = [subprocess.Popen([sys.executable, "-c", code], cwd=box.store.parent) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [len(fact.sources) for fact in at_level(records)] == [2] * 60
    assert at_level(records, "draft_rule") == []  # Sixty tickets are sixty subjects.


@pytest.mark.parametrize(("config", "needed"), [({}, 5), ({"memory": {"theme_after": 3}}, 3)])
def test_a_theme_waits_for_its_number_of_draft_rules(box, config, needed):
    guard, themes = Guard(box.store, config=config), []
    for name in ("get_rates", "get_news", "get_mail", "get_maps", "get_jobs")[:needed]:
        heal(3, name, guard=guard)
        themes.append(guard.memory.evolve()["themes"])
    assert themes == [0] * (needed - 1) + [1]


@pytest.mark.parametrize(("config", "merged"), [({}, 1), ({"memory": {"duplicate_overlap": 0.9}}, 0)])
def test_the_overlap_for_a_merge_is_a_setting(box, config, merged):
    memory = Guard(box.store, config=config).memory
    memory.add("Always pin the base image in a Dockerfile by its digest")
    memory.add("Always pin the image in a Dockerfile by digest")
    assert memory.evolve()["merged"] == merged
