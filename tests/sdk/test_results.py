"""Tapes that report into one message share a result."""

from datetime import timedelta

from tasuki import Ctx, NonRetryable, State, Tasklet, TimerFiring, change
from tasuki.definition import define
from tasuki_host.batch import Batch, Served
from tasuki_host.outgoing import Outgoing
from tasuki_host.tape import Tape
from tasuki_proto.v1 import host_pb2 as pb


class Count(State):
    n: int = 0

    @change
    def added(self) -> None:
        self.n += 1


class Busy(Tasklet, name="busy"):
    def run(self, input: int, state: Count, ctx: Ctx) -> None:
        state.added()
        ctx.emit(input, "side" if input == 1 else "out")
        ctx.set_timer("later", after=timedelta(seconds=input))
        ctx.abort_task(str(input))
        ctx.skip()
        if input == 2:
            raise NonRetryable("no")
        if input == 3:
            raise OSError
        if input == 4:
            ctx.delete_cell()

    def on_timer(self, firing: TimerFiring, state: Count, ctx: Ctx) -> None:
        ctx.emit(firing.name)


def batch_of(*inputs):
    """A Cell for each input. The last has a timer to fire too."""
    runs, zeros = range(len(inputs)), [0] * len(inputs)
    work = pb.Work(lease=7, keys=map(str, runs), counts=[1] * len(runs), fresh=runs, seqs=runs, horizons=zeros)
    work.change_seqs.extend(zeros)
    work.bodies.extend(b"%d" % input for input in inputs)
    work.timers.add(at=runs[-1], name="now", kind=pb.TIMER_KIND_WALL, payload=b"null")
    return Batch(work, Served(0, define(Busy()), "busy"), {}, "store", 0)


def finish(tape, attempts):
    for arguments in attempts:
        try:
            tape.batch.served.definition.handler(*arguments)
        except (NonRetryable, OSError) as error:
            tape.error = error


def results(batch, shares):
    """Each share of the runs is written on a tape of its own."""
    outgoing = Outgoing(2**20)
    batch.unclaimed.clear()
    for runs in shares:
        batch.unclaimed.extend(runs)
        finish(tape := Tape(batch), tape.attempts())
        tape.report(outgoing)
    return outgoing.take().results[:]


def test_a_tape_for_each_cell_gives_the_result_that_one_tape_would():
    inputs = 0, 1, 2, 3, 4, 5
    [whole] = results(batch_of(*inputs), [range(6)])
    assert all([whole.ports, whole.timers, whole.acts, whole.rejections, whole.stops, whole.deleted, whole.fired])
    assert results(batch_of(*inputs), [[run] for run in range(6)]) == [whole]


def test_a_slow_run_ends_in_a_later_result_than_the_one_that_called_it_slow():
    batch, outgoing = batch_of(0, 0), Outgoing(2**20)
    tapes = [(tape := Tape(batch), tape.attempts()) for _ in range(2)]
    for tape, attempts in tapes:
        next(attempts)
        tape.report(outgoing, tape.run)
    for tape, attempts in tapes:
        finish(tape, attempts)
        tape.report(outgoing)
    slow, ended = outgoing.take().results
    assert (slow.keys, [stop.run for stop in slow.stops]) == (["0", "1"], [0, 1])
    assert (ended.keys, ended.counts, len(ended.stops)) == (["0", "1"], [1, 1], 0)
