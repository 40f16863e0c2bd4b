"""The options that an agent's adapter takes, whatever its framework."""

from dataclasses import dataclass

from acc_guard._checking.done import contract_from
from acc_guard._checks.done.contract import Contract
from acc_guard._errors import ConfigError
from acc_guard._guard import Guard, check_guard, healer_for
from acc_guard._scoping import Scope, checked_option


@dataclass(frozen=True, slots=True)
class Options:
    guard: Guard | None
    scope: Scope
    contract: Contract
    check_done: bool
    briefing: bool
    corrections: bool

    @classmethod
    def checked(
        cls,
        guard: object,
        scope: object,
        expects: object,
        require_checklist: bool,
        check_done: bool,
        briefing: bool,
        corrections: bool,
    ) -> "Options":
        """A broken configuration should stop the program now, not a run later."""
        own = check_guard(guard)
        contract = contract_from(healer_for(own, None), expects, require_checklist)
        if not isinstance(check_done, bool) or (not check_done and (contract.expects or require_checklist)):
            raise ConfigError("check_done must be True or False, and True with expects or require_checklist")
        for option, value in (("briefing", briefing), ("corrections", corrections)):
            if not isinstance(value, bool):
                raise ConfigError(f"{option} must be True or False")
        return cls(own, checked_option(scope), contract, check_done, briefing, corrections)
