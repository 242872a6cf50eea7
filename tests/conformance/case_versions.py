"""A host of version 2 takes over from one of version 1, which then comes back. The second caches nothing."""

from conformance.scripts import REPORT, TELL, add, do, job, parked, pick
from support.cluster import wait_until
from tasuki_proto.v1 import host_pb2 as pb


def test_cells_and_tasks_migrate_or_wait_for_a_host_that_can_read_them(rig, host, client, relay, wire):
    script = relay("script", {"seeded": {"items": ["seed"]}})
    script.call(add("a"), key="snapshot")
    script.compact()
    script.settle(*(do(add("b"), key=key) for key in ("snapshot", "changes")), do(add("poison"), key="unfit"))
    seeded = relay("script", {"k": {"items": ["seed"]}})
    fit, unfit = (client.start("job", job(parked(parked(REPORT)), label=label)) for label in ("fit", "poison"))
    wait_until(lambda: {client.get(id).status for id in (fit, unfit)} == {"waiting"})

    with host.away():
        unbegun = client.start("job", job(REPORT, label="unbegun"))
        newer = rig.launch(CONFORMANCE_VERSION="2", TASUKI_CACHE_MIB="0").wait_attached()
        assert script.state("snapshot") == {"items": ["A", "B"]}
        script.send(do(TELL, key="unfit"))
        [blocked] = script.parked("blocked")
        assert (blocked.key, blocked.code) == ("unfit", "schema.migration_refused")
        for key in "snapshot", "changes":
            script.call(add("c"), key=key)
        assert seeded.items() == ["SEED"]
        wire.wait_for(pb.SnapshotChunk, key="changes", last=True)
        newer.reattach()
        assert [script.items(key) for key in ("snapshot", "changes")] == [["A", "B", "c"], ["B", "c"]]

        assert pick(client.wait(unbegun).result, "label", "version") == ("UNBEGUN", 2)
        for id in fit, unfit, fit, unfit:
            client.signal(id, "go")
        assert pick(client.wait(fit).result, "label", "version", "memos") == ("FIT", 2, {"from": 1})
        assert wait_until(lambda: client.get(unfit).blocked).code == "schema.migration_refused"
        newer.kill9()

    assert script.items("unfit") == ["poison"]
    assert pick(client.wait(unfit).result, "label", "version") == ("poison", 1)
