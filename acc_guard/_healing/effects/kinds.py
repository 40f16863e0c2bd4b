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
_RUNS = (v.RUNNERS - v.DATABASES - {"query", "queries", "statement", "statements"}) | table(
    "eval evaluate interpreter ipython javascript monitor node process python python3 repl"
)

# Each of these says enough alone, unless its object is listed in _NOT_OUTSIDE.
_SENDS = table("""
    book buy charge checkout disburse donate invite notify pay payout publish purchase refund remit reply reserve
    retweet sell send transfer tweet withdraw
""")
# These do so only as a name's first or only word: `order_pizza`, but not `sort_order`.
_SENDS_WHEN_FIRST = table("comment deposit email order post sms")
_MAKES = table("add create file forward issue make open place process schedule submit")
_MADE = table("""
    appointment bill booking card charge comment contact customer deployment discussion email event expense incident
    invitation invite invoice issue lead mail meeting message order payment payout post pr purchase refund release
    reminder reply request reservation review shipment sms subscription ticket transaction transfer tweet
""")
_NOT_OUTSIDE = table("""
    action agent agents api assistant branch command data file files graphql heartbeat http input key keys keystroke
    keystrokes ping process processing query raw request rpc session sessions signal stdin typing
""")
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
_FILES = table("cell dir directory directories diff file files folder line lines notebook patch")
_REMOTE = table("""
    azure box bucket cloud drive dropbox ftp gcs gdrive github gitlab onedrive remote s3 sftp sharepoint slack
""")
_BOOKKEEPING = table("scratchpad sequentialthinking sleep todo todos wait")
_LOCAL_NAMES = table("""
    ask_followup_question ask_human ask_question ask_user ask_user_question attempt_completion bash_output edit
    edit_block enter_plan_mode enter_worktree exit_plan_mode exit_worktree kill_bash kill_shell mkdir multi_edit
    request_user_input schedule_wakeup search_replace sequential_thinking session_status sessions_yield skill
    slash_command str_replace str_replace_based_edit_tool str_replace_editor structured_output task_output task_stop
    text_editor update_plan write
""")
# Claude Code's list of tasks. Spelt `task_create`, the same words are as likely a tracker's.
_TASK_LIST = table("TaskCreate TaskUpdate SendMessage")
_UNDOES = v.DESTROYS | table("""
    abort cancel close deactivate retract reverse revert rollback trash unassign unbook undo unpublish unschedule
    unsend unsubscribe void
""")
_MAX_ACTION = 64


def kind_of(name: str, arguments: Mapping[str, object]) -> Kind:
    if _runs(name) and any(isinstance(arguments.get(key), str | list | tuple) for key in (*SHELL_KEYS, *CODE_KEYS)):
        return Kind.COMMAND
    return kind_of_name(name, _action(arguments))


def undoes(name: str, arguments: Mapping[str, object]) -> bool:
    """Whether the call cancels, deletes, voids, closes or reverts something."""
    if of_name(name) is Effect.READ:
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
    if _GESTURES.intersection(words[:1] if words[-1:] == ["release"] else words) or "_".join(own) in _GESTURE_NAMES:
        return Kind.GESTURE
    if everywhere & _SCREENS and _ON_SCREEN.intersection(words):
        return Kind.GESTURE
    if own == ["process"] and action:
        return Kind.GESTURE  # OpenClaw's input to a running command.
    if _EDITS.intersection(words) and _FILES.intersection(words[-1:] + words[:1]) and not everywhere & _REMOTE:
        return Kind.LOCAL
    if len(words) == 1 and namespaces and words[0] in _MAKES:
        words += namespaces[-1][-1:]  # `refunds.create`
    return (
        Kind.CREATES if "git" not in everywhere and of_name(name) is not Effect.READ and _creates(words) else Kind.OTHER
    )


def _creates(words: list[str]) -> bool:
    words = list(takewhile(lambda word: word not in ("by", "for", "from", "on", "with"), words))
    at = next((at for at, word in enumerate(words) if word in _SENDS or word in _MAKES), None)
    if at is None:
        return bool(words) and words[0] in _SENDS_WHEN_FIRST and _is_plain(words[1:]) and not _NOT_OUTSIDE & set(words)
    before, verb, after = words[:at], words[at], words[at + 1 :]
    if not _is_plain(before):
        return False
    if verb in _SENDS:
        # In `approve_refund` or `book_details`, the word is a noun.
        return (not before or bool(after) or verb == "send") and _is_plain(after[-1:]) and not _NOT_OUTSIDE & set(after)
    made = list(takewhile(lambda word: word not in v.PREPOSITIONS, after)) or before
    if not made or (made[-1] == "request" and made[-2:-1] not in (["pull"], ["merge"])):
        return False
    if verb in ("add", "open", "process"):  # One adds a card to a deck, and opens a mail to read it.
        return made[-1] in ("comment", "payment", "refund", "reply")
    return made[-1].removesuffix("s") in _MADE


def _is_plain(words: list[str]) -> bool:
    """Whether the words hold no other verb, and nothing that makes a report of the name."""
    others = (v.WRITES - _SENDS, _UNDOES, v.READS, v.READS_OR_NOUNS, v.READS_WHEN_FIRST, v.ABOUT, ("draft", "validate"))
    return not any(word in each for word in words for each in others)


@lru_cache(maxsize=2048)
def _runs(name: str) -> bool:
    words = segments(name)[-1]
    return (
        not _RUNS.isdisjoint(words)
        and not takes_code(name)
        and not _EDITS.intersection(words)
        and name != "SlashCommand"
    )


def _action(arguments: Mapping[str, object]) -> str:
    action = arguments.get("action") or arguments.get("operation")
    return action[:_MAX_ACTION] if isinstance(action, str) else ""


def _word(arguments: Mapping[str, object], key: str) -> str:
    value = arguments.get(key)
    return value[:_MAX_ACTION].lower() if isinstance(value, str) else ""
