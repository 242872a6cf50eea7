"""The spans of flows, with everything in one process."""

import asyncio
from datetime import timedelta

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased, ParentBasedTraceIdRatio
from opentelemetry.trace import StatusCode

from support.embedded import dead_letters_of, eventually, refused, values_of
from support.stages import stage
from tasuki import App, NonRetryable, Relay
from tasuki_controller.sampling import RatioIds
from tasuki_proto import traceparents, tracing, transport
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import client_pb2_grpc

SAMPLED = f"00-{'a' * 32}-{'b' * 16}-01"
MALFORMED = [
    "",
    "nonsense",
    SAMPLED.upper(),
    SAMPLED + "-more",
    SAMPLED + "\n",
    "ff" + SAMPLED[2:],
    SAMPLED.replace("a", "0"),
    SAMPLED.replace("b", "0"),
]


def echo(_, input, state, ctx):
    ctx.emit(input)


def flow(*tasklets):
    return App(Relay.flow("r", *tasklets))


def under(traceparent):
    return trace.use_span(tracing.remote(traceparent))


async def test_user_spans_nest_in_def_and_async_handlers(embedded, traces):
    def on_thread(_, input, state, ctx):
        with traces.span(f"own def {input}"):
            ctx.emit(input)

    async def on_loop(_, input, state, ctx):
        await asyncio.sleep(0.001)
        with traces.span(f"own async {input}"):
            ctx.emit(input)

    async def call(n):
        with traces.span(f"client {n}"):
            await client.call("r", n)

    client = await embedded.start(flow(stage("a", on_thread), stage("b", on_loop, concurrency=4)))
    await asyncio.gather(*map(call, range(8)))
    assert set(traces.paths("own")) == {
        f"client {n} > call r > run r/a > {end} {n}" for n in range(8) for end in ("own def", "run r/b > own async")
    }


async def test_an_untraced_input_in_the_same_batch_stays_out_of_the_trace(embedded, traces):
    def look(_, input, state, ctx):
        ctx.emit([input, bool(tracing.current())])

    async def send(n):
        with under(SAMPLED if n % 2 else traceparents.unsampled(SAMPLED)):
            await client.send("r", n)

    client = await embedded.start(flow(stage("a", echo), stage("b", look)))
    await asyncio.gather(*map(send, range(6)))
    assert await values_of(client, "r") == [[n, bool(n % 2)] for n in range(6)]
    assert len(traces.named()) == 3 * 3


async def test_each_attempt_has_a_span_and_a_redrive_keeps_the_trace(embedded, traces):
    def fail(_, input, state, ctx):
        if len(traces.named("run")) < 2:
            raise OSError("down")

    app = flow(stage("a", fail, key_by="k"))
    client = await embedded.start(app)
    await client.send("r", {"k": "x"})
    await dead_letters_of(client, "r")
    await embedded.restart(app)
    await client.redrive("r")
    await client.drain("r")

    assert traces.paths("run") == ["send r > run r/a"] * 3
    first, _, _ = spans = traces.named("run")
    assert [(span.attributes["tasuki.attempt"], span.status.is_ok) for span in spans] == [
        (1, False),
        (2, False),
        (1, True),
    ]
    assert len({span.attributes["tasuki.idempotency_key"] for span in spans}) == 1
    assert (first.attributes["tasuki.key"], first.attributes["error.type"]) == ("x", "handler.failed")
    assert first.events[0].attributes["exception.type"] == "OSError"
    assert "in fail" in first.events[0].attributes["exception.stacktrace"]


async def test_refusals_bad_inputs_and_timeouts_are_recorded(embedded, traces):
    async def hang(_, input: int, state, ctx):
        await asyncio.Future()

    client = await embedded.start(flow(stage("a", hang, timeout_seconds=0.05)))
    with refused("relay.not_found"):
        await client.send("nowhere", 1)
    for value in "text", 1:
        await client.send("r", value)
    spans = [*traces.named("send nowhere"), *await traces.wait_for("run", 3)]
    assert [span.attributes["error.type"] for span in spans] == ["relay.not_found", "input.invalid", *["cancelled"] * 2]
    assert {span.status.status_code for span in spans} == {StatusCode.ERROR}


async def test_a_failed_attempt_lends_its_span_to_no_other_value(embedded, traces):
    def picky(_, input, state, ctx):
        ctx.emit(input)
        if input == "bad":
            raise NonRetryable("no")

    async def send(value, traceparent):
        with under(traceparent):
            await client.send("r", value)

    client = await embedded.start(flow(stage("a", picky), stage("b", echo)))
    await asyncio.gather(send("bad", SAMPLED), send("good", traceparents.unsampled(SAMPLED)))
    assert await values_of(client, "r") == ["good"]
    assert traces.named("run r/b") == []


async def test_routed_copies_and_event_timers_are_traced(embedded, traces):
    def run(_, input, state, ctx):
        ctx.set_event_timer("t", input + 1)

    def on_timer(_, firing, state, ctx):
        ctx.emit(ctx.key)

    members = {"cells_for": lambda _, input: ["x", "y"], "event_time": lambda _, input: input, "on_timer": on_timer}
    client = await embedded.start(flow(stage("a", echo), stage("b", run, **members), stage("c", echo)))
    await client.send_many("r", [10, 20])
    await client.drain("r")
    assert traces.paths("route") == ["send_many r > run r/a > route r/b"] * 2
    assert traces.paths("run r/c") == ["send_many r > run r/a > run r/b > on_timer r/b > run r/c"] * 2


async def test_a_timer_that_a_firing_sets_begins_a_linked_trace(embedded, traces):
    def run(_, input, state, ctx):
        ctx.set_timer("t", after=timedelta(0), payload=3)

    def on_timer(_, firing, state, ctx):
        if firing.payload > 1:
            ctx.set_timer("t", after=timedelta(0), payload=firing.payload - 1)

    client = await embedded.start(flow(stage("a", run, on_timer=on_timer)))
    await client.send("r", 1)
    first, second, third = await traces.wait_for("on_timer", 3)
    assert traces.paths("on_timer") == ["send r > run r/a > on_timer r/a", "on_timer r/a", "on_timer r/a"]
    assert [span.links[0].context.span_id for span in (second, third)] == [s.context.span_id for s in (first, second)]


async def test_a_redriven_firing_keeps_its_trace(embedded, traces):
    def run(_, input, state, ctx):
        ctx.set_timer("t", after=timedelta(0))

    def on_timer(_, firing, state, ctx):
        if not traces.named("on_timer"):
            raise NonRetryable("not yet")

    client = await embedded.start(flow(stage("a", run, on_timer=on_timer)))
    await client.send("r", 1)
    await eventually(lambda: client.redrive("r"))
    await client.drain("r")
    assert traces.paths("on_timer") == ["send r > run r/a > on_timer r/a"] * 2


async def test_only_the_first_inputs_of_send_many_are_traced(embedded, traces):
    client = await embedded.start(flow(stage("a", echo)))
    with traces.span("client"):
        await client.send_many("r", range(5000))
    await client.drain("r")
    assert traces.paths("send_many") == ["client > send_many r"]
    assert traces.paths("run") == ["client > send_many r > run r/a"] * 64


async def test_inputs_that_are_repeats_do_not_shift_the_others_traces(embedded, traces):
    def note(_, input, state, ctx):
        trace.get_current_span().update_name(f"ran {input}")

    async def send(id):
        with traces.span(id):
            await client.send("r", id, id=id)

    client = await embedded.start(flow(stage("a", note)))
    await send("x")
    await asyncio.gather(send("x"), send("y"))
    await client.drain("r")
    assert traces.paths("ran") == ["x > send r > ran x", "y > send r > ran y"]


async def test_a_traceparent_passes_through_processes_that_do_not_trace(embedded, traces):
    def arm(_, input, state, ctx):
        ctx.set_timer("t", after=timedelta(0))

    def on_timer(_, firing, state, ctx):
        traces.install()
        ctx.emit(1)

    traces.turn_off()
    client = await embedded.start(flow(stage("a", echo), stage("b", arm, on_timer=on_timer), stage("c", echo)))
    with under(SAMPLED):
        await client.send("r", 1)
    [span] = await traces.wait_for("")
    assert (span.name, span.parent.span_id) == ("run r/c", int("b" * 16, 16))


async def test_roots_are_sampled_by_ratio(embedded, traces):
    traces.install(sampler=ParentBasedTraceIdRatio(0.5), id_generator=RatioIds(0.5))
    client = await embedded.start(flow(stage("a", echo)))
    await asyncio.gather(*(client.call("r", n) for n in range(1000)))
    # Nine standard deviations. Sampling twice over would give 250.
    assert 355 < len(traces.named("call")) == len(traces.named("run")) < 645


@pytest.mark.parametrize("controller_traces", [True, False])
async def test_unary_rpcs_read_the_metadata_and_ignore_what_is_malformed(embedded, traces, controller_traces):
    traces.install(sampler=ParentBased(ALWAYS_OFF))
    if not controller_traces:
        traces.turn_off()
    await embedded.start(flow(stage("a", echo)))
    traces.install()
    async with transport.open_channel(embedded.address) as channel:
        stub = client_pb2_grpc.ClientServiceStub(channel)
        for text in *filter(str.isprintable, MALFORMED), SAMPLED, f"01{SAMPLED[2:]}-more":
            answer = await stub.Call(pb.CallRequest(relay="r", json="1"), metadata=[("traceparent", text)])
            assert answer.json == ["1"]
    assert [span.context.trace_id for span in traces.named("run")] == [int("a" * 32, 16)] * 2


@pytest.mark.parametrize("text", MALFORMED)
def test_a_malformed_traceparent_is_not_kept(text):
    assert not traceparents.is_valid(text) and traceparents.sampled(text) == ""
