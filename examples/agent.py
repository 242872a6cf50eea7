"""An agent that puts questions to a mock model side by side, round after round, and streams what it learns.

tasuki dev examples/agent.py
python examples/agent.py
"""

import asyncio
from dataclasses import dataclass

from tasuki import App, Client, Next, Retry, RunningTask, Task, TaskId, Tx, phase

ROUNDS = 2
ANGLES = "history", "price", "risks"


async def model(prompt: str) -> str:
    """Stands for a language model."""
    return f"notes on the {prompt}"


@dataclass
class Prompt: ...


class Question(Task[str, Prompt, str], name="question", max_running=8, max_starts_per_second=50):
    """One call of the model. The limits hold across all hosts, and conversations share them fairly."""

    def initial(self, input: str) -> Prompt:
        return Prompt()

    @phase(retry=Retry(attempts=5), timeout_seconds=120)
    async def ask(self, task: RunningTask[str, Prompt]) -> None:
        answer = await model(task.input)

        async def record(tx: Tx) -> Next[Prompt, str]:
            tx.append("answer", answer)
            tx.set("words", (await tx.get("words", int) or 0) + len(answer.split()))
            return Next.complete(answer)

        await task.commit(record)


@dataclass
class Plan:
    topic: str
    round: int


@dataclass
class Review:
    questions: list[TaskId[str]]
    round: int


class Agent(Task[str, Plan | Review, str], name="agent"):
    def initial(self, input: str) -> Plan:
        return Plan(input, round=1)

    @phase
    async def plan(self, task: RunningTask[str, Plan]) -> None:
        plan = task.checkpoint

        def fan_out(tx: Tx) -> Next[Review, str]:
            tx.append("thought", f"round {plan.round}: {plan.topic}")
            questions = [tx.spawn(Question, f"{angle} of {plan.topic}") for angle in ANGLES]
            return Next.wait(Review(questions, plan.round), on=questions, policy="fail_fast")

        await task.commit(fan_out)

    @phase
    async def review(self, task: RunningTask[str, Review]) -> None:
        outcomes, round = [task.outcome(id) for id in task.checkpoint.questions], task.checkpoint.round

        def conclude(tx: Tx) -> Next[Plan, str]:
            if unanswered := [outcome for outcome in outcomes if outcome.error]:
                tx.append("done", "the model failed")
                # The question that failed has had the others aborted.
                return Next.fail(min(unanswered, key=lambda outcome: outcome.status == "aborted").error)
            if round < ROUNDS:
                return Next.goto(Plan(f"the {ANGLES[-1]} of {task.input}", round + 1))
            tx.append("done", outcomes[-1].result)
            return Next.complete(outcomes[-1].result)

        await task.commit(conclude)

    async def abort(self, task: RunningTask[str, Plan | Review]) -> None:
        def tell_followers(tx: Tx) -> Next[Plan, str]:
            tx.append("done", "aborted")
            return Next.aborted()

        await task.commit(tell_followers)


app = App(Agent(), Question())


async def follow(client: Client, topic: str) -> None:
    """Print each entry as it commits."""
    id = await client.start(Agent, topic)
    async for entry in client.entries(f"task:{id}", follow=True):
        print(f"{entry.kind}: {entry.data}")
        if entry.kind == "done":
            return


async def main() -> None:
    async with Client() as client:
        await follow(client, "tidal power")


if __name__ == "__main__":
    asyncio.run(main())
