"""The processes of a run, and how faults are done to them."""

import asyncio
import itertools
import os
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil

from chaos import client
from chaos.plan import HASTY_CLIENT, NETWORK_FAULTS
from support.cluster import ROOT

PATIENCE_SECONDS = 60
MOST_BYTES = 1 << 30
READY = {"controller": "listening on", "host": "is attached", "client": "is working"}


class ChaosError(Exception):
    """The run cannot go on."""


async def until(probe, complaint):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not probe():
        if time.monotonic() > deadline:
            raise ChaosError(f"stuck: {complaint} in {PATIENCE_SECONDS} s")
        await asyncio.sleep(0.05)


class Member:
    """One place in the cluster, which a succession of processes fills."""

    def __init__(self, name, role, spawn, layout):
        self.name, self.role, self._spawn, self._layout = name, role, spawn, layout
        self.process, self.may_exit, self.sender = None, True, 0
        # Faults on one process take turns.
        self.turn = asyncio.Lock()

    def __str__(self):
        return f"{self.name} ({self.process.log_path.name})"

    def start(self):
        self.process, self.may_exit = self._spawn(self), False

    def found_no_database(self):
        """A controller that starts while PostgreSQL is away says so and exits, for its supervisor to start it again."""
        return self.process.poll() == 1 and "error: cluster.unavailable" in self.process.log

    async def ready(self):
        await until(lambda: READY[self.role] in self.process.log, f"{self} did not get ready")

    async def end(self, number, status):
        self.may_exit = True
        self.process.send_signal(number)
        await until(lambda: self.process.poll() is not None, f"{self} did not exit after {number.name}")
        if self.process.returncode != status and not self.found_no_database():
            raise ChaosError(f"died: {self} exited with {self.process.returncode} after {number.name}")

    async def suffer(self, fault):
        if fault.kind in ("kill", "wipe", "terminate"):
            if fault.kind != "terminate":
                await self.end(signal.SIGKILL, -signal.SIGKILL)
            else:
                # Until then it may have no handler for the signal.
                await self.ready()
                await self.end(signal.SIGTERM, 0)
            if fault.kind == "wipe":
                shutil.rmtree(self._layout.disk_of(self.name), ignore_errors=True)
            await asyncio.sleep(fault.seconds)
            self.start()
        else:
            self.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(fault.seconds)
            self.process.send_signal(signal.SIGCONT)

    async def settle(self):
        """For a client: wait for all that it has begun."""
        count = self.process.log.count("settled")
        self.process.send_signal(client.SETTLE)
        await until(lambda: self.process.log.count("settled") > count, f"{self} got no answer to some request")

    def resume(self):
        self.process.send_signal(client.RESUME)


class Nemesis:
    def __init__(self, cluster, layout, history, seed, gateway_port):
        self._cluster, self._layout, self._history, self._seed = cluster, layout, history, seed
        path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
        self._environment = {"PYTHONPATH": path, "CHAOS_HISTORY": str(history), "GATEWAY_PORT": str(gateway_port)}
        self._senders = itertools.count(1)
        self.injected, self.overlapping, self._active = Counter(), 0, 0
        self.peak_bytes, self.sync_seconds = Counter(), []
        self.members = {
            name: Member(name, role, self._spawn, layout) for role in READY for name in layout.victims[role]
        }

    def all(self, role):
        return [self.members[name] for name in self._layout.victims[role]]

    def _spawn(self, member):
        if member.role == "controller":
            process = self._layout.start_controller(member.name)
        elif member.role == "host":
            # One keeps no state between runs, so its Cells are always restored from their logs.
            flags = "--name", member.name, "--grace-seconds", 1, "--cache-mib", 0 if member.name == "host1" else 64
            address = self._layout.address_for(member.name)
            process = self._cluster.start_host("chaos.app", *flags, address=address, wait=False, **self._environment)
        else:
            predecessor, member.sender = member.sender, next(self._senders)
            patience = 1.5 if member.name == HASTY_CLIENT else 2 * PATIENCE_SECONDS
            address = self._layout.address_for(member.name)
            arguments = address, self._history, self._seed, member.sender, predecessor, patience
            program = [sys.executable, "-m", client.__name__]
            process = self._cluster.spawn("client", *arguments, program=program, **self._environment)
        self._note(f"{member.name} is now {process.log_path.name}")
        return process

    def _note(self, text):
        with (self._cluster.directory / "faults.txt").open("a") as file:
            print(time.strftime("%T"), f"{time.monotonic():.3f}", text, file=file)

    async def start(self, *roles):
        members = [member for role in roles for member in self.all(role)]
        for member in members:
            member.start()
        for member in members:
            await member.ready()

    async def strike(self, fault):
        """Returns once the fault has healed. A connection that lost bytes stays silent: its ends must notice."""
        await asyncio.sleep(fault.at)
        if fault.kind in NETWORK_FAULTS:
            proxies = self._layout.proxies_of(fault.victim)
            await self._count(fault, asyncio.gather(*(_disturb(proxy, fault) for proxy in proxies)))
        elif fault.role == "database":
            await self._count(fault, self._layout.restart_database(fault))
        else:
            member = self.members[fault.victim]
            async with member.turn:
                await self._count(fault, member.suffer(fault))

    async def _count(self, fault, effect):
        self._note(f"{fault.kind} {fault.victim} for {fault.seconds:.1f} s")
        self.injected[fault.kind, fault.role] += 1
        self.overlapping += bool(self._active)
        self._active += 1
        await effect
        self._active -= 1

    async def watch(self):
        """Raises when a process ends by itself or outgrows its bound."""
        while True:
            for member in self.members.values():
                if member.may_exit:
                    continue
                if member.process.poll() is not None:
                    if not member.found_no_database():
                        raise ChaosError(f"died: {member} exited by itself, with {member.process.returncode}")
                    member.start()
                with suppress(psutil.NoSuchProcess):
                    size = psutil.Process(member.process.pid).memory_info().rss
                    self.peak_bytes[member.role] = max(self.peak_bytes[member.role], size)
                    if size > MOST_BYTES:
                        raise ChaosError(f"grew: {member} holds {size >> 20} MiB")
            self.sync_seconds.append(await asyncio.to_thread(self._time_a_sync))
            await asyncio.sleep(0.25)

    def _time_a_sync(self):
        """A disk that is busy with other work slows everything, which could pass for a stall."""
        with (self._cluster.directory / "probe").open("ab", buffering=0) as file:
            began = time.monotonic()
            file.write(b".")
            os.fsync(file.fileno())
        return time.monotonic() - began

    def close(self):
        for process in self._cluster.processes:
            process.kill9()


async def _disturb(proxy, fault):
    match fault.kind:
        case "delay":
            # Mostly a little, and sometimes so much that a message arrives after its connection's successor.
            proxy.delay(fault.seconds**3 / 20)
            await asyncio.sleep(fault.seconds)
            proxy.delay(0)
        case "partition":
            proxy.partitioned = True
            proxy.swallow()
            await asyncio.sleep(fault.seconds)
            proxy.partitioned = False
        case kind:
            getattr(proxy, kind.replace(" ", "_"))()
