"""What `tasuki run` does about the tasks that its load has started: waits for them, and says how they ended."""

import asyncio

from tasuki import Client
from tasuki.client.status import Status
from tasuki_cli import casualties, terminal
from tasuki_cli.fed_relays import FedRelays

_POLL_SECONDS = 0.02


class Aftermath:
    def __init__(self, client: Client, loaded_relay: str) -> None:
        self._client, self._loaded_relay = client, loaded_relay
        self._fed = FedRelays(client, loaded_relay)
        self._losses_before: dict[str, int] = {}
        self._before: dict[str, int] = {}
        self._blocked_before: set[str] = set()
        self._started_ms = 0
        self.has_failed = False

    async def mark(self) -> None:
        status = await self._client.admin.status()
        self._before, self._started_ms = _totals(status), status.now_ms
        self._blocked_before = await casualties.blocked_ids(self._client)
        self._losses_before = await self._losses()
        await self._fed.mark()

    async def _losses(self) -> dict[str, int]:
        """By each of the other relays: its dead letters, and its runs that did not complete."""
        return {
            relay.name: relay.dead_letters + (relay.runs["compensated"] + relay.runs["stuck"] if relay.runs else 0)
            async for relay in self._client.admin.relays()
            if relay.name != self._loaded_relay
        }

    async def settle(self) -> list[str]:
        """Wait until tasks can only sleep or wait for signals, and the relays that they feed have drained.

        Returns a line for each thing that has stalled one of those relays.
        """
        while (status := await self._client.admin.status()).kinds:
            if not _is_busy(status):
                traffic = await self._fed.traffic()
                await self._fed.drain(traffic)
                # A Cell may have woken a task, which may have fed a relay and parked again.
                if await self._is_at_rest(status) and await self._fed.traffic() == traffic:
                    return await self._fed.stalls()
            await asyncio.sleep(_POLL_SECONDS)
        return []

    async def _is_at_rest(self, before: Status) -> bool:
        """A task that retries may be running just while the waiting ones are read, so all must be accounted for."""
        unread = sum(kind.tasks["waiting"] for kind in before.kinds.values())
        async for task in self._client.admin.tasks(status="waiting"):
            if task.error:
                return False
            unread -= 1
        after = await self._client.admin.status()
        return not unread and after.kinds == before.kinds

    async def report(self) -> list[str]:
        """Shows the first few faults, and returns lines for the summary."""
        totals = _totals(await self._client.admin.status())
        ended = {"completed", "failed", "aborted", "faulted", "orphaned"}
        counts = {status: count - self._before.get(status, 0) * (status in ended) for status, count in totals.items()}
        blocked = await casualties.blocked_ids(self._client)
        counts["blocked"], kept = len(blocked - self._blocked_before), len(blocked & self._blocked_before)
        self.has_failed = bool(counts.get("faulted") or counts.get("blocked"))
        if self.has_failed:
            for text in await casualties.troubled_tasks(self._client, self._started_ms, self._blocked_before):
                terminal.say(text)
        parts = [f"{count:,} {status}" for status, count in counts.items() if count]
        lines = [f"tasks: {', '.join(parts)}"] if parts else []
        if kept:
            lines.append(f"still kept from before: {terminal.count(kept, 'blocked task')}")
        for relay, losses in (await self._losses()).items():
            if (new := losses - self._losses_before.get(relay, 0)) > 0:
                self.has_failed = True
                for text in await casualties.latest(self._client, relay, self._started_ms):
                    terminal.say(text)
                lines.append(f"{terminal.count(new, 'input')} from tasks failed in relay {relay}")
        return lines


def _totals(status: Status) -> dict[str, int]:
    kinds = [kind for name, kind in status.kinds.items() if not name.startswith("tasuki.")]
    return {name: sum(kind.tasks[name] for kind in kinds) for name in (kinds[0].tasks if kinds else ())}


def _is_busy(status: Status) -> bool:
    return any(kind.tasks["pending"] or kind.tasks["running"] for kind in status.kinds.values() if kind.host_versions)
