import asyncio
import sys
from itertools import islice

from support.embedded import eventually
from tasuki import App, Relay, Tasklet
from tasuki_proto import owners, transport
from tasuki_proto.targets import Target
from tasuki_proto.v1.cluster_pb2 import GetClusterResponse


class Copy(Tasklet, name="copy"):
    def run(self, input, state, ctx):
        ctx.emit(input)


async def test_both_a_host_and_a_client_draw_a_jittered_delay_before_they_come_back(embedded, monkeypatch):
    delays, drawers = transport.reconnect_delays, set()

    def watched():
        for delay in delays():
            # The frame between is that of `Owners.delays`.
            drawers.add(sys._getframe(2).f_globals["__name__"].partition(".")[0])
            yield delay

    async def both_have_drawn():
        return drawers == {"tasuki", "tasuki_host"}

    monkeypatch.setattr(transport, "reconnect_delays", watched)
    client = await embedded.start(App(Relay.flow("r", Copy())))
    await client.admin.pause_relay("r")
    answer = asyncio.create_task(client.call("r", 1))
    await client.send("r", 2)
    await asyncio.sleep(0)
    await embedded.stop_controller()
    await embedded.start_controller()
    await eventually(both_have_drawn)
    await client.admin.resume_relay("r")
    assert await answer == [1]


async def test_the_shorter_delays_of_a_cluster_have_jitter_too():
    known = owners.Owners(Target("127.0.0.1:1"), transport.open_channel, lambda: None)
    known._learn(GetClusterResponse(id="cluster"))
    delays = list(islice(known.delays(), 10, 30))
    assert len(set(delays)) == 20 and max(delays) <= owners.PROMPT_SECONDS
