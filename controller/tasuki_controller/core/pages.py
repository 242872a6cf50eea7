"""Cuts lists into messages that a gRPC client takes by default. Only a page of one row can pass `page_bytes`."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import TypeVar

from tasuki_controller.core.model import World

T = TypeVar("T")

# For a row's tags and lengths.
ROW_BYTES = 16


def take(world: World, rows: Iterable[T], weigh: Callable[[T], int], limit: int = 0) -> tuple[list[T], bool]:
    """The first page, and whether there is more."""
    page: list[T] = []
    most, size = world.tuning.page(limit), 0
    for row in rows:
        if len(page) >= most or ((size := size + weigh(row) + ROW_BYTES) > world.tuning.page_bytes and page):
            return page, True
        page.append(row)
    return page, False


def spans(world: World, sizes: Iterable[int]) -> list[slice]:
    """Where each page starts and ends, among rows of these sizes."""
    totals, found, start = list(accumulate(map(ROW_BYTES.__add__, sizes), initial=0)), [], 0
    while start < len(totals) - 1:
        end = max(start + 1, bisect_right(totals, totals[start] + world.tuning.page_bytes) - 1)
        found.append(slice(start, end))
        start = end
    return found
