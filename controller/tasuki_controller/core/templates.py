"""Removes the templates of a relay that has been deleted.

A template is a registered relay on a shard that it does not live on. It has no data, and is in `world.templates`.
"""

from tasuki_controller.core import graphs, outbox
from tasuki_controller.core.letter_records import RelayDeleted
from tasuki_controller.core.model import Relay, World


def after_deletion(world: World, relay: Relay) -> None:
    if relay.name == relay.graph.name:
        for shard in world.correspondence:
            outbox.post(world, shard, RelayDeleted(relay.name))
    elif (template := world.templates.get(relay.graph.name)) and template.record.retired:
        retire(world, template.name)


def retire(world: World, name: str) -> None:
    """It stays for as long as this shard has instances of it. A host that has it has registered it again."""
    if (template := world.templates.get(name)) is None or graphs.hosts_with(world, name):
        return
    if any(relay.graph.name == name for relay in world.relays.values()):
        template.record.retired = True
        graphs.save(world, template)
    else:
        graphs.delete(world, template)
