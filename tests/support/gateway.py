"""A payment service on loopback, in the test's process, so that it outlasts hosts. It speaks JSON Lines."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Charge:
    id: str
    order: str
    amount: Decimal
    refunded: bool = False


class Gateway:
    """`fault(request)` is awaited first, and gives None, or "before" or "after" to fail on that side of the act."""

    def __init__(self, fault):
        self.fault = fault
        self.requests = []
        self.charges = {}
        self.by_id = {}
        self.voided = set()

    @asynccontextmanager
    async def serving(self):
        """Gives the port."""
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024) as server:
            yield server.sockets[0].getsockname()[1]

    async def _serve(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            while (line := await reader.readline()).endswith(b"\n"):
                self.requests.append(request := json.loads(line))
                fault = await self.fault(request)
                result = None if fault == "before" else self._act(**request)
                writer.write(json.dumps({"failed": bool(fault), "result": result}).encode() + b"\n")
        writer.close()

    def _act(self, verb, key, order, amount=None, charge=None):
        if verb == "charge" and key not in self.voided:
            made = self.charges.setdefault(key, Charge(f"ch_{len(self.charges)}", order, Decimal(amount)))
            self.by_id[made.id] = made
            return made.id
        if verb == "refund":
            self.by_id[charge].refunded = True
        elif verb == "void":
            self.voided.add(key)
            if key in self.charges:
                self.charges[key].refunded = True
        return None
