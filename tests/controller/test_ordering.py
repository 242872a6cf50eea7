from random import Random

import pytest

from tasuki_controller.core import keys, ordering
from tasuki_controller.core.records import Stamps


@pytest.mark.parametrize("tuning", [{}, {"work_inputs": 12}, {"work_bytes": 1280}], ids=str)
def test_overlapping_records_are_released_in_order_and_only_as_they_arrive(bench, tuning):
    bench.restart(**tuning)
    bench.host(event_time=True)
    world, random = bench.core.world, Random(2)
    node, held = world.relay("relay").nodes["a"], []
    for arrived_root in range(40, 400, 40):
        for _ in range(8 if arrived_root < 300 else 0):
            roots = [arrived_root + random.randrange(-40, 40) for _ in range(random.randrange(1, 30))]
            marks, emitters = ([random.randrange(2) for _ in roots] for _ in range(2))
            bodies = [b"%04d" % (len(held) + index) for index in range(len(roots))]
            held += zip(roots, marks, emitters, bodies, strict=True)
            ordering.hold(world, node, bodies, {}, [], Stamps(roots, marks, emitters, [0] * len(roots)))
            bench.disk.write(world.store.take_batch())
        node.arrived_root = arrived_root
        while node.released_root < arrived_root:
            ordering.release(world, node)
            node.inbox.routed_seq = node.counters.next_seq
        assert node.inbox.incoming.bodies == [body for root, *_, body in sorted(held) if root < arrived_root]
    bench.disk.write(world.store.take_batch())
    assert (node.counters.held, node.counters.held_bytes, bench.stored(keys.HELD)) == (0, 0, [])
