"""Sorts the calls that are no reads by what a repeat of them means."""

from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from itertools import takewhile

from acc_guard._healing.effects import vocabulary as v
from acc_guard._healing.effects.names import of_name, segments, takes_code
from acc_guard._healing.effects.steps import table
from acc_guard._records.effect import Effect


class Kind(Enum):
    CREATES = "creates"
    """It creates, sends or pays something outside, so a second identical call in one task is unwanted."""
    GESTURE = "gesture"
    """It clicks, types, scrolls or navigates."""
    LOCAL = "local"
    """It edits a local file, or keeps the agent's own books."""
    COMMAND = "command"
    """It runs the shell command or the code that it is given."""
    OTHER = "other"


SHELL_KEYS = ("command", "cmd", "commands", "argv", "shell_command", "command_line", "commandLine", "script")
CODE_KEYS = ("code", "python_code", "source_code")
_RUNS = table("""
    bash cli cmd command commands console eval evaluate exec execute interpreter ipython javascript monitor node
    powershell pwsh python python3 repl run script sh shell ssh terminal zsh
""")

# These send or pay whatever follows them, unless it is in _NOT_OUTSIDE.
_SENDS = table("buy disburse donate invite notify pay remit reserve send")
# These are also nouns (`refund_policy`), so they must end the name or have a known object.
_SENDS_OR_NOUNS = table("""
    book charge checkout comment deposit email order payout post publish purchase refund reply retweet sell sms transfer
    tweet wire withdraw
""")
_OBJECTS = table("""
    account article car card cart cash class client credit flight food fund hotel item money pizza product restaurant
    ride room seat share slot stock table taxi thread token trip user
""")
_MAKES = table("add create execute file forward issue make open place process schedule submit")
_MADE = table("""
    account appointment bill booking charge claim comment contact customer deployment discussion email event expense
    incident intent invitation invite invoice issue lead mail meeting message order payment payout post pr purchase
    refund release reminder reply request reservation review shipment sms subscription ticket transaction transfer tweet
    user
""")
_NOT_OUTSIDE = table("""
    action api command data details graphql heartbeat history http info input key keys period ping query rate raw
    request rpc sessions signal status stub typing
""")
_OTHER_VERBS = (v.WRITES - _SENDS - _SENDS_OR_NOUNS) | v.DESTROYS | table("draft git preview sort validate")
_GESTURES = table("""
    click dblclick drag goto hotkey hover keydown keypress keystroke keystrokes keyup mouse navigate press scroll stdin
    swipe tap
""")
_SCREENS = table("android appium browser chrome computer playwright puppeteer selenium terminal tmux")
_ON_SCREEN = table("""
    act back choose close dialog enter fill focus forward input key keys move open paste refresh reload resize select
    send submit switch tab tabs type write
""")
_GESTURE_NAMES = table("""
    browser computer computer_use fill fill_form go_back go_forward input_text interact_with_process select_option
    send_input send_key send_keys type type_text
""")
_EDITS = table("append apply copy create delete edit insert make modify move patch remove rename replace save write")
_FILES = table("cell contents dir directory directories diff file files folder line lines notebook patch")
_REMOTE = table("""
    azure box bucket cloud drive dropbox ftp gcs gdrive github gitlab onedrive remote s3 sftp sharepoint slack
""")
_BOOKKEEPING = table("scratchpad sequentialthinking sleep todo todos wait")
_LOCAL_NAMES = table("""
    ask_followup_question ask_human ask_question ask_user ask_user_question attempt_completion bash_output edit
    edit_block enter_plan_mode enter_worktree exit_plan_mode exit_worktree kill_bash kill_shell mkdir multi_edit
    notebook_edit request_user_input schedule_wakeup search_replace sequential_thinking session_status sessions_yield
    skill slash_command str_replace str_replace_based_edit_tool str_replace_editor structured_output task_output
    task_stop text_editor update_plan write
""")
# Claude Code's list of tasks. Spelt `task_create`, the same words are as likely a tracker's.
_TASK_LIST = table("TaskCreate TaskUpdate SendMessage")
_UNDOES = v.DESTROYS | table("""
    abort cancel close deactivate retract reverse revert rollback trash unassign unbook undo unpublish unschedule
    unsend unsubscribe void
""")
_MAX_ACTION = 64


def kind_of(name: str, arguments: Mapping[str, object]) -> Kind:
    kind = kind_of_name(name, _action(arguments))
    given = (arguments.get(key) for key in (*SHELL_KEYS, *CODE_KEYS))
    runs = kind is not Kind.CREATES and _runs(name) and any(isinstance(each, str | list | tuple) for each in given)
    return Kind.COMMAND if runs else kind


def undoes(name: str, arguments: Mapping[str, object]) -> bool:
    """Whether the call cancels, deletes, voids, closes or reverts something."""
    if of_name(name) is Effect.READ or kind_of_name(name) is Kind.CREATES:
        return False
    words = [*segments(name)[-1], *segments(_action(arguments))[-1], _word(arguments, "method")]
    state = _word(arguments, "status") or _word(arguments, "state")
    return not _UNDOES.isdisjoint(words) or state in ("canceled", "cancelled", "closed", "deleted", "void", "voided")


@lru_cache(maxsize=2048)
def kind_of_name(name: str, action: str = "") -> Kind:
    """A tool with an action is judged as if the action began its name: `message` with `send` is `send_message`."""
    *namespaces, own = segments(name)
    words = [*segments(action)[-1], *own]
    everywhere = {word for segment in (*namespaces, words) for word in segment}
    if "_".join(own) in _LOCAL_NAMES or name in _TASK_LIST or (_BOOKKEEPING & set(words) and not namespaces):
        return Kind.OTHER if everywhere & _REMOTE else Kind.LOCAL
    is_gesture = _GESTURES.intersection(words) and not _MADE.intersection(words) and "create" not in words
    if is_gesture or "_".join(own) in _GESTURE_NAMES or (everywhere & _SCREENS and _ON_SCREEN.intersection(words)):
        return Kind.GESTURE
    if own == ["process"] and action:
        return Kind.GESTURE  # OpenClaw's input to a running command.
    if _EDITS.intersection(words) and _is_about_files(words) and not everywhere & _REMOTE:
        return Kind.LOCAL
    if len(words) == 1 and namespaces and words[0] in _MAKES:
        words += namespaces[-1][-1:]  # `refunds.create`
    creates = "git" not in everywhere and of_name(name) is not Effect.READ and _creates(words, bool(action))
    return Kind.CREATES if creates else Kind.OTHER


def _is_about_files(words: list[str]) -> bool:
    return words[-1] in _FILES and (words[-1] != "contents" or "file" in words)


def _creates(words: list[str], has_action: bool) -> bool:
    verbs = [at for at, word in enumerate(words) if word in _SENDS or word in _SENDS_OR_NOUNS or word in _MAKES]
    if not verbs or (has_action and verbs[0] > 0) or _OTHER_VERBS.intersection(words[: verbs[0]]):
        return False
    before, verb, rest = words[: verbs[0]], words[verbs[0]], words[verbs[0] + 1 :]
    # The object is the last word before a preposition, or else the last word: `reply_to_thread`.
    things = list(takewhile(lambda word: word not in v.PREPOSITIONS, rest)) or rest
    thing = "".join(things[-1:])
    if verb in _SENDS:
        return (thing or "".join(before[-1:])) not in _NOT_OUTSIDE | _UNDOES
    if verb == "transfer" and rest[:1] == ["to"]:
        return thing == "account"  # Frameworks hand over to another agent with `transfer_to_booking`.
    if verb in _SENDS_OR_NOUNS:
        # After an unknown word it may be that word's object: `track_order`.
        return thing.removesuffix("s") in (_MADE | _OBJECTS) - {"request"} if thing else not before
    if verb in ("add", "open", "process"):  # One adds an event to a list, and opens a mail to read it.
        return thing in ("comment", "payment", "refund", "reply")
    if thing in ("intent", "request"):
        return things[-2:-1] in (["merge"], ["payment"], ["pull"])
    return (thing or "".join(before[-1:])).removesuffix("s") in _MADE


@lru_cache(maxsize=2048)
def _runs(name: str) -> bool:
    words = segments(name)[-1]
    runs = _RUNS.intersection(words) or words[-2:] == ["start", "process"]
    return bool(runs) and not (takes_code(name) or _EDITS.intersection(words) or "_".join(words) in _LOCAL_NAMES)


def _action(arguments: Mapping[str, object]) -> str:
    action = arguments.get("action") or arguments.get("operation")
    return action[:_MAX_ACTION] if isinstance(action, str) else ""


def _word(arguments: Mapping[str, object], key: str) -> str:
    value = arguments.get(key)
    return value[:_MAX_ACTION].lower() if isinstance(value, str) else ""
