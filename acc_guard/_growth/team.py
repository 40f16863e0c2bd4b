"""The one place where growth reads other agents' records."""

from datetime import timedelta

from acc_guard import _clock
from acc_guard._errors import ConfigError
from acc_guard._growth.days import day_of
from acc_guard._growth.earning import of_everyone
from acc_guard._growth.tally import Day, days_of
from acc_guard._patterns.repository import Repository

_MAX_DAYS = 36_500


def members(repository: Repository) -> dict[str, list[Day]]:
    """The agents that were active lately, all under the reader's settings, so that like is compared with like."""
    settings = repository.settings
    if not settings.team_mode:
        raise ConfigError(
            "ranking reads other agents' records, and team_mode is off; "
            "set team_mode = true in acc-guard.toml, or ACC_GUARD_TEAM_MODE=true"
        )
    since = day_of(_clock.current.now() - timedelta(days=min(settings.growth.active_days, _MAX_DAYS)), settings)
    everyone = {agent: days_of(records, settings.caps) for agent, records in of_everyone(repository).items()}
    return {agent: days for agent, days in everyone.items() if any(day.is_active and day.id >= since for day in days)}
