"""Recognises a write in what a read has returned, and tells whether the read would have shown it."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from acc_guard._failures.patterns import table
from acc_guard._failures.untrusted import leaves, text_of
from acc_guard._healing.effects import names
from acc_guard._healing.effects.names import PREPOSITIONS, words_of
from acc_guard._healing.writes.answers import (
    DENIALS,
    FAILURES,
    NOT_YET,
    NOTHING,
    as_text,
    is_a_no,
    is_zero,
    numbers_in,
    own_text,
    states_of,
)
from acc_guard._healing.writes.subject import AMOUNTS, INSERT, is_id, role_of, tokens_of
from acc_guard._records.call import WriteRecord
from acc_guard._words import stem

if TYPE_CHECKING:
    from acc_guard._healing.writes.lookups import Read

# After these verbs the noun is what the write leaves behind. After any other it is what the write acts on.
_MAKES = table("add create file generate insert issue make new open place post publish put send submit upload")
EDITS = table("change edit modify patch save set update upsert write")
_STARTS = table("apply execute grant initiate process request start trigger")
_MONEY = table("charge credit debit deposit pay payout refund transfer withdraw withdrawal")
_FILLERS = table("a all an api curl data id item mcp my the tool v1 v2 wget")
FILES = table("file files glob grep")
# These list what has been said or planned in one place, and all the money that has moved.
_THREADS = table("calendar channel chat conversation thread")
_STATEMENTS = table("ledger statement transaction")
_SAME_WORD = {
    **dict.fromkeys(table("charge charged charges paid payment payments settled"), "pay"),
    **dict.fromkeys(table("email emails mail mails messages outbox"), "message"),
    **dict.fromkeys(table("cancellation cancellations cancelled canceled"), "cancel"),
    **dict.fromkeys(table("reservation reservations reserve reserved"), "book"),
    **dict.fromkeys(table("shipment shipments"), "ship"),
    **dict.fromkeys(table("deployment deployments"), "deploy"),
    **dict.fromkeys(table("subscription subscriptions"), "subscribe"),
    "sent": "send",
}
_UNDER_WAY = table("initiated pending progress queued requested scheduled submitted")
_SUCCESSES = table(
    "completed confirmed delivered exists found issued processed processing settled succeeded successful"
)
_QUANTITIES = table("qty quantity")
_STATE_WORDS = AMOUNTS | table("at count has history id is state status was")
_NAMES_ONE_THING = table(
    "account channel chat customer id invoice key name order recipient ref room tag ticket to user"
)
_YES = table("accepted approved true yes")
_TELLS = table("count data exists found message result state status success total")
_SEARCH_WORDS = table("0 query results search searching")
_ENDED = table("archived canceled cancelled closed resolved")
# A service may list a payment with a fee of up to this share taken off or added.
_FEE = Decimal("0.1")
# An object that shows nothing of itself, or a gateway's page in place of the answer.
_NO_ANSWER = r"\A<[^<>]*>\Z|\b(?:50[0234] (?:Bad|Gateway|Internal|Service)|40[13] (?:Forbidden|Unauth)|429 Too)"


class Recognizer:
    """Holds the words and values by which a write can be recognised."""

    def __init__(self, write: WriteRecord) -> None:
        self._write = write
        words = [word for word in write.words if word not in _FILLERS]
        acted_on = stems(word for name in write.targets for word in words_of(name) if "id" in words_of(name))
        verbs = (at for at, word in enumerate(words) if word in _MAKES or names.of_name(word))
        # Given an `order_id`, the "order" of `reimburse_order` is no verb.
        at = next((at for at in verbs if not (at and stems([words[at]]) & acted_on)), 0)
        if words[at : at + 1] == ["issue"] and _MAKES.intersection(words[at + 1 : at + 2]):
            at += 1
        if words and (words[at] in _STARTS or not (words[at] in _MAKES or names.of_name(words[at]))):
            # `process_refund` and a POST to `/orders/A-17/refunds` refund.
            at = max((n for n, word in enumerate(words) if stems([word]) & stems(_MONEY)), default=at)
        verb, after = "".join(words[at : at + 1]), words[at + 1 :]
        own = after[: next((n for n, word in enumerate(after) if word in PREPOSITIONS), None)] or words[:at][-1:]
        own = own or after[1:2]  # `INSERT INTO payments`
        made = (stems(own) - acted_on or stems(own)) if verb in _MAKES else frozenset()
        self.signs = made | (stems([verb]) if verb == "send" or verb not in _MAKES | EDITS else frozenset())
        """The stems with which a result would speak of the write itself."""
        self.nouns = self.signs | stems([*own, *after]) - PREPOSITIONS
        adds = verb in _MAKES or names.kind_of_name(write.tool) is names.Kind.CREATES or self.signs & stems(_MONEY)
        self._changes_its_item = not adds and (verb in EDITS or bool(names.of_name(verb)))
        """An order's own record shows that it was cancelled, but need not show that it was refunded."""
        named = {
            name: value.partition(" #")[0].casefold()
            for name, value in write.targets.items()
            if name != "..." and value not in ("True", "False") and not re.match(INSERT, value)
        }
        self.ids = {name: value for name, value in named.items() if value and self.identifies(name, value)} or named
        self._amounts = {number for value in write.amounts.values() for number in numbers_in(value)}
        self._texts = [text[:60] for value in write.texts.values() if len(text := " ".join(tokens_of(value))) >= 4]

    def is_subject_of(self, read: "Read") -> bool:
        if self._write.script and self._write.script in read.given:
            return False
        if read.is_of_files and FILES.isdisjoint(self._write.words):
            return False
        if (own := self._write.service) and read.services and not any(_is_one(own, each) for each in read.services):
            return False
        if any(self._is_another(name, value.casefold()) for name, value in read.values):
            return False
        if any(self._leaves_it_out(name, value.casefold()) for name, value in read.values):
            return False
        if self.is_named_in(read.given):
            return True
        is_of_received_mail = "send" in self.signs and "inbox" in (*read.words, *words_of(read.given))
        return bool(read.words & self.nouns) and not is_of_received_mail

    def is_named_in(self, text: str) -> bool:
        lower = text.casefold()
        return any(
            re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", lower) for value in self.ids.values() if value
        )

    def is_shown_in(self, data: object, read: "Read", *, is_filtered: bool) -> bool:
        for entry, around in self._entries(data, data, is_list_of_writes=bool(read.words & self.signs), depth=8):
            is_ours = is_filtered or not self.ids or self.is_named_in(as_text(around))
            if is_ours and not self._differs(entry):
                return True
        return any(len(text) >= 20 for text in self._texts_in(data, read))

    def may_be_in(self, data: object, read: "Read", *, is_filtered: bool) -> bool:
        """Return whether a result leaves it open. A "pending" payment may be on its way, or may never have come."""
        is_of_the_kind = bool(read.words & self.signs)
        if isinstance(data, str) and re.search(_NO_ANSWER, data):
            return True
        is_searched = any(text in " ".join(tokens_of(read.given)) for text in self._texts)
        if is_searched and isinstance(data, str) and any(map(self._is_a_hit, data.splitlines())):
            return True
        if is_of_the_kind and (is_filtered or self.is_named_in(as_text(data))) and self._affirms(data):
            return True
        if any(" " in text for text in self._texts_in(data, read)):
            return True  # A short text may also be that of an earlier message.
        for path, value in leaves(data) if is_filtered or self.is_named_in(as_text(data)) else ():
            words = words_of(value[:200]) if isinstance(value, str) else []
            own = [word for word in words if stems([word]) & self.signs]
            has_sign = own or is_of_the_kind or stems(words_of(" ".join(path))) & self.signs
            is_under_way = _UNDER_WAY.intersection(words) or (own == words and "".join(own).endswith("ing"))
            if has_sign and (is_under_way or (own and words[-1] in _SUCCESSES)) and DENIALS.isdisjoint(words):
                return True
        # An entry with the write's amount, or one that a search for its text has found, may not say whose it is.
        return bool(self._amounts or is_searched) and any(
            not self._differs(entry, fee=_FEE)
            and not any(self._is_another("id", token) for token in tokens_of(as_text(around)))
            for entry, around in self._entries(data, data, is_list_of_writes=is_of_the_kind, depth=8)
        )

    def could_be_shown_in(self, data: object, read: "Read", *, is_filtered: bool) -> bool:
        """Return whether a read would have shown the write. That an order was delivered says nothing of a refund."""
        if read.words & (self.nouns if self._changes_its_item else self.signs):
            return True
        parts = data.values() if isinstance(data, dict) else [data]
        if isinstance(data, str) or any(isinstance(part, list) for part in parts):
            lists = [key for key in data if isinstance(data[key], list)] if isinstance(data, dict) else []
            if self._amounts and (read.words | stems(lists if is_filtered else ())) & stems(_STATEMENTS):
                lines = (line for _, value in leaves({"": data}) for line in re.split(r"[\n;]", text_of(value)))
                return not any(self._has_amount(numbers_in(line)) for line in lines)
            if self._texts and not self._amounts and read.words & stems(_THREADS):
                return True
        return self._is_denied_in(data, is_ours=is_filtered)

    def identifies(self, name: str, value: str) -> bool:
        words = words_of(name)
        is_named_so = _NAMES_ONE_THING.intersection(words[-1:]) or stems(words) & self.nouns or name.isdecimal()
        return bool(is_named_so) or any(map(is_id, tokens_of(value)))

    def _leaves_it_out(self, name: str, value: str) -> bool:
        """Return whether an argument narrows a read to other things: what has failed, one other item, other words."""
        if name in ("state", "status"):
            return value in FAILURES or (value in _ENDED and not (self._changes_its_item or self._is_sign(value)))
        if value and (words := words_of(name))[-1:] == ["id"] and stems(words[:-1]) & self.signs:
            return value not in self.ids.values()
        # Mail from the recipient is not the mail that was sent.
        senders = [value] if name in ("from", "sender") else re.findall(r"\bfrom: ?(\S+)", value)
        recipients = " ".join(self.ids.get(each, "") for each in ("to", "recipient", "recipients"))
        if any(each not in ("", "me") and each in recipients for each in senders):
            return True
        if not value or self.is_named_in(value):
            return False
        ids = (token for token in tokens_of(value) if not token.isdecimal())
        if name in ("q", "query", "sql") and any(self._is_another("id", each) for each in ids):
            return True
        if name in ("keyword", "keywords", "q", "query", "search") and re.fullmatch(r"[a-z ]+", value):
            own = words_of(" ".join([self._write.summary, *self._write.texts.values()]))
            return stems(words_of(value)).isdisjoint(stems(own) | self.nouns)
        return False

    def _affirms(self, data: object) -> bool:
        """Return whether a short answer about this very item may be a yes, as "approved" or a total is."""
        if isinstance(data, str):
            is_a_yes = _YES.intersection(words_of(data[:200])) or any(numbers_in(data))
            return bool(is_a_yes) and not (re.search(r"\n|:$", data) or is_a_no(data) or self._differs(data))
        if not isinstance(data, dict) or not data or any(isinstance(value, dict | list) for value in data.values()):
            return False
        if len(data) <= 2 and (remark := data.get("error") or data.get("detail") or data.get("message")):
            return self._affirms(remark)
        said = (data[key] for key in data if any(word in _TELLS or self._is_sign(word) for word in words_of(key)))
        if any(not value or is_zero(value) or is_a_no(text_of(value)) for value in said):
            return False
        # A total without an id may be a count, or the sum of several writes.
        return ("total" in data and "id" not in data) or not self._differs(data)

    def _is_a_hit(self, line: str) -> bool:
        """Return whether a line has the write's text, and does not merely repeat what was searched for."""
        said = " ".join(tokens_of(line))
        rests = (said.replace(text, "") for text in self._texts if text in said and not line.rstrip().endswith(":"))
        return any((DENIALS | _SEARCH_WORDS).isdisjoint(rest.split()) for rest in rests)

    def _is_denied_in(self, data: object, *, is_ours: bool) -> bool:
        """Return whether the item's own record has a place for the write, such as `refunded: false` or "unpaid"."""
        if isinstance(data, list):
            return any(self._is_denied_in(item, is_ours=is_ours) for item in data)
        if isinstance(data, str):
            return any(self._denies(line) for line in data.splitlines() if is_ours or self.is_named_in(line))
        if not isinstance(data, dict):
            return False
        is_ours = is_ours or self.is_named_in(own_text(data))
        for key, value in data.items():
            words = words_of(key)
            own = [word for word in words if self._is_sign(word)]
            if is_ours and own and _STATE_WORDS.issuperset(set(words).difference(own)):
                is_a_list = isinstance(value.get("data") if isinstance(value, dict) else value, list)
                if not value or is_zero(value) or is_a_list or (DENIALS | NOT_YET).intersection(states_of(value)):
                    return True
            elif (key.casefold().endswith(("state", "status")) or not isinstance(value, str)) and self._is_denied_in(
                value, is_ours=is_ours
            ):
                return True
        return False

    def _denies(self, line: str) -> bool:
        words = words_of(line[:2000])
        if self._is_sign("pay") and words and NOT_YET.issuperset(words):
            return True
        if any(word.startswith("un") and self._is_past_tense(word[2:]) for word in words):
            return True
        is_negative = "awaiting" in words or DENIALS.intersection(words) or re.search(NOTHING, line)
        return bool(is_negative) and any(map(self._is_sign, words))

    def _is_sign(self, word: str) -> bool:
        """Return whether a word names the write. An order may be no longer "refundable" because of it."""
        return bool(stems([word]) & self.signs) and not word.endswith("able")

    def _texts_in(self, data: object, read: "Read") -> list[str]:
        """Return the write's texts that a result has, and that the read has not asked for. A memo says nothing."""
        said, asked = (" ".join(tokens_of(text)) for text in (as_text(data), read.given))
        return [] if self._amounts else [text for text in self._texts if text in said and text not in asked]

    def _is_another(self, name: str, value: str) -> bool:
        """Return whether an argument names another item. A look-up of order B-2 says nothing of order A-17."""
        if not value or self.is_named_in(value):
            return False
        shapes = {_shape(own) for own in self.ids.values() if is_id(own)}
        is_unnamed = name in ("id", "query", "q") or name.isdecimal()
        return (name in self.ids and not name.isdecimal()) or (is_unnamed and _shape(value) in shapes)

    def _entries(
        self, data: object, around: object, *, is_list_of_writes: bool, depth: int
    ) -> Iterator[tuple[object, object]]:
        """Yield each part of a result that tells of a write of this kind, with the item that it belongs to."""
        if not depth:
            return
        if isinstance(data, list):
            for item in data:
                own = around if self.is_named_in(own_text(around)) else item
                has_own_id = isinstance(item, dict) and item.get("id") and not self.is_named_in(text_of(item["id"]))
                # A row may have empty columns, and a refund that is "not settled" has been made.
                denials = FAILURES if isinstance(item, list) or has_own_id else DENIALS
                if is_list_of_writes and item and denials.isdisjoint(states_of(item)):
                    yield item, own
                elif not is_list_of_writes:
                    yield from self._entries(item, own, is_list_of_writes=False, depth=depth - 1)
        elif isinstance(data, dict):
            if is_list_of_writes and self._is_the_written_item(data):
                yield data, around
            for key, value in data.items():
                is_sign = bool(stems(words_of(key)) & self.signs)
                if isinstance(value, dict | list):
                    yield from self._entries(
                        value, around, is_list_of_writes=is_list_of_writes or is_sign, depth=depth - 1
                    )
                elif is_sign and self._field_shows_write(key, value):
                    yield {key: value}, around
                elif isinstance(value, str) and self._line_shows_write(value, is_list_of_writes=False):
                    yield value, around
        elif isinstance(data, str):
            yield from (
                (line, line)
                for line in data.splitlines()
                if self._line_shows_write(line, is_list_of_writes=is_list_of_writes)
            )
        elif is_list_of_writes and data:
            yield True, around

    def _is_the_written_item(self, fields: dict[str, Any]) -> bool:
        """Return whether an answer is the thing itself, and not a wrapper or a word that there is none."""
        states = states_of(fields)
        if isinstance(count := fields.get("count", fields.get("total_count")), int):
            return count > 0 and not any(isinstance(value, list) for value in fields.values())
        if not states and any(
            self._has_amount(numbers_in(fields.get(name))) for name in (*self._write.amounts, "amount")
        ):
            return not any(isinstance(value, list | dict) for value in fields.values())
        has_own_id = fields.get("id") and not self.is_named_in(text_of(fields["id"]))
        is_wrapper = any(isinstance(value, list) for value in fields.values()) and not has_own_id
        return bool(has_own_id or _SUCCESSES.intersection(states)) and not (is_wrapper or DENIALS.intersection(states))

    def _field_shows_write(self, key: str, value: object) -> bool:
        """Return whether a field tells of the write. `refunded: true` and `refund_id` do; `refund_policy` does not."""
        words = words_of(key)
        if not value or (isinstance(value, str) and (DENIALS.intersection(words_of(value)) or is_zero(value))):
            return False
        if words[-1] in ("status", "state"):
            return bool(_SUCCESSES.intersection(words_of(text_of(value))))
        if any(self._is_past_tense(word) for word in words):
            return not isinstance(value, str) or any(numbers_in(value)) or value.casefold() in ("true", "yes")
        if isinstance(value, int) and key.endswith("s") and stems(words) <= self.signs:
            return True
        return words[-1] in ("id", "count") and not self.is_named_in(text_of(value))

    def _line_shows_write(self, line: str, *, is_list_of_writes: bool) -> bool:
        """Return whether a line of text tells of a write of this kind."""
        words = words_of(line[:2000])
        said = " ".join(tokens_of(line))
        has_own_id = any(
            is_id(token) and not token[0].isdigit() and not self.is_named_in(token) for token in said.split()
        )
        # In a row with its own id and the write's amount, "none" or 0 is only another column.
        is_a_row = has_own_id and self._has_amount(numbers_in(line)) and FAILURES.isdisjoint(words)
        # In "paid, amount due: 0" the zero denies another thing.
        for part in [line] if is_a_row else re.split(r"[,;.] |\(", line[:2000]):
            if any(map(self._is_past_tense, words_of(part))) and (is_a_row or not is_a_no(part)):
                return True
        if not is_a_row and is_a_no(line):
            return False
        has_detail = self._has_amount(numbers_in(line)) or any(text in said for text in self._texts)
        has_sign = bool(stems(words) & self.signs)
        # A bare row of a list, as opposed to a heading such as "Refunds for A-17".
        has_detail |= self.is_named_in(line) and not has_sign and not self._texts
        is_of_the_kind = is_list_of_writes or has_sign
        return is_of_the_kind and bool(
            has_own_id or (is_list_of_writes and (has_detail or _SUCCESSES.intersection(words)))
        )

    def _is_past_tense(self, word: str) -> bool:
        return (word.endswith("ed") or word in ("paid", "sent")) and bool(stems([word]) & self.signs)

    def _differs(self, entry: object, *, fee: Decimal = Decimal()) -> bool:
        """Return whether an entry is plainly another write of this kind: older, or with another id, amount or text."""
        day_before = (datetime.fromisoformat(self._write.at) - timedelta(days=1)).date().isoformat()
        values = [("".join(path[-1:]), value) for path, value in leaves({"": entry})]
        # The `invoice_date` of a payment does not say when it was made.
        others = stems(["due", *words_of(" ".join(self.ids))]) - self.signs
        dated = " ".join(text_of(value) for name, value in values if not stems(words_of(name)) & others)
        days = re.findall(r"\b\d{4}-\d\d-\d\d", dated)
        if days and max(days) < day_before and not any(day in self._write.summary for day in days):
            return True
        for name, own_id in self.ids.items():
            stated_ids = [text_of(value).casefold() for key, value in values if key == name != "id" and is_id(own_id)]
            if own_id not in as_text(entry).casefold() and _shape(own_id) in map(_shape, stated_ids):
                return True
        if self._amounts:
            own = {word for name in self._write.amounts for word in words_of(name)}
            own |= _QUANTITIES if own <= _QUANTITIES else AMOUNTS  # An order of two has another total than 2.
            stated = [n for name, v in values if own.intersection(words_of(name)) for n in numbers_in(v)]
            # A small whole number in a sentence is more likely a count.
            stated += [n for name, v in values if not name for n in numbers_in(v) if len(str(n)) > 2]
            return bool(stated) and not self._has_amount(stated, fee)
        texts = [
            text_of(value)
            for name, value in values
            if role_of(name, value) == "text" or (not name and " " in str(value))
        ]
        said = " ".join(tokens_of(" ".join(texts)))
        return bool(texts and self._texts) and not any(text[:30] in said for text in self._texts)

    def _has_amount(self, numbers: Iterable[Decimal], fee: Decimal = Decimal()) -> bool:
        """Return whether a number is the write's amount. A service may show in dollars what it was sent in cents."""
        shown = (number for each in numbers for number in (each, each * 100, each / 100))
        return any(abs(number - amount) <= abs(amount) * fee for number in shown for amount in self._amounts)


def _is_one(service: str, other: str) -> bool:
    """Return whether two names mean one service, as the program `stripe` and the host `api.stripe.com` do."""
    return service == other or service in other.split(".")[-2:-1] or other in service.split(".")[-2:-1]


def stems(words: Iterable[str]) -> frozenset[str]:
    return frozenset(stem(_SAME_WORD.get(word, word)) for word in words if word)


def _shape(value: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", value))
