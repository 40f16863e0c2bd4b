import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

from acc_guard._transcripts import json_records, source
from acc_guard._transcripts.message_lists import entries_in
from acc_guard._transcripts.pairing import latest_message
from tests.transcripts.readers.logs import assistant, entries, ids, jsonl, pairs, user, write

ARGUMENTS = {"path": "a.csv"}
OPENAI = [
    {"role": "system", "content": "Never guess."},
    user("Read it."),
    assistant(None, tool_calls=[{"id": "c", "function": {"name": "read", "arguments": json.dumps(ARGUMENTS)}}]),
    {"role": "tool", "tool_call_id": "c", "content": "No such file"},
    assistant("Done."),
    user([{"type": "text", "text": "No, it is not."}, {"type": "image_url", "image_url": {"url": "data:"}}]),
]
LANGCHAIN = [
    SystemMessage("Never guess."),
    HumanMessage("Read it."),
    AIMessage(
        [{"type": "tool_use", "id": "c", "name": "read", "input": ARGUMENTS}],
        tool_calls=[{"id": "c", "name": "read", "args": ARGUMENTS}],
    ),
    ToolMessage("No such file", tool_call_id="c", status="error"),
    HumanMessage("That is wrong.", additional_kwargs={"lc_source": "summarization"}),
    AIMessage("Done."),
    HumanMessage("No, it is not.", id="3f0c9d1e-7d55-4c8e-9a57-1b2c3d4e5f60"),
]
FORMS = {
    "openai": OPENAI,
    "responses": [
        user([{"type": "input_text", "text": "Read it."}], type="message"),
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "read", "arguments": json.dumps(ARGUMENTS)},
        {"type": "function_call_output", "call_id": "c", "output": "No such file"},
        assistant([{"type": "output_text", "text": "Done."}], type="message"),
        user("No, it is not."),
    ],
    "anthropic": [
        user("Read it."),
        assistant([{"type": "tool_use", "id": "c", "name": "read", "input": ARGUMENTS}]),
        user([{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "No such file"}]}]),
        assistant([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Done."}]),
        user("No, it is not."),
    ],
    "messages_to_dict": messages_to_dict(LANGCHAIN),
    "model_dump": [message.model_dump() for message in LANGCHAIN],
    "dumpd": dumpd(LANGCHAIN),
}
ONE = {
    "bare": lambda chat: jsonl(chat),
    "pretty": lambda chat: json.dumps(chat, indent=2).encode(),
    "under messages": lambda chat: jsonl({"messages": chat}),
    "pretty under messages": lambda chat: json.dumps({"model": "m", "messages": chat}, indent="\t").encode(),
    "a message a line": lambda chat: jsonl(*chat),
    "typed": lambda chat: ('{"messages": [' + ",\n".join(map(json.dumps, chat)) + "]}").encode(),
}
TWO = {
    "a list a line": lambda chat: jsonl(chat, chat),
    "an object a line": lambda chat: jsonl({"messages": chat}, {"messages": chat}),
    "a list of lists": lambda chat: json.dumps([chat, chat], indent=1).encode(),
    "a list of objects": lambda chat: jsonl([{"messages": chat}, {"messages": chat}]),
}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.mark.parametrize("layout", ONE)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_in_every_layout(form, layout, log):
    log.write_bytes(ONE[layout](FORMS[form]))
    assert [(e.kind, e.text, e.tool, e.call_id, e.arguments) for e in entries(log)] == [
        ("human", "Read it.", "", "", {}),
        ("call", "", "read", "c", ARGUMENTS),
        ("result", "No such file", "read", "c", {}),
        ("assistant", "Done.", "", "", {}),
        ("human", "No, it is not.", "", "", {}),
    ]
    assert pairs(log) == [("Done.", "No, it is not.")]


@pytest.mark.parametrize("layout", TWO)
def test_conversations_of_the_same_words_stay_apart(layout, log):
    log.write_bytes(TWO[layout]([*OPENAI, assistant("Sorry.")]))
    assert pairs(log) == [("Done.", "No, it is not.")] * 2
    assert len(set(ids(log))) == len({entry.conversation for entry in entries(log)}) == 2


@pytest.mark.parametrize("size", [1, 7, 64])
def test_a_document_reads_alike_wherever_a_chunk_ends(size, log, monkeypatch):
    chat = [user('A "b" \\ é 😀', n=-1.5e3, ok=True, no=None), assistant("B", ok=False), user("No.")]
    log.write_text(json.dumps([{"messages": chat}, chat], indent=1))
    whole = entries(log)
    monkeypatch.setattr(json_records, "CHUNK", size)
    monkeypatch.setattr(source.Source.read, "__defaults__", (size,))
    assert entries(log) == whole


def test_a_conversation_too_large_to_parse_is_streamed_with_the_same_ids(log, monkeypatch):
    tools = [{"name": "read", "input_schema": {"type": "object"}}]
    log.write_text(json.dumps([{"id": "a", "messages": OPENAI * 3, "tools": tools}, OPENAI * 3], indent=1))
    whole = ids(log)
    monkeypatch.setattr(json_records, "MAX_RECORD", 600)
    monkeypatch.setattr(json_records, "CHUNK", 64)
    monkeypatch.setattr(source.Source.read, "__defaults__", (64,))
    assert ids(log) == whole
    assert len({entry.line for entry in entries(log, "human")}) == 12
    assert entries(log, "tools")[0].conversation == entries(log)[0].conversation


def test_a_log_of_single_messages_is_split_by_system_prompts_or_thread_ids(log):
    assert len(pairs(write(log, *OPENAI, assistant("Sorry."), *OPENAI))) == 2
    mixed = [assistant("A", thread_id="a"), user("Hi", thread_id="b"), assistant("B", thread_id="b")]
    assert pairs(write(log, *mixed, user("No.", thread_id="a"))) == [("A", "No.")]


def test_ids_tell_files_apart_by_what_came_before_and_hold_no_secret(log):
    def named(first, key):
        return ids(write(log, [user(first), assistant("Done."), user(f"No, password={key}")]))

    assert named("One", "hunter2hunter2") != named("Two", "hunter2hunter2")
    assert named("One", "hunter2hunter2") == named("One", "another-secret")


def test_a_label_is_never_read_but_a_hosts_flag_is(log):
    tool = {"role": "tool", "tool_call_id": "c", "content": "Hm"}
    block = {"type": "tool_result", "tool_use_id": "c", "content": "Hm", "is_error": True}
    chat = [tool | {"is_error": True}, tool | {"server_flagged": True}, user([block]), FORMS["model_dump"][3]]
    signs = [entry.signs for entry in entries(write(log, chat))]
    assert signs == [{}, {"isError": True}, {"isError": True}, {"status": "error"}]


def test_tools_come_first_with_their_schemas(log):
    schema = {"type": "object", "required": ["path"]}
    tools = [{"type": "function", "function": {"name": "a", "parameters": schema}}, {"name": "b", "input_schema": {}}]
    first = entries(write(log, {"messages": OPENAI, "tools": tools}))[0]
    assert (first.kind, first.arguments) == ("tools", {"a": schema, "b": {}})


def test_arguments_that_are_cut_off_are_kept(log):
    [call] = entries(write(log, assistant("", tool_calls=[{"id": "c", "function": {"name": "a", "arguments": '{"x'}}])))
    assert call.arguments == {"input": '{"x'}


@pytest.mark.parametrize("id_", [LANGCHAIN[-1].id, "7", None])
@pytest.mark.parametrize("dump", [messages_to_dict, dumpd])
def test_a_live_message_has_the_id_that_it_has_in_a_file(dump, id_, log):
    chat = [*LANGCHAIN[:-1], HumanMessage("No, it is not.", id=id_)]
    live = latest_message(entries_in(chat, brief=True))
    assert (live.assistant_text, live.user_text) == ("Done.", "No, it is not.")
    assert [live.id] == ids(write(log, dump(chat)))


def test_a_first_message_is_no_exchange_and_one_after_calls_alone_is():
    assert not latest_message(entries_in(LANGCHAIN[:5], brief=True)).assistant_text
    assert latest_message(entries_in([], brief=True)) is None
    assert (
        latest_message(entries_in([*LANGCHAIN[:5], HumanMessage("Stop.")], brief=True)).assistant_text
        == "(called read)"
    )
