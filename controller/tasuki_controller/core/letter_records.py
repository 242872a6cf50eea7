"""What shards store for each other, and send. The rules in `records` apply."""

import msgspec

from tasuki_controller.core.records import Answer, Record


class Order(Record, tag=0):
    """Asks a shard to carry out an act."""

    # A serialized `Act` message. The id of a send, if it has one, is that of the saga run to open.
    act: bytes
    # As in the `ReturnedLetter` message.
    sender: str
    # How many shards have said that they do not have its task.
    misses: int = 0


class Refusal(Record, tag=1):
    """Takes an order back to its origin. A call is refused by its answer instead."""

    order: Order
    code: str
    message: str


class CallAnswer(Record, tag=2):
    id: str
    answer: Answer


class CallAbandoned(Record, tag=3):
    id: str
    relay: str


class KindDeclared(Record, tag=4):
    """Goes ahead of what needs the kind, as its host may not have reached that shard yet."""

    # A serialized `Kind` message.
    spec: bytes


class RelayDeclared(Record, tag=5):
    """The same for a relay."""

    # A serialized `Relay` message, as its host gave it.
    graph: bytes


class RelayDeleted(Record, tag=6):
    name: str


class Claim(Record, tag=7):
    """To a kind's home: how many permits of a pool a shard can use in all, and how many it hereby gives back."""

    kind: str
    pool: int
    wanted: int
    returned: int


class Grant(Record, tag=8):
    """From a kind's home: that many more permits, and how many in all the shard may keep after using them."""

    kind: str
    pool: int
    granted: int
    keep: int


class Piece(Record, tag=9):
    """The next bytes of an encoded letter that is too large for one delivery."""

    data: bytes
    last: bool


Letter = (
    Order | Refusal | CallAnswer | CallAbandoned | KindDeclared | RelayDeclared | RelayDeleted | Claim | Grant | Piece
)

decode = msgspec.msgpack.Decoder(Letter).decode


class Envelope(Record):
    at_ms: int
    # The size of all earlier letters to that shard.
    offset: int
    # An encoded `Letter`.
    letter: bytes


class Correspondence(Record):
    """With one other shard."""

    # The outbox keeps letters from `first` to `next`.
    first: int = 1
    next: int = 1
    sent_bytes: int = 0
    # The number of its last letter that was applied here.
    received: int = 0


class Returned(Record):
    """An order that could not be carried out. Its act is stored apart, so that these are cheap to search."""

    sender: str
    code: str
    message: str
    at_ms: int


class ReturnedCount(Record):
    count: int = 0


class Share(Record):
    """One shard's part of a pool."""

    wanted: int = 0
    held: int = 0
    keep: int = 0


class Pool(Record):
    own: Share = msgspec.field(default_factory=Share)
    # At the kind's home: every shard's share, as far as letters have told, in the order of their turns; and how many
    # permits there were when they were last shared out, with zero for no limit.
    shares: dict[int, Share] = {}
    size: int = 0


class Pools(Record):
    """Of a kind: the permits to run a task, and the one to start tasks."""

    pools: list[Pool] = msgspec.field(default_factory=lambda: [Pool(), Pool()])
