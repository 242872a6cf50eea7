"""The ticks of a cron expression in a time zone.

As in Debian's cron, a fixed time that daylight saving skips ticks at the end of the gap, and one that it repeats ticks
once. An expression with a wildcard for its hour or minute follows the real clock.
"""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from tasuki_proto.errors import TasukiError


def ticks(expression: str, timezone: str, after_ms: int) -> Iterator[int]:
    """Raises at once if the expression or the zone is not valid."""
    try:
        zone = ZoneInfo(timezone or "UTC")
    except (KeyError, ValueError, OSError):
        message = f"there is no time zone {timezone[:100]!r}. Use an IANA name, such as 'America/New_York'."
        raise TasukiError("schedule.invalid", message) from None
    try:
        moments = CronSim(expression, datetime.fromtimestamp(after_ms // 1000, zone))
    except (CronSimError, ValueError) as error:
        message = f"{expression[:100]!r} is not a cron expression ({error}). Write five fields, as in '30 2 * * *'."
        raise TasukiError("schedule.invalid", message) from None
    # Within a repeated hour, a fixed time is given at its first coming, which may have passed.
    return filter(after_ms.__lt__, (round(moment.timestamp()) * 1000 for moment in moments))


def name(tick_ms: int) -> str:
    return datetime.fromtimestamp(tick_ms // 1000, ZoneInfo("UTC")).strftime("%Y-%m-%dT%H:%M:%SZ")
