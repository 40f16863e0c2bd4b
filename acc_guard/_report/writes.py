"""The writes that wait for a person, which lead the report."""

from acc_guard._plural import number
from acc_guard._records.codec import Json
from acc_guard._report.markup import Content, Html, stored, tag
from acc_guard._report.page import card, day, fields, hero, more

_QUESTION = "Does anything need you?"
_ADVICE = (
    "An unknown write may or may not have taken effect. Look it up in the service that it went to, then settle it."
)


def inbox(unknown: Json) -> Content:
    if unknown["error"]:
        return hero(
            _QUESTION, "Open writes cannot be listed", f"Some may wait, but {unknown['error']}.", state="unknown"
        )
    if not (total := unknown["total"]):
        return None
    cards = tag("div", map(_write, unknown["writes"]), class_="cards")
    rest = more(total - len(unknown["writes"]), "`acc-guard writes --state unknown` lists all.")
    headline = f"{number(total, 'write waits', 'writes wait')} to be settled"
    return hero(_QUESTION, headline, _ADVICE, cards, rest, state="unknown")


def _command(write: Json, flag: str) -> Html:
    """The flag stays on one line, since its second half alone would say the opposite."""
    return tag("code", "acc-guard writes settle ", stored(write["id"], 80), " ", tag("b", flag))


def _write(write: Json) -> Html:
    return card(
        None,
        tag("h3", stored(write["tool"], 80)),
        tag("p", stored(write["summary"], 400), class_="example"),
        fields(
            ("Sent", f"{day(write['at'])}, {write['at'][11:16]} UTC"),
            ("Conversation", write["conversation"] and stored(write["conversation"], 80)),
            ("If it happened", _command(write, "--happened")),
            ("If it did not", _command(write, "--not-happened")),
        ),
    )
