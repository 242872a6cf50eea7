"""What `tasuki run` does about the tasks that its load has started: waits for them, and says how they ended."""

import asyncio

from tasuki import Client
from tasuki.client.status import Status
from tasuki_cli import casualties, terminal

_POLL_SECONDS = 0.02
# Nothing in the process could clear these.
_LASTING_CAUSES = "no_host", "held", "blocked", "paused"


class Aftermath:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._before: dict[str, int] = {}
        self._started_ms = 0
        self.has_failed = False

    async def mark(self) -> None:
        status = await self._client.admin.status()
        self._before, self._started_ms = _totals(status), status.now_ms

    async def settle(self) -> None:
        """Wait until tasks, and the relays that they feed, have nothing to do but sleep or wait for signals."""
        while (status := await self._client.admin.status()).kinds:
            # A retry may fall due while the waiting tasks are being read, so the counts are taken again after.
            if not (_is_busy(status) or await self._is_retrying() or _is_busy(await self._client.admin.status())):
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def _is_retrying(self) -> bool:
        async for task in self._client.admin.tasks(status="waiting"):
            if task.error:
                return True
        return False

    async def report(self) -> list[str]:
        """Shows the first few faults, and returns a line for the summary."""
        totals = _totals(await self._client.admin.status())
        ended = {"completed", "failed", "aborted", "faulted", "orphaned"}
        counts = {status: count - self._before.get(status, 0) * (status in ended) for status, count in totals.items()}
        self.has_failed = bool(counts.get("faulted") or counts.get("blocked"))
        if self.has_failed:
            for text in await casualties.troubled_tasks(self._client, self._started_ms):
                terminal.say(text)
        parts = [f"{count:,} {status}" for status, count in counts.items() if count]
        return [f"tasks: {', '.join(parts)}"] if parts else []


def _totals(status: Status) -> dict[str, int]:
    kinds = [kind for name, kind in status.kinds.items() if not name.startswith("tasuki.")]
    return {name: sum(kind.tasks[name] for kind in kinds) for name in (kinds[0].tasks if kinds else ())}


def _is_busy(status: Status) -> bool:
    lasting = [problem.subject.partition(":")[2] for problem in status.problems if problem.cause in _LASTING_CAUSES]
    stalled = {subject.partition("/")[0] for subject in lasting}
    served = [kind.tasks for kind in status.kinds.values() if kind.host_versions]
    return any(tasks["pending"] or tasks["running"] for tasks in served) or any(
        relay.backlog and relay.name not in stalled for relay in status.relays
    )
