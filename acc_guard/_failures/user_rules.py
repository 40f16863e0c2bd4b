"""Classification rules from the user's configuration."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from acc_guard._records.failure import Category, Failure, Reach


@dataclass(frozen=True, kw_only=True)
class UserRule:
    """Applies when all of its given conditions hold. An output left unset keeps the built-in answer."""

    category: Category
    match: str | None = None
    """A literal that the text contains, in any case."""
    regex: str | None = None
    """A pattern searched for in the text."""
    exception: str | None = None
    """A class name, bare or dotted, along the MRO of the exception or of one of its causes."""
    tool: str | None = None
    transient: bool | None = None
    reach: Reach | None = None
    next_action: str | None = None

    def applies(self, texts: Sequence[str], classes: Collection[str], tool: str | None) -> bool:
        """Whether this rule covers a failure with these texts and those exception class names."""
        return (
            (self.tool is None or self.tool == tool)
            and (self.exception is None or self.exception.rpartition(".")[2] in classes)
            and (self.match is None or any(self.match.casefold() in text.casefold() for text in texts))
            and (self.regex is None or any(re.search(self.regex, text) for text in texts if text))
        )

    def applied_to(self, failure: Failure) -> Failure:
        """The failure with this rule's answers in place of the built-in ones."""
        return replace(
            failure,
            category=self.category,
            cause="user_rule",
            transient=failure.transient if self.transient is None else self.transient,
            reach=self.reach or failure.reach,
            next_action=self.next_action or failure.next_action,
        )
