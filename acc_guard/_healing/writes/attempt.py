"""Decides whether a call needs a claim, under which identity, and which earlier write stops it."""

import hmac
import os
import threading
import time
import uuid
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from acc_guard import _clock
from acc_guard._cached import cached_property
from acc_guard._failures.redact import printable, redact, redactor
from acc_guard._functions import signature_of
from acc_guard._healing import effects, threads
from acc_guard._healing.effects import names
from acc_guard._healing.effects.names import Kind
from acc_guard._healing.effects.outside import OutsideStep, outside_steps
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.tool import WRITING_METHODS, effect_of_call, fingerprint
from acc_guard._healing.writes import conversation
from acc_guard._healing.writes.entries import are_same
from acc_guard._healing.writes.ledger import is_from_parent
from acc_guard._healing.writes.lookups import is_undone_by, name_words, names_an_item
from acc_guard._healing.writes.results import is_plain
from acc_guard._healing.writes.subject import (
    Subject,
    are_other_functions,
    changed_values,
    has_other_text,
    inserted_row,
    origin_of,
    subject_of,
)
from acc_guard._records.call import WriteRecord, digest_of_scope
from acc_guard._records.codec import OWNER, UNATTRIBUTED, digest
from acc_guard._records.effect import Effect
from acc_guard._records.errors import ConfigError

if TYPE_CHECKING:
    from acc_guard._healing.call import GuardedCall

_PROCESS_KEY = os.urandom(16).hex()
_PROCESS = digest(_PROCESS_KEY)


class WriteAttempt:
    """Represents a call with one set of arguments. A repaired call is another attempt."""

    def __init__(self, call: "GuardedCall", arguments: Arguments) -> None:
        self.call, self.arguments, self.tool = call, arguments, call.tool
        self.call_effect = (
            call.call_effect
            if arguments is call.target.arguments
            else effect_of_call(call.tool, arguments, call.settings)
        )
        self.declared = call.tool.declarations(call.settings)
        self.is_declared = bool(self.declared.key) or (
            self.call_effect.declared and not self.call_effect.effect.repeatable
        )
        """Its author says that it writes, so it does not run without a claim."""
        self.record: WriteRecord | None = None
        self.is_claimed = False
        self.is_borrowed = False
        """An enclosing call has claimed this very write, and will record its end."""
        self.is_late = False
        """The host has run it without a claim, so it is recorded afterwards."""
        self.is_abandoned = False
        """Its caller no longer waits for it."""
        self.waits_for: WriteRecord | None = None
        """The same write, which was running elsewhere when this one came."""
        self.lock = threading.Lock()
        self.mark = ""

    @cached_property
    def kind(self) -> Kind:
        return names.kind_of(self.tool.name, self.arguments)

    @cached_property
    def outside(self) -> "list[OutsideStep]":
        if self.kind is not Kind.COMMAND:
            return []
        return outside_steps(self.arguments, self.call.target.folder or self.call.healer.workspace)

    @cached_property
    def is_local(self) -> bool:
        """Return whether it only edits, builds, tests or clicks here, so that a second run doubles nothing."""
        if self.declared.key or self.tool.verify:
            return False
        if self.kind is Kind.COMMAND:
            return not self.outside
        is_harmless = self.kind in (Kind.LOCAL, Kind.GESTURE) or effects.is_check(self.tool.name, self.arguments)
        return is_harmless and not self.is_declared

    @property
    def needs_claim(self) -> bool:
        call = self.call
        if self.declared.key:
            return True
        if self.call_effect.effect.repeatable:
            return False
        if self.is_local:
            return call.target.call_id is not None and not call.target.observes
        return self.is_declared or call.is_in_conversation

    def may_be_held(self, method: str | None) -> bool:
        """Return whether an unknown outcome is held. ``method`` is that of the request which failed."""
        if method in WRITING_METHODS and self.kind is not Kind.GESTURE:
            return True
        return not self.is_local and not (self.call_effect.assumed and not self.outside and method in ("GET", "HEAD"))

    @cached_property
    def subject(self) -> Subject:
        return self.subject_of(self.arguments)

    def subject_of(self, arguments: Arguments) -> Subject:
        target, parameters = self.call.target, self.tool.parameters
        own = target.as_written(arguments)
        if parameters is None:
            return subject_of(self.tool.name, own, self.without_secrets)
        # Hosts differ in whether they fill in defaults.
        whole = {**parameters.bound, **parameters.with_defaults(own)}
        bound = [name for name, value in parameters.bound.items() if whole[name] == value]
        return subject_of(self.tool.name, whole, self.without_secrets, bound)

    @cached_property
    def key(self) -> str | None:
        """Return the digest of the author's key, or None if there is none. It raises what their function raises."""
        key, parameters = self.declared.key, self.tool.parameters
        if not key:
            return None
        if callable(key):
            value = self.call.target.call_by_name(key, self.arguments)
        else:
            defaults = parameters.defaults if parameters else {}
            if parameters and (unknown := parameters.unknown({name: None for name in key if name not in defaults})):
                raise ConfigError(f"its key names {unknown[0]!r}, which is no parameter of the tool")
            given = {**defaults, **self.arguments}
            value = given.get(key[0]) if len(key) == 1 else [given.get(name) for name in key]
        if all(part is None or part == "" for part in (value if isinstance(value, list | tuple) else [value])):
            return None
        # The key itself must tell writes apart, so it is hashed even where it looks like a secret.
        named = subject_of("", {"value": value})
        if not named.is_exact:
            raise ConfigError("a key must be made of texts and numbers, not of other objects")
        if self.call.scope == UNATTRIBUTED and threads.has_named_users(self.call.healer):
            raise ConfigError(threads.WHOSE)
        scope = self.call.task.named_scope(self.call.settings)
        return digest(
            self.tool.name, named.digest, named.secrets, *(() if scope in (None, OWNER) else [scope]), length=24
        )

    def describe(self, *, holds: bool | None = None) -> WriteRecord:
        """Make the record that a claim would store. It uses the store, if the conversation has to be found there."""
        call, target, now = self.call, self.call.target, _clock.current.now()
        known_as, limits = call.conversation_names(), call.settings.writes
        holds = not self.is_local if holds is None else holds
        conversations, id_ = (
            conversation.conversation_digests(known_as, call.task.thread_scope(call.settings)),
            os.urandom(6).hex(),
        )
        seconds = limits.key_days * 86_400 if self.key else target.hold_seconds or limits.hours * 3600
        record = WriteRecord(
            id=f"w-{id_}",
            tool=self.tool.name,
            summary=self.tool.name,
            state="running",
            at=now.isoformat(timespec="microseconds"),
            conversation=_label(target.label or known_as[0]) if call.is_in_conversation else "",
            until=now.timestamp() + seconds,
            conversations=conversations,
            identities=[],
            scope=digest_of_scope(call.scope),
            keyed=bool(self.key),
            task=digest(call.task.id),
            call=(target.call_id or "")[:200],
            reply=digest(target.reply) if target.reply else "",
            owner="" if target.observes else call.healer.ledger.owner,
            attempt=id_,
            token=self._token,
            holds=holds,
            since=time.time(),
        )
        if holds:
            self._fill_in(record)
        record.identities = (
            [self.key] if self.key else [digest(each, self._identity(record), length=24) for each in conversations]
        )
        if target.is_found_by_calls and (own := call.past.call(target.call_id)):
            self.mark = own.mark
        self.record = record
        return record

    def is_stopped_by(self, earlier: WriteRecord) -> bool:
        """Return whether an earlier write, the same or a near copy of a held one, keeps this one from running."""
        new, call = self.record, self.call
        assert new is not None
        if is_from_parent(earlier) and earlier.state == "running":
            return False
        is_same = are_same(earlier, new)
        if earlier.state == "running":
            # Another worker's near copy may yet turn out unknown.
            is_another_workers = (
                earlier.owner not in ("", new.owner) and bool(new.owner) and not has_other_text(earlier, new)
            )
            return (is_same or is_another_workers) and self._waits_for(earlier)
        if earlier.state == "done":
            return self._repeats(earlier, is_same=is_same)
        if not is_same and has_other_text(earlier, new) and earlier.shown:
            return False
        if self.can_verify(earlier):
            # A tool of several steps may have made its write before a later step was rejected.
            return earlier.state == "unknown" or (is_same and self.call_effect.effect is not Effect.ATOMIC)
        is_released = (
            earlier.released or earlier.attempt in call.cleared or (new.keyed and self.call_effect.effect.repeatable)
        )
        # A tool such as `weather` shows no sign of writing, and names nothing that could be looked up.
        is_held_for_one_task = earlier.assumed and not (earlier.amounts or names_an_item(earlier))
        return (
            earlier.state == "unknown"
            and not is_released
            and not (is_held_for_one_task and self._is_in_a_later_task(earlier))
        )

    @property
    def call_digest(self) -> str:
        target = self.call.target
        return digest(target.call_id, target.keeps_replies and target.reply)

    def is_same_call(self, earlier: WriteRecord) -> bool:
        """Return whether the host is running a call again, as after a pause. A provider may also reuse an id."""
        assert self.record is not None
        own = self.record.call
        is_first = earlier.call == own and (earlier.reply == self.record.reply or not self.call.target.keeps_replies)
        # A host that runs the calls itself never asks us for a result again.
        if not own or self.call.target.observes or not (is_first or self.call_digest in earlier.answered):
            return False
        return not any(each.id == own and each.is_answered for each in self.call.past.calls)

    def has_other_arguments(self, earlier: WriteRecord) -> bool:
        """Return whether a key comes again with other arguments, or from another function or instance."""
        assert self.record is not None
        is_other = self.subject.plain not in (earlier.arguments, *earlier.variants)
        return earlier.keyed and (is_other or are_other_functions(earlier.origin, self.record.origin))

    def is_hidden_from_model(self, earlier: WriteRecord) -> bool:
        """Return whether a model's call has met the key of another conversation, which may be another user's."""
        new, target = self.record, self.call.target
        assert new is not None
        is_ours = earlier.scope == new.scope or not set(earlier.conversations[:1]).isdisjoint(new.conversations)
        return not is_ours and bool(target.for_model or target.call_id)

    def may_be_anothers(self, earlier: WriteRecord) -> bool:
        """Return whether only a key links a write to this call. Two users share a month, but hardly an invoice."""
        assert self.record is not None
        return self.is_hidden_from_model(earlier) and not names_an_item(self.record)

    def can_verify(self, earlier: WriteRecord) -> bool:
        """Return whether ``verify`` can judge an earlier write by this call's arguments: it reads none that differ."""
        assert self.record is not None
        if self.tool.verify is None or earlier.attempt in self.call.verified:
            return False
        takes = signature_of(self.tool.verify).parameters
        return earlier.state != "unknown" or changed_values(earlier, self.record).isdisjoint(takes)

    @property
    def _repeats_freely(self) -> bool:
        if self.kind is Kind.COMMAND and self.is_local and self.call_effect.assumed:
            return True
        return self.declared.repeatable or self.kind is Kind.GESTURE

    @property
    def happens_once(self) -> bool:
        return not self.declared.repeatable and (self.kind is Kind.CREATES or self.tool.verify is not None)

    @cached_property
    def without_secrets(self) -> Callable[[str], str]:
        return redactor(self.call.target.values_to_redact(self.arguments))

    @cached_property
    def _token(self) -> str:
        return str(uuid.UUID(digest(self.key, self.subject.plain, length=32)) if self.key else uuid.uuid4())

    @cached_property
    def _origin(self) -> list[str]:
        return origin_of(*self.call.target.origin) if self.call.target.origin else []

    def _fill_in(self, record: WriteRecord) -> None:
        """Add what a near copy or a look-up is compared with, should the write be held."""
        subject = about = self.subject
        record.summary, record.words = subject.summary, name_words(self.tool.name)
        record.assumed = self.call_effect.assumed and not self.outside
        record.arguments = subject.plain if self.key else subject.digest
        record.variants = [subject.loose]
        task, origin = self.call.task, self.call.target.origin
        if not subject.is_exact:
            # An object may have changed by the time that it is passed again.
            objects = {name: value if is_plain(value) else id(value) for name, value in self.arguments.items()}
            record.variants.append(digest(_PROCESS_KEY, task.id, fingerprint(objects), length=24))
        if origin:
            instance = f"{id(origin.function):x}.{id(origin.receiver):x}"
            record.origin = [digest(self._origin[:2]), _PROCESS, instance, digest(self._origin)]
        if subject.secrets:
            # The key is never stored, so this tells two calls apart without giving a secret away.
            key = (self.call.task.salt or _PROCESS_KEY).encode()
            record.secrets = (
                f"{digest(key.hex())}:{hmac.digest(key, ascii(subject.secrets).encode(), 'sha256').hex()[:16]}"
            )
        if self.outside:
            last = self.outside[-1]
            about = subject_of(self.tool.name, last.values, self.without_secrets)
            record.steps = [digest(self.without_secrets(step.form), length=24) for step in self.outside[:50]]
            record.words, record.script = [redact(word) for word in last.words[:20]], redact(last.script or "")
            record.service = redact(last.service)
        record.targets, record.amounts, record.texts = about.targets, about.amounts, about.texts
        if not (about.amounts or about.texts or self.outside or self.kind is Kind.CREATES):
            # Locking a door is no copy of unlocking it.
            record.targets = {**about.targets, **about.switches}
        if not self.outside and (row := inserted_row(self.arguments)):
            about, record.words = subject_of("", row[1], self.without_secrets), ["insert", *name_words(row[0])]
            record.targets, record.amounts = record.targets | about.targets, record.amounts | about.amounts

    def _identity(self, record: WriteRecord) -> object:
        """Return what makes two calls without a key the same write within a conversation."""
        target = self.call.target
        if not record.holds:
            # Local work only meets its copies within one reply, whose id also keeps its arguments from being guessed.
            within = target.call_id if self._repeats_freely else target.reply or target.call_id
            return self.tool.name, within, self.call.fingerprint_of(self.arguments)
        return (
            self.tool.name,
            self._origin,
            record.arguments,
            (record.call or record.id) if self._repeats_freely else None,
        )

    def _is_in_a_later_task(self, earlier: WriteRecord) -> bool:
        assert self.record is not None
        if window := self.call.task.seconds:
            return (_clock.current.now() - earlier.public().at).total_seconds() > window
        return earlier.task != self.record.task and not self.is_same_call(earlier)

    def _is_undone_within_reply(self, earlier: WriteRecord) -> bool:
        """Return whether the tool was called otherwise between two equal calls. Up, left and up are three moves."""
        calls, own = self.call.past.calls, self.call.past.call(self.call.target.call_id)
        places = sorted(
            at for at, each in enumerate(calls) if own and each.reply == own.reply and each.id in (own.id, earlier.call)
        )
        between = calls[places[0] : places[-1]] if own and places else []
        return any(own and each.tool == own.tool and each.arguments != own.arguments for each in between)

    def _waits_for(self, earlier: WriteRecord) -> bool:
        """Return whether to wait for a running write. Two calls that show no sign of writing may run side by side."""
        assert self.record is not None
        is_one = earlier.keyed or self.is_same_call(earlier) or (earlier.reply and earlier.reply == self.record.reply)
        return bool(is_one) or not self.call_effect.assumed or bool(self.outside)

    def _repeats(self, earlier: WriteRecord, *, is_same: bool) -> bool:
        """Return whether this call repeats a write that is done, and so gets its result without running."""
        new, call = self.record, self.call
        assert new is not None
        if (is_same and earlier.keyed) or ((is_same or earlier.answered) and self.is_same_call(earlier)):
            return True
        if not is_same and has_other_text(earlier, new):
            return False
        origin = call.past.origin_of(earlier) if earlier.call else None
        if earlier.untold or (is_same and origin and not origin.is_answered and earlier.reply != new.reply):
            return True
        if self._repeats_freely or _differ_in_secrets(earlier, new) or (new.holds and not self.subject.is_exact):
            return False
        if is_same and (earlier.attempt in call.awaited or (earlier.reply and earlier.reply == new.reply)):
            return self.happens_once or not self._is_undone_within_reply(earlier)
        # A write that ended after this task began is another worker's, on the same job.
        is_concurrent = earlier.since > call.task.started and not call.task.seconds
        if call.is_implicit or not self.happens_once or (self._is_in_a_later_task(earlier) and not is_concurrent):
            return False
        return not any(
            is_undone_by(earlier, tool.name, arguments) or self._is_replaced_by(tool.name, arguments)
            for tool, arguments, _ in call.calls_since(earlier)
        )

    def _is_replaced_by(self, tool: str, arguments: Arguments) -> bool:
        """Return whether a later message has replaced this one. After "on" and then "off", a second "on" is news."""
        if tool != self.tool.name or "send" not in name_words(tool):
            return False
        own, later = self.subject, self.subject_of(arguments)
        is_to_the_same = own.targets == later.targets and not (own.amounts or later.amounts)
        return is_to_the_same and (own.texts, own.switches) != (later.texts, later.switches)


@lru_cache(maxsize=256)
def _label(name: str) -> str:
    return printable(redact(name, limit=200))


def _differ_in_secrets(one: WriteRecord, other: WriteRecord) -> bool:
    (key, first), (other_key, second) = (each.secrets.partition(":")[::2] for each in (one, other))
    return key == other_key and first != second
