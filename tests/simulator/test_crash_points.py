import pytest

from tasuki_testkit.simulator.sagas import crash_points


@pytest.mark.parametrize("case", crash_points.CASES)
def test_a_saga_ends_the_same_way_whatever_point_it_crashes_at(case):
    counts = crash_points.sweep(case)
    assert counts[crash_points.LOSING] == counts[crash_points.KEEPING] > counts[crash_points.HOST] > 0
