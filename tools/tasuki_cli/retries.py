"""Says once that a Cell keeps retrying. A hook has minutes of attempts, which `tasuki run` would pass in silence."""

import time

from tasuki import Client
from tasuki_cli import terminal
from tasuki_proto.tracebacks import headline

PATIENCE_SECONDS = 3
_POLL_SECONDS = 0.25


class RetryWatch:
    """Looks at every relay, as the load also waits for those that its tasks feed."""

    def __init__(self, client: Client) -> None:
        self._admin = client.admin
        self._due = time.monotonic() + _POLL_SECONDS
        # By relay, node and key: since when the Cell's attempts have not started over, and how many they were.
        self._seen: dict[tuple[str, str, str | None], tuple[float, int]] = {}
        self._listed: set[tuple[str, str, str | None]] = set()

    async def look(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _POLL_SECONDS
        listed_before, self._listed = self._listed, set()
        for relay in [each.name async for each in self._admin.relays() if each.parked_cells]:
            for name, node in (await self._admin.describe_relay(relay)).nodes.items():
                for cell in (each for each in node.parked if each.reason == "retrying"):
                    place = relay, name, cell.key
                    since, attempts = self._seen.get(place, (now, 0))
                    # A Cell is not listed while an attempt runs. If it is back with no more attempts, it has moved on.
                    if cell.attempts < attempts + (place not in listed_before):
                        since = now
                    if now - since >= PATIENCE_SECONDS:
                        self._due, cause = float("inf"), headline(cell.error)
                        times = terminal.count(cell.attempts, "time")
                        terminal.say(f"node {name} of {relay} has failed {times}, and is still retrying: {cause}")
                        return
                    self._seen[place] = since, cell.attempts
                    self._listed.add(place)
