"""The status, the kinds and `why`, put together from every shard's. A shard that is not served is a finding."""

import heapq
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from operator import attrgetter
from typing import Any

from tasuki_controller.core.admin.findings import finding
from tasuki_controller.core.admin.overview import FINDINGS_SHOWN, RELAYS_SHOWN, SORTS
from tasuki_controller.gateway.gathering import ask_all, sound, sound_all
from tasuki_controller.gateway.owners import Owners
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import admin_pb2 as pb

_NOT_FOUND = "target.not_found"


async def status(owners: Owners, request: pb.GetStatusRequest) -> pb.GetStatusResponse:
    answers = await sound_all(owners, request)
    served = {index: each for index, each in enumerate(answers) if not isinstance(each, TasukiError)}
    parts, now_ms = served.values(), time.time_ns() // 1_000_000
    unserved = [_unserved(index, each) for index, each in enumerate(answers) if index not in served]
    problems = _in_turn(_placed(owners, index, part.problems) for index, part in served.items())
    response = pb.GetStatusResponse(
        shard=next((part.shard for part in parts), None),
        started_at_ms=max((part.started_at_ms for part in parts), default=now_ms),
        now_ms=max((part.now_ms for part in parts), default=now_ms),
        hosts=max((part.hosts for part in parts), default=0),
        relays=islice(heapq.merge(*(part.relays for part in parts), key=attrgetter("name")), RELAYS_SHOWN),
        relay_count=sum(part.relay_count for part in parts),
        kinds=_summed(kind for part in parts for kind in part.kinds),
        problems=islice(chain(unserved, problems), FINDINGS_SHOWN),
        outboxes=[box for part in parts for box in part.outboxes],
        returned_letters=sum(part.returned_letters for part in parts),
    )
    response.shard.count = owners.count
    return response


async def kinds(owners: Owners, request: pb.ListKindsRequest) -> pb.ListKindsResponse:
    return pb.ListKindsResponse(kinds=_summed(kind for part in await ask_all(owners, request) for kind in part.kinds))


def _summed(parts: Iterable[pb.KindStatus]) -> list[pb.KindStatus]:
    merged: dict[str, pb.KindStatus] = {}
    for part in parts:
        whole = merged.setdefault(part.kind.name, pb.KindStatus(kind=part.kind))
        if len(part.host_versions) > len(whole.host_versions):
            whole.kind.CopyFrom(part.kind)
            whole.host_versions[:] = part.host_versions
        for name, count in part.tasks.items():
            whole.tasks[name] += count
    return [merged[name] for name in sorted(merged)]


async def explain(owners: Owners, request: pb.ExplainRequest) -> Any:
    """Tries the readings of the target in the order that one shard does."""
    prefix, _, rest = request.target.partition(":")
    if prefix == "shard" and rest in (indexes := list(map(str, range(owners.count)))):
        return await _explain_shard(owners, indexes.index(rest), request)
    doubts: dict[int, TasukiError] = {}
    for sort, name in [(prefix, rest)] * (prefix in SORTS) + [(each, request.target) for each in SORTS]:
        answers = await _read_as(owners, sort, name)
        errors = {index: each for index, each in answers.items() if isinstance(each, TasukiError)}
        doubts |= {index: error for index, error in errors.items() if error.code != _NOT_FOUND}
        if found := {index: each.findings for index, each in answers.items() if index not in errors}:
            if sort != "kind":
                return pb.ExplainResponse(findings=next(iter(found.values())))
            busy = [_placed(owners, index, each) for index, each in found.items() if each[0].cause != "idle"]
            shown = [*(_unserved(*doubt) for doubt in doubts.items()), *_in_turn(busy)]
            return pb.ExplainResponse(findings=shown[:FINDINGS_SHOWN] or next(iter(found.values())))
    if not doubts:
        # Any shard can word the refusal.
        return await owners.ask(0, request)
    return pb.ExplainResponse(findings=[_unserved(*doubt) for doubt in doubts.items()])


async def _explain_shard(owners: Owners, index: int, request: pb.ExplainRequest) -> Any:
    answer = await sound(owners, index, request)
    return pb.ExplainResponse(findings=[_unserved(index, answer)]) if isinstance(answer, TasukiError) else answer


async def _read_as(owners: Owners, sort: str, name: str) -> dict[int, Any]:
    """By shard, the likeliest first: each answer or error."""
    question = pb.ExplainRequest(target=f"{sort}:{name}")
    home = shard_of(name if sort == "task" else name.partition("/")[0], owners.count)
    if sort in ("kind", "task"):
        answers = await sound_all(owners, question)
        return {home: answers[home]} | dict(enumerate(answers)) if sort == "task" else dict(enumerate(answers))
    return {home: await sound(owners, home, question)}


def _unserved(index: int, error: TasukiError) -> pb.Finding:
    if error.code != "controller.unavailable":
        raise error
    message, remedy = "the shard is not being served, so what is on it is left out.", "See `tasuki cluster status`."
    return finding("no_owner", f"shard:{index}", message, remedy, error)


def _placed(owners: Owners, index: int, findings: Iterable[pb.Finding]) -> list[pb.Finding]:
    """A kind is on every shard, and each counts only its own tasks."""
    found = list(findings)
    for each in found:
        if each.subject.startswith("kind:") and owners.count > 1:
            each.message = f"on shard {index}, {each.message}"
    return found


def _in_turn(lists: Iterable[list[pb.Finding]]) -> Iterator[pb.Finding]:
    """So that one shard's many do not crowd out another's."""
    return (each for row in zip_longest(*lists) for each in row if each is not None)
