"""How a task or a run comes by its scope."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt

from acc_guard import ConfigError, Guard, GuardError, self_heal
from acc_guard.integrations.langchain import GuardMiddleware, memory_tools
from tests.guard.privacy import clinic
from tests.support.agents import Model, call


@pytest.fixture
def guard(tmp_path):
    return Guard(workspace=tmp_path)


def note(guard, scope, text):
    with guard.task(scope=scope):
        guard.memory.add(text)


def found(guard):
    return sorted(hit.text for hit in guard.memory.search("likes"))


def found_in(guard, scope):
    with guard.task(scope=scope):
        return found(guard)


@pytest.mark.parametrize("scope", ["", "~mine", "x" * 201, 17, b"ann"])
def test_a_bad_name_is_refused_at_once(guard, scope):
    with pytest.raises(ConfigError, match="scope"), guard.task(scope=scope):
        pass
    with pytest.raises(ConfigError, match="scope"):
        GuardMiddleware(guard, scope=scope)


def test_names_that_look_alike_are_different_scopes(guard):
    names = ["ann", "Ann", "ann/", "ann/bob", "ann%", "ann*", "änn"]
    for number, name in enumerate(names):
        note(guard, name, f"Likes number {number}.")

    assert [found_in(guard, name) for name in names] == [[f"Likes number {number}."] for number in range(len(names))]


def test_the_owners_notes_reach_unscoped_tasks_but_no_named_scope(guard):
    guard.memory.add("Likes tea.")
    note(guard, None, "Likes coffee.")

    assert found(guard) == found_in(guard, "owner") == found_in(guard, None) == ["Likes tea."]
    assert found_in(guard, "ann") == []


def test_the_setting_is_the_default_scope(tmp_path, guard):
    note(Guard(workspace=tmp_path, config={"scope": "ann"}), None, "Likes tea.")

    assert (found_in(guard, "ann"), found_in(guard, None)) == (["Likes tea."], [])


def test_an_inner_task_keeps_the_scope_unless_it_names_another(guard):
    with guard.task(scope="ann"):
        note(guard, None, "Likes tea.")
        note(guard, "bob", "Likes coffee.")

    assert (found_in(guard, "ann"), found_in(guard, "bob")) == (["Likes tea."], ["Likes coffee."])


def test_one_task_id_in_two_scopes_shares_nothing(guard):
    sent = []

    @self_heal(guard=guard, effect="write", key="number")
    def send_invoice(number):
        sent.append(number)
        return f"Receipt {len(sent)}"

    def send(scope):
        with guard.task("request-1", scope=scope):
            return send_invoice("A-1")

    assert [send("ann"), send("bob"), send("ann")] == ["Receipt 1", "Receipt 2", "Receipt 1"]


def test_tasks_that_run_at_once_keep_their_own_scopes(guard):
    async def visit(name):
        with guard.task(scope=name):
            await asyncio.sleep(0)
            await asyncio.to_thread(guard.memory.add, f"Likes {name}.")
            await asyncio.sleep(0)
            return found(guard)

    async def crowd(names):
        return await asyncio.gather(*map(visit, names))

    groups = [[f"guest{thread}{number}" for number in range(3)] for thread in range(3)]
    with ThreadPoolExecutor() as pool:
        seen = list(pool.map(lambda names: asyncio.run(crowd(names)), groups))

    assert seen == [[[f"Likes {name}."] for name in names] for names in groups]


def run(guard, steps, scope, *layers, tools=()):
    model = Model(steps)
    middleware = [GuardMiddleware(guard, scope=scope), *layers]
    create_agent(model, [*clinic.tools_of(guard), *tools], middleware=middleware).invoke({"messages": ["Go."]})
    return model


def test_a_function_that_names_nobody_does_not_fall_back_on_the_setting(tmp_path):
    guard = Guard(workspace=tmp_path, config={"scope": "owner"})

    run(guard, [call("remember", text="Likes tea.")], lambda runtime: None)

    assert found(guard) == []


@pytest.mark.parametrize(("function", "error"), [(lambda runtime: {}["user"], KeyError), (lambda _: 17, ConfigError)])
def test_a_function_that_fails_stops_the_run(guard, function, error):
    with pytest.raises(error):
        run(guard, [call("remember", text="Likes tea.")], function)

    assert found(guard) == []


def test_the_authors_own_prompt_searches_the_runs_scope(guard):
    note(guard, "ann", "Likes tea.")
    note(guard, "bob", "Likes coffee.")

    model = run(guard, [], "ann", dynamic_prompt(lambda request: " ".join(found(guard))))

    assert model.prompts[0][0].text == "Likes tea."


def test_a_sub_agent_works_in_its_callers_scope(guard):
    def ask_clerk() -> str:
        """Ask another agent."""
        run(guard, [call("remember", text="Likes tea.")], None)
        return "Asked."

    run(guard, [call("ask_clerk")], "ann", tools=[ask_clerk])

    assert (found_in(guard, "ann"), found(guard)) == (["Likes tea."], [])


def test_a_scope_settles_only_its_own_writes(guard):
    with guard.task(scope="ann"), pytest.raises(TimeoutError):
        self_heal(clinic.send_invoice, guard=guard)("A-17", "late")
    [write] = guard.writes(state="unknown")

    with guard.task(scope="bob"), pytest.raises(GuardError, match="no write"):
        guard.settle(write.id, happened=False)
    with guard.task(scope="ann"):
        assert guard.settle(write.id, happened=True).state == "done"


def test_what_a_model_has_remembered_for_the_owner_reaches_no_other_conversation(guard):
    _, remember = memory_tools(guard)
    remember.invoke({"text": "Likes tea."})

    assert (found(guard), found_in(guard, None)) == (["Likes tea."], [])


def test_an_unscoped_conversation_is_forgotten_by_its_id_unless_a_scope_has_that_name(guard):
    def found_by(id_):
        with guard.task(id=id_):
            return found(guard)

    for id_ in ("17", "18"):
        with guard.task(id=id_):
            guard.memory.add("Likes tea.")
    note(guard, "18", "Likes coffee.")

    for scope in ("17", "18", "18"):
        guard.forget(scope=scope)

    assert (found_by("17"), found_by("18"), found_in(guard, "18")) == ([], ["Likes tea."], [])
