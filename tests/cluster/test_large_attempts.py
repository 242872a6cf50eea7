"""The largest attempt, through real controllers and a real PostgreSQL."""

import pytest

from support.cluster import ROOT, wait_until
from support.postgres import needs_postgres
from tasuki import SyncClient
from tasuki_controller import server
from tasuki_controller.cluster import membership
from tasuki_controller.cluster.replica import ENTRY_BYTES
from tasuki_proto import limits
from tasuki_proto.sharding import shard_of

pytestmark = needs_postgres

MOST = limits.ATTEMPT_BYTES // (10 * limits.MIB)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_it_answers_a_call_from_another_shard_and_outlasts_its_owner(url, machines):
    for machine in machines:
        machine.start_controller("--log", url, "--shards", "2")
    first, second = machines
    addresses, home = f"{first.address},{second.address}", shard_of("emits", 2)
    with SyncClient(addresses) as client:
        wait_until(lambda: {shard.owner for shard in client.admin.cluster().shards} == {first.address, second.address})
        first.start_host(ROOT / "tests/support/bulk_app.py", address=addresses)
        elsewhere = next(name for name in "abcdefgh" if shard_of(name, 2) != home)
        assert client.execute("calls", MOST, conversation=elsewhere).result == [*range(MOST)]
        owner = client.admin.cluster().shards[home].owner
        next(machine for machine in machines if machine.address == owner).controller.kill9()
        assert [int(record.value[:4]) for record in client.read("emits")] == [*range(MOST)]


async def test_a_silent_controller_is_given_longer_but_not_for_ever_while_appends_are_large(
    postgres, tmp_path, monkeypatch
):
    monkeypatch.setattr(membership, "BEAT_SECONDS", 0.002)
    async with server.serve(tmp_path, "127.0.0.1:0", log=postgres.url(name := postgres.new_database())) as controller:
        cluster, looks = controller.shards, 0
        await cluster.next_change()
        grow = f"UPDATE tasuki.shards SET bytes = bytes + {ENTRY_BYTES}"
        postgres.sql(f"INSERT INTO tasuki.members VALUES ('silent', '127.0.0.1:1', true); {grow}", name)
        while looks < 2 or len(cluster.describe().controllers) > 1:
            await cluster.next_look()
            looks += 1
            assert looks < 2 * membership.LENIENT_LOOKS
            if looks % (membership.LENIENT_LOOKS // 2) == 0:
                postgres.sql(grow, name)
        assert looks >= membership.LENIENT_LOOKS
