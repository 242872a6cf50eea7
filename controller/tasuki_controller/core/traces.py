"""Carries traceparents along with the work. The core makes no spans, and keeps only those that are sampled."""

from collections.abc import Sequence

from msgspec.structs import replace

from tasuki_controller.core.model import Relay, World
from tasuki_controller.core.records import Tag
from tasuki_controller.core.reports import Report
from tasuki_controller.core.runs import ledger
from tasuki_proto.traceparents import sampled
from tasuki_proto.v1 import client_pb2 as pb


def of_submit(submit: pb.Submit) -> list[str]:
    """One for each body, or none if no body is traced."""
    if not submit.traceparents:
        return []
    column = [""] * len(submit.bodies)
    for index, text in submit.traceparents.items():
        if index < len(column):
            column[index] = sampled(text)
    return column if any(column) else []


def on_inputs(world: World, relay: Relay, tags: dict[int, Tag], traceparents: Sequence[str]) -> None:
    """Put them on the inputs that are entering a relay, and on the runs that those have opened."""
    for index, traceparent in enumerate(traceparents):
        if traceparent:
            tag = tags.setdefault(index, Tag())
            tag.traceparent = traceparent
            if tag.run:
                [run] = ledger.need(world, relay, [tag.run])
                run.record.traceparent = traceparent
                ledger.save(world, run)


def on_values(report: Report, tags: list[Tag | None]) -> list[Tag | None]:
    """Add to the values' tags, of which there is one for each or none, what the host said that they carry."""
    tags = tags or [None] * len(report.values)
    for item, traceparent in report.traceparents.items():
        start, end = report.value_ends[item], report.value_ends[item + 1]
        if start < end:
            tags[start:end] = [replace(tags[start] or Tag(), traceparent=traceparent)] * (end - start)
    return tags
