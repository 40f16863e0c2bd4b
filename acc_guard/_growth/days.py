"""The day that caps and quests go by."""

from datetime import UTC, datetime, timedelta

from acc_guard import _clock
from acc_guard._config.settings import Settings

NO_DAY = "1970-01-01"
# Some platforms cannot give the local time of an earlier moment.
_EARLIEST = datetime(1970, 1, 3, tzinfo=UTC)


def day_of(at: datetime, settings: Settings) -> str:
    return (max(at, _EARLIEST).astimezone() - timedelta(hours=settings.growth.day_starts_at)).date().isoformat()


def today(settings: Settings) -> str:
    return day_of(_clock.current.now(), settings)
