"""A replica's store holds small batches back, and nothing that reads it can tell."""

from contextlib import closing

import pytest

from tasuki_controller.cluster import local
from tasuki_controller.cluster.local import RocksLocal
from tasuki_controller.core.store import Batch


@pytest.fixture
def store(tmp_path):
    with closing(RocksLocal(tmp_path / "store")) as store:
        yield store


def test_batches_are_written_as_one_when_they_reach_either_bound(store):
    for number in range(100):
        store.write(Batch([], {b"a": bytes([number])}))
    assert (store.get_many([b"a"]), store.disk.batches) == ([b"c"], 0)
    store.write(Batch([], {b"b": bytes(local.HELD_BYTES)}))
    assert store.disk.batches == 1
    store.write(Batch([], {b"c%d" % number: None for number in range(local.HELD_KEYS)}))
    assert (store.get_many([b"a"]), store.disk.batches) == ([b"c"], 2)


async def test_a_scan_a_snapshot_and_the_next_start_have_what_was_held_back(store, tmp_path):
    store.write(Batch([], {b"a": b"1"}))
    assert list(store.scan(b"a", b"z")) == [(b"a", b"1")]
    store.write(Batch([], {b"a": None, b"b": b"2"}))
    with closing(RocksLocal(tmp_path / "copy")) as copy:
        copy.write(Batch([], {b"c": b"replaced"}))
        await copy.replace(store.export())
        copy.write(Batch([], {b"d": b"4"}))
    with closing(RocksLocal(tmp_path / "copy")) as copy:
        assert list(copy.scan(b"a", b"z")) == [(b"b", b"2"), (b"d", b"4")]
