"""Marked words, put into the stored side of a scope by every way in."""

from dataclasses import replace

from acc_guard import _clock, classify
from acc_guard._memory import tables
from acc_guard._records.codec import OWNER, scope_of_conversation
from acc_guard._records.episode import CycleRecords, Episode, Fact, Sighting, Trace, episode_id
from acc_guard._records.fix import Change, Fix, fix_id
from acc_guard._records.pattern import named_failure
from acc_guard._records.turn import CORRECTION, WAITING, Turn
from acc_guard._transcripts import turns

CONVERSATION = scope_of_conversation("thread")
MARKS = {OWNER: "okapi", "alice": "quokka", "bob": "wombat", CONVERSATION: "numbat"}
AGENT = "main"


def fail(view, mark, change=None):
    """Meet the one failure that all scopes share, and mend it with the change."""
    failure = replace(classify(ValueError(f"404 customer not found: {mark}@example.org")), tool="find_customer")
    changes, now = (change or Change("replace", "name", mark, mark[:-1]),), _clock.current.now()
    about = {"tool": failure.tool, "signature": failure.signature}
    fix = Fix(id=fix_id(failure.tool, failure.signature, changes), changes=changes, **about)
    episode = Episode(id=episode_id(now), at=now, agent=AGENT, task="task", objective=mark, outcome="blocked", **about)
    sighting = Sighting(replace(failure, next_action=f"Ask {mark}."), counts=True, outcome="escalated")
    view.save(CycleRecords((sighting,), episode, ((fix, "win"),)))
    return fix


def say(view, id_, text, **verdict):
    return turns.settle(view, Turn(id=id_, at=_clock.current.now(), agent=AGENT, user_text=text, **verdict))


def fill(repository):
    for scope, mark in MARKS.items():
        view, now = repository.within(scope), _clock.current.now()
        fail(view, mark)
        say(view, f"{mark[0]}1", f"No, I asked for the {mark} clinic.", status=CORRECTION, name="wrong_target")
        say(view, f"{mark[0]}2", f"Hmm, what about the {mark}?", status=WAITING)
        for _ in range(3):
            view.log(named_failure(f"Lost {mark}"), agent=AGENT, context=f"At {mark}", mitigation=f"Find {mark}.")
        fact = Fact(id=f"{mark[0]}3", agent=AGENT, text=f"It is the {mark}.", at=now, updated=now)
        view.facts.put({tables.of_agent(tables.FACTS, AGENT) + fact.id: fact})
        view.traces.put({tables.of_agent(tables.TRACES, AGENT) + fact.id: Trace(id=fact.id, agent=AGENT, updated=now)})
