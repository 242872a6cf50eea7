"""`cells_for`: takes the keys that a host has worked out, and gives a copy of the input to each.

A router is a node of its own with one Cell, so it keeps order and has retries, timeouts and dead letters like any
other. It never waits for a full mailbox, which would stop every key. It makes the input's own sender wait instead.
"""

from bisect import bisect_left
from itertools import pairwise

from tasuki_controller.core import calls, dead_letters, inbox
from tasuki_controller.core.model import Action, Node, Sender, World
from tasuki_controller.core.records import Answer, Chunk, Tag
from tasuki_controller.core.reports import Report
from tasuki_proto.errors import TasukiError


class _Origins:
    """The senders of some routed inputs, as one `Sender`."""

    def __init__(
        self, seqs: list[int], whole: list[tuple[int, int, Sender]], rest: list[tuple[int, int, Sender]]
    ) -> None:
        # The router's seq for each routed input; the senders whose last input is among them, and one whose is not.
        self._seqs, self._whole, self._rest = seqs, whole, rest

    def pause(self, offsets: list[int]) -> Action:
        seqs = list(dict.fromkeys(map(self._seqs.__getitem__, offsets)))
        resumes = [
            sender.pause([seq - first for seq in own])
            for first, end, sender in self._whole + self._rest
            if (own := seqs[bisect_left(seqs, first) : bisect_left(seqs, end)])
        ]

        def resume() -> None:
            for each in resumes:
                each()

        return resume

    def placed(self) -> None:
        for _, _, sender in self._whole:
            sender.placed()


def pass_on(world: World, router: Node, node: Node, report: Report, settled: Chunk) -> None:
    if not settled.seqs:
        return
    keys, static = list(map(bytes.decode, report.values)), node.settings.static_keys
    one_each = report.value_ends == list(range(len(report.value_ends)))
    if one_each and not (static and not all(map(static.__contains__, keys))):
        seqs, bodies = settled.seqs, settled.bodies
    else:
        seqs, bodies, keys = _copies(world, router, node, report, settled, keys)

    tags: dict[int, Tag] = {}
    for seq, tag in settled.tags.items():
        if tag.session:
            copies = range(bisect_left(seqs, seq), bisect_left(seqs, seq + 1))
            tags |= dict.fromkeys(copies, tag)
            calls.step(world, node.relay, tag, len(copies), Answer())

    senders, whole = router.inbox.senders, []
    while senders and senders[0][1] <= settled.seqs[-1] + 1:
        whole.append(senders.popleft())
    origins = _Origins(seqs, whole, [senders[0]] if senders else [])
    if bodies:
        inbox.append(world, node, bodies, tags, origins, keys)
    else:
        origins.placed()


def _copies(
    world: World, router: Node, node: Node, report: Report, settled: Chunk, keys: list[str]
) -> tuple[list[int], list[bytes], list[str]]:
    static, seqs, bodies = node.settings.static_keys, [], []
    routed: list[str] = []
    for index, (start, end) in enumerate(pairwise(report.value_ends)):
        own = dict.fromkeys(keys[start:end])
        if static and (strays := [key for key in own if key not in static]):
            message = f"cells_for gave the key {strays[0]!r}, which is not in cell_keys. Add it, or fix cells_for."
            dead_letters.bury(world, router, None, settled, index, TasukiError("input.bad_key", message), 0)
        else:
            seqs += [settled.seqs[index]] * len(own)
            bodies += [settled.bodies[index]] * len(own)
            routed += own
    return seqs, bodies, routed
