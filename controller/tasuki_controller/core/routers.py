"""Takes the keys and event times that a host has worked out, and gives a copy of the input to each key.

A router is a node of its own with one Cell, so it keeps order and has retries, timeouts and dead letters like any
other. It never waits for a full mailbox, which would stop every key. It makes the input's own sender wait instead.
"""

from bisect import bisect_left, bisect_right
from itertools import pairwise

from msgspec.structs import replace

from tasuki_controller.core import calls, dead_letters, inbox, ordering, watermarks
from tasuki_controller.core.model import Action, Node, Sender, World
from tasuki_controller.core.records import Answer, Chunk, Stamps, Tag
from tasuki_controller.core.reports import Report
from tasuki_controller.core.runs import notes
from tasuki_controller.core.stamps import picked
from tasuki_proto import limits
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
    keys, times, static = list(map(bytes.decode, report.values)), report.event_times, node.settings.static_keys
    if node.settings.tasklet.cells_for:
        is_plain = report.value_ends == list(range(len(report.value_ends)))
        is_plain = is_plain and not (static and not all(map(static.__contains__, keys)))
    else:
        is_plain, keys = not report.rejections, []
    blanks: set[int] = set()
    if is_plain and max(times, default=0) <= world.now_ms + watermarks.FUTURE_MS:
        seqs, bodies = settled.seqs, settled.bodies
    else:
        items, keys = _copies(world, router, node, report, settled, keys)
        seqs, bodies = [settled.seqs[item] for item in items], [settled.bodies[item] for item in items]
        if times and node.settings.tasklet.cells_for:
            # An input for no Cell still moves the watermark, so it goes on with no body until it has been stamped.
            ends = report.value_ends
            blanks = {settled.seqs[item] for item in items if ends[item] == ends[item + 1]}
            bodies = [b"" if seq in blanks else body for seq, body in zip(seqs, bodies, strict=True)]
        times = times and [times[item] for item in items]

    tags: dict[int, Tag] = {}
    if settled.tags:
        for seq, tag in settled.tags.items():
            if tag.run or tag.session:
                copies = bisect_right(seqs, seq) - bisect_left(seqs, seq)
                if tag.run and not notes.routed(world, node, tag, copies):
                    blanks.add(seq)
                if tag.session:
                    calls.step(world, node.relay, tag, 0 if seq in blanks else copies, Answer())
        # Copies must not share an idempotency key, and none has run under the old one.
        causes = enumerate(map(settled.tags.get, seqs))
        tags = {index: replace(tag, origin="" if keys else tag.origin) for index, tag in causes if tag}
    stamps = router.inbox.stamps.of(seqs)
    if times:
        roots, marks, emitters, _ = stamps or ([], [], [], [])
        # A node that reorders its inputs gives them their watermarks later.
        marks = marks if node.reorders else watermarks.stamp(world, node, times, seqs, roots or [0] * len(seqs))
        stamps = Stamps(roots, marks, emitters, times)
    if blanks and not node.reorders:
        kept = [index for index, seq in enumerate(seqs) if seq not in blanks]
        seqs, bodies, keys = [seqs[i] for i in kept], [bodies[i] for i in kept], [keys[i] for i in kept]
        tags, stamps = {new: tags[old] for new, old in enumerate(kept) if old in tags}, stamps and picked(stamps, kept)

    senders, whole = router.inbox.senders, []
    while senders and senders[0][1] <= settled.seqs[-1] + 1:
        whole.append(senders.popleft())
    origins = _Origins(seqs, whole, [senders[0]] if senders else [])
    if bodies and not node.reorders:
        inbox.append(world, node, bodies, tags, origins, keys, stamps)
        return
    if bodies and stamps:
        ordering.hold(world, node, bodies, tags, keys, stamps)
    origins.placed()


def _copies(
    world: World, router: Node, node: Node, report: Report, settled: Chunk, keys: list[str]
) -> tuple[list[int], list[str]]:
    """The item behind each copy, and the copies' keys if the router gives those."""
    static, cells_for, times = node.settings.static_keys, node.settings.tasklet.cells_for, report.event_times
    items: list[int] = []
    routed: list[str] = []
    for item, (start, end) in enumerate(pairwise(report.value_ends)):
        own = dict.fromkeys(keys[start:end])
        if item in report.rejections:
            continue
        if times and times[item] > world.now_ms + watermarks.FUTURE_MS:
            dead_letters.bury(world, router, None, settled, item, watermarks.future_error(times[item], world.now_ms), 0)
        elif static and (strays := [key for key in own if key not in static]):
            message = f"cells_for gave the key {strays[0]!r}, which is not in cell_keys. Add it, or fix cells_for."
            dead_letters.bury(world, router, None, settled, item, TasukiError("input.bad_key", message), 0)
        elif (size := len(own) * len(settled.bodies[item])) > limits.ATTEMPT_BYTES:
            error = limits.exceeded(f"the input, copied for each of its {len(own):,} keys,", size, limits.ATTEMPT_BYTES)
            dead_letters.bury(world, router, None, settled, item, error, 0)
        elif times and cells_for and not own:
            items.append(item)
            routed.append("")
        else:
            items += [item] * (len(own) if cells_for else 1)
            routed += own
    return items, routed
