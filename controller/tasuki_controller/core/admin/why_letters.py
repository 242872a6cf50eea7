"""Why what a shard does to others is late, or has not happened."""

from itertools import islice

from tasuki_controller.core import outbox, returned
from tasuki_controller.core.admin.findings import Findings, command, count, finding, span
from tasuki_controller.core.model import World

# Longer than a shard takes to find a new owner.
_LATE_MS = 5000
_REMEDY = f"See {command('letters list')}. Fix the cause and retry them, or drop them."


def problems(world: World, subject: str = "") -> Findings:
    """With a subject, only the returned letters that it has sent. A relay or a node stands for its Cells."""
    here = f"shard:{world.meta.shard}"
    for box in outbox.statuses(world):
        if (age_ms := world.now_ms - box.oldest_at_ms) >= _LATE_MS:
            message = f"{count(box.letters, 'letter')} waiting for shard {box.to}, the first for {span(age_ms)}."
            remedy = f"Check that shard {box.to} has an owner, and that this shard's owner can reach it."
            yield finding("outbox", here, message, remedy)
    if not (total := returned.count(world)):
        return
    found = (record for _, record in islice(returned.scan(world), world.tuning.search_records))
    if subject in ("", here):
        message = f"{count(total, 'letter')} that other shards could not carry out."
        yield finding("returned_letters", here, message, _REMEDY, next(found))
        return
    cells = f"cell:{subject.partition(':')[2]}/" if subject.startswith(("relay:", "cell:")) else None
    if own := [each for each in found if each.sender == subject or (cells and each.sender.startswith(cells))]:
        message = f"it has sent {count(len(own), 'letter')} that other shards could not carry out."
        yield finding("returned_letters", subject, message, _REMEDY, own[0])
