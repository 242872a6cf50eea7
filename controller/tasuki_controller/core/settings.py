"""A node's settings: what its tasklet declared, with the defaults filled in."""

from dataclasses import dataclass

from tasuki_controller.core.keying import KeyReader
from tasuki_controller.core.tuning import Tuning
from tasuki_proto import schema
from tasuki_proto.v1 import topology_pb2 as pb

RETENTION_SECONDS = 7 * 86_400

_DEFAULTS = pb.Tasklet(
    schema_version=1, retry_attempts=5, retry_initial_seconds=0.1, retry_max_seconds=30, timeout_seconds=300
)


@dataclass(frozen=True, slots=True)
class Settings:
    tasklet: pb.Tasklet
    keys: KeyReader | None
    # Hosts must agree on this to share a node.
    key_rule: tuple[object, ...]

    @classmethod
    def of(cls, declared: pb.Tasklet, tuning: Tuning) -> "Settings":
        tasklet = pb.Tasklet(mailbox_capacity=tuning.mailbox_capacity)
        tasklet.MergeFrom(_DEFAULTS)
        tasklet.MergeFrom(declared)
        if not tasklet.key_by:
            return cls(tasklet, None, ())
        key_type = schema.key_type(tasklet.input_schema, tasklet.key_by)
        return cls(tasklet, KeyReader(tuple(tasklet.key_by), key_type), (*tasklet.key_by, key_type))

    def respell(self, key: str) -> str:
        return self.keys.respell(key) if self.keys else key

    @property
    def keyed(self) -> bool:
        return bool(self.key_rule)

    @property
    def timeout_ms(self) -> int:
        return round(self.tasklet.timeout_seconds * 1000)
