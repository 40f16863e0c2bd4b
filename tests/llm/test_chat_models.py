"""A LangChain chat model in the chain, and in a Guard."""

import copy
import json
import pickle
import threading
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel, FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from acc_guard import ConfigError, Guard, GuardError, StoreError
from acc_guard._llm import Models
from tests.support.agents import Model, call

SCHEMA = "audit-reply"
YES, NO = {"fit_to_send": True}, {"fit_to_send": False}
KEY = "sk-" + "proj-" + "Ab1" * 12
CONFIRMED = '{"is_correction": true, "name": "missed_context", "mitigation": "Read the calendar first."}'


def saying(reply):
    return FakeListChatModel(responses=[json.dumps(reply)])


@pytest.mark.parametrize(
    "model",
    [
        saying(YES),
        saying(YES).bind(stop=["END"]).with_retry(),
        FakeListLLM(responses=[json.dumps(YES)]),
        RunnableLambda(lambda _: YES),
        Model([AIMessage([{"type": "reasoning", "reasoning": json.dumps(NO)}, json.dumps(YES)])]),
    ],
    ids=["plain", "bound", "completion", "structured", "blocks"],
)
def test_it_is_asked_before_the_commands(commands, model):
    script = commands.use(commands.saying(NO))
    assert (Guard(model=model)._core.models.ask("Fit?", SCHEMA), script.calls) == (YES, [])


def test_when_it_raises_the_commands_are_asked(commands, caplog):
    commands.use(commands.saying(NO))
    assert Models(Model([ValueError(f"Incorrect API key {KEY}")]), timeout=60).ask("Fit?", SCHEMA) == NO
    assert "The chat model (Model) raised" in caplog.text
    assert KEY not in caplog.text


def test_it_has_the_settings_timeout():
    release = threading.Event()
    hanging = RunnableLambda(lambda _: release.wait() and YES)
    models = Guard(model=hanging, config={"models": {"timeout_seconds": 0.05}})._core.models
    answer = models.ask("Fit?", SCHEMA)
    release.set()
    assert answer is None
    assert "did not answer within 0.05 s" in models.failures(SCHEMA)[0]


def test_it_stays_out_of_the_run_around_it():
    started, answers = [], []

    class Watcher(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **_):
            started.append(messages[0][0].text)

    def review() -> str:
        """Review it."""
        answers.append(Models(saying(YES), timeout=60).ask("Fit?", SCHEMA))
        return "reviewed"

    agent = create_agent(Model([call("review")]), [review])
    stream = agent.stream({"messages": ["Go"]}, {"callbacks": [Watcher()]}, stream_mode="messages")
    assert "fit_to_send" not in "".join(message.text for message, _ in stream)
    assert (answers, started) == ([YES], ["Go", "Go"])


@pytest.mark.parametrize(
    "wrong", [KEY, print, FakeListChatModel, [saying(YES)], tool("t", description="T.")(lambda: 1)]
)
def test_anything_else_is_refused(wrong):
    with pytest.raises(ConfigError, match="model must be a LangChain chat model") as raised:
        Guard(model=wrong)
    assert KEY not in str(raised.value)


def test_a_copy_keeps_the_model_and_a_pickle_leaves_it_behind(caplog):
    guard = Guard(model=FakeListChatModel(responses=[KEY], metadata={"client": threading.Lock()}))
    assert copy.copy(guard)._core.models
    assert copy.deepcopy(guard)._core.models
    pickled = pickle.dumps(guard)
    assert KEY.encode() not in pickled
    assert not pickle.loads(pickled)._core.models
    pickle.dumps(guard)
    assert caplog.text.count("leaves its chat model, embeddings and hook behind") == 1


@pytest.fixture
def transcript():
    said = ["When is it?", "On Monday.", "No, that's wrong, it is on Friday.", "Friday, then.", "Thanks!"]
    messages = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(said)]
    path = Path("chat.jsonl")
    path.write_text("".join(json.dumps(message) + "\n" for message in messages))
    return path


def test_mining_with_a_chat_model(transcript):
    model = Model([CONFIRMED])
    guard = Guard(model=model)
    assert guard.patterns() == []
    mined = guard.mine("~/chat.jsonl")
    assert (mined.files, mined.exchanges, mined.corrections, mined.complete) == (1, 2, 1, True)
    assert (guard.mine([str(transcript)]).exchanges, guard.mine(Path().glob("*.jsonl"), full=True).exchanges) == (0, 2)
    [pattern] = guard.patterns()
    assert (pattern.signature, pattern.count, pattern.mitigation) == ("missed_context", 1, "Read the calendar first.")
    assert len(model.prompts) == 1


@pytest.mark.parametrize(("reply", "counts"), [('{"is_correction": false}', (0, 1, 0)), ("Who knows?", (1, 0, 1))])
def test_a_model_can_dismiss_and_without_one_the_rules_decide(transcript, reply, counts):
    mined = Guard(model=Model([reply])).mine(transcript)
    assert (mined.corrections, mined.dismissed, mined.unanswered) == counts


def test_mining_the_settings_paths_up_to_a_limit(transcript, caplog):
    transcript.write_text(transcript.read_text().replace("\n", "\n{broken\n", 1))
    guard = Guard(config={"mining": {"paths": ["*.jsonl"]}})
    first = guard.mine(limit=1)
    assert (first.exchanges, first.passed_over_total, first.complete, guard.mine().exchanges) == (1, 1, False, 1)
    assert "chat.jsonl" in caplog.text


def test_with_no_transcripts_there_is_nothing_to_mine():
    assert (Guard().mine().files, Guard().mine([]).files) == (0, 0)


def test_mining_reports_nothing_that_it_could_not_store(transcript):
    Path("file").touch()
    with pytest.raises(StoreError):
        Guard("file/store").mine(transcript)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"paths": 3}, "paths"),
        ({"paths": [""]}, "paths"),
        ({"paths": "gone.jsonl"}, "gone"),
        ({"limit": 0}, "limit"),
        ({"limit": True}, "limit"),
        ({"full": "no"}, "full"),
    ],
)
def test_misuse_of_mine_is_named(options, named):
    with pytest.raises(GuardError, match=named):
        Guard().mine(**options)
