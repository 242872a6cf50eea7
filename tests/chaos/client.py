"""A client process, which runs every workload. The runner steers it with signals."""

import asyncio
import signal
import sys
from pathlib import Path

from chaos.actor import Actor
from chaos.workloads import WORKLOADS
from tasuki import Client

# After the first, it begins no steps until the second, and says "settled" when those in hand have ended.
SETTLE, RESUME = signal.SIGUSR1, signal.SIGUSR2


async def main(address, directory, seed, sender, predecessor, reconnect_seconds):
    signals = asyncio.Queue()
    for number in SETTLE, RESUME, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    patience = float(reconnect_seconds)
    async with Client(address, connect_seconds=patience, reconnect_seconds=patience) as client:
        actors = [Actor(client, workload, Path(directory), seed, int(sender)) for workload in WORKLOADS]
        for actor in actors:
            actor.take_over(predecessor)
        print("is working", flush=True)
        number = RESUME
        while number == RESUME:
            stepping = [asyncio.create_task(actor.keep_stepping()) for actor in actors]
            number = await signals.get()
            for task in stepping:
                task.cancel()
            if number == signal.SIGTERM:
                await client.close()
            await asyncio.gather(*(actor.finish() for actor in actors))
            if number == SETTLE:
                print("settled", flush=True)
                number = await signals.get()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[2:]))
