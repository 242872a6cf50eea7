"""The person on call for tasks: sees to those that are blocked or wait for a signal, and keeps the schedule."""

from contextlib import suppress

from tasuki_controller.core.task_records import Status
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2 as pb
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.tasks.clients import User
from tasuki_testkit.simulator.tasks.ledger import Ledger, Life
from tasuki_testkit.simulator.tasks.plan import CONVERSATIONS, KINDS, SCHEDULE
from tasuki_testkit.simulator.tasks.stage import TaskStage


class TaskOperator:
    def __init__(self, system: System, stage: TaskStage, ledger: Ledger) -> None:
        self._system, self._clock, self._stage, self._ledger = system, system.clock, stage, ledger
        self._random, self.user = system.random("task operator"), User(system, stage, "task operator's client")
        self.on_call = True
        # The schedule was there for at least this span of time.
        self.scheduled_ms = range(0)

    async def keep_helping(self) -> None:
        while self.on_call:
            await self._clock.sleep(self._random.uniform(30, 300))
            lives = [life for life in self._ledger.kept.values() if not life.decided]
            for helping in [self._clock.spawn(self._help(life)) for life in lives]:
                await helping

    async def _help(self, life: Life) -> None:
        record, random = life.record, self._random
        # It may have ended and expired by the time that the request arrives.
        with suppress(TasukiError):
            if record.status == Status.BLOCKED and record.trouble and (cause := record.trouble.blocked):
                self._system.history.counts[f"path: task blocked by {cause.code}"] += 1
                if random.random() < 0.2:
                    await self.user.abort(record.id, force=random.random() < 0.7)
                elif cause.code == "host.died":
                    self._stage.killers.discard(life.uid)
                    await self.user.client.ask(pb.RetryTaskRequest(id=record.id))
            elif _needs_a_signal(life):
                await self.user.signal(record.id)

    async def add_schedule(self) -> None:
        conversation = self._random.choice(("", CONVERSATIONS[0]))
        schedule = pb.Schedule(
            name=SCHEDULE, cron="* * * * * *", kind=KINDS[0], json="{}", conversation=conversation, missed="all"
        )
        await self.user.client.ask(pb.AddScheduleRequest(schedule=schedule))
        self.scheduled_ms = range(self._clock.epoch_ms, 0)

    async def remove_schedule(self) -> None:
        # A tick that is due may wait its turn behind other wakeups, or for the controller to come back.
        while not (listed := await self.user.client.ask(pb.ListSchedulesRequest())).schedules[0].last_tick_ms:
            await self._clock.sleep(200)
        self.scheduled_ms = range(self.scheduled_ms.start, listed.schedules[0].next_tick_ms)
        await self.user.client.ask(pb.RemoveScheduleRequest(name=SCHEDULE))

    async def delete_conversations(self) -> None:
        for conversation in CONVERSATIONS:
            await self.user.client.ask(pb.DeleteConversationRequest(conversation=conversation))


def _needs_a_signal(life: Life) -> bool:
    wait = life.record.wait
    is_parked = wait is not None and wait.until_ms is None and not (wait.woken or life.record.abort)
    return is_parked and life.nexts[-1].next == "receive"
