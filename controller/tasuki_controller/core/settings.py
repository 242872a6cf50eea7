"""A node's settings: what its tasklet declared, with the defaults filled in."""

from dataclasses import dataclass, field
from functools import lru_cache

from tasuki_controller.core.backoff import Backoff
from tasuki_controller.core.keying import KeyReader
from tasuki_controller.core.tuning import Tuning
from tasuki_proto import schema, topology
from tasuki_proto.limits import MIB
from tasuki_proto.v1 import task_pb2
from tasuki_proto.v1 import topology_pb2 as pb

RETENTION_SECONDS = 7 * 86_400
MAX_BACKLOG_BYTES = 8192 * MIB

_DEFAULTS = pb.Tasklet(
    schema_version=1,
    retry_attempts=5,
    retry_initial_seconds=0.1,
    retry_max_seconds=30,
    compensate_retry_attempts=15,
    timeout_seconds=300,
    max_cells=100_000,
    max_timers_per_cell=10_000,
    compact_after_bytes=8 * MIB,
)


def retention_ms(spec: pb.Relay | pb.Output | task_pb2.Kind) -> int:
    seconds = spec.retention_seconds if spec.HasField("retention_seconds") else RETENTION_SECONDS
    return round(min(seconds, topology.LONGEST_SECONDS) * 1000)


@dataclass(frozen=True, slots=True)
class Settings:
    tasklet: pb.Tasklet
    keys: KeyReader | None = None
    # How inputs reach Cells. Hosts must agree on this to share a node.
    key_rule: tuple[object, ...] = ()
    static_keys: dict[str, None] = field(default_factory=dict)
    keyed: bool = False
    # It has timers or event time.
    timed: bool = False

    @staticmethod
    def of(declared: pb.Tasklet, tuning: Tuning, *, stage: bool = False) -> "Settings":
        """`stage` is for a node of a steps relay."""
        needs_order = declared.key_by or declared.cells_for or declared.state_codec or declared.on_timer
        concurrency = tuning.stage_concurrency if stage and declared.name and not needs_order else 1
        return _settings(declared.SerializeToString(), tuning.mailbox_capacity, concurrency)

    def for_router(self) -> "Settings":
        """A router shares the retries and the timeout. It has no mailbox of its own to fill, and never holds."""
        tasklet = pb.Tasklet()
        tasklet.CopyFrom(self.tasklet)
        tasklet.state_codec, tasklet.hold_on_failure, tasklet.idle_ttl_seconds = "", False, 0
        tasklet.event_time = tasklet.on_timer = False
        tasklet.mailbox_capacity = 2**32 - 1
        return Settings(tasklet)

    def respell(self, key: str) -> str:
        return self.keys.respell(key) if self.keys else key

    @property
    def dynamic(self) -> bool:
        return self.keyed and not self.static_keys

    @property
    def retry(self) -> Backoff:
        return Backoff(self.tasklet.retry_attempts, self.tasklet.retry_initial_seconds, self.tasklet.retry_max_seconds)

    @property
    def compensate_retry(self) -> Backoff:
        spec = self.tasklet
        if not spec.HasField("compensate_retry_initial_seconds"):
            return self.retry._replace(attempts=spec.compensate_retry_attempts)
        longest = spec.compensate_retry_max_seconds or spec.retry_max_seconds
        return Backoff(spec.compensate_retry_attempts, spec.compensate_retry_initial_seconds, longest)

    @property
    def timeout_ms(self) -> int:
        return round(self.tasklet.timeout_seconds * 1000)

    @property
    def idle_ms(self) -> int:
        return self.tasklet.idle_ttl_seconds * 1000

    @property
    def lateness_ms(self) -> int:
        return round(self.tasklet.max_lateness_seconds * 1000)

    @property
    def versions(self) -> range:
        version = self.tasklet.schema_version
        return range(self.tasklet.min_readable_schema_version or version, version + 1)


# Every instance of a relay asks for the same ones.
@lru_cache(maxsize=1024)
def _settings(declared: bytes, mailbox_capacity: int, concurrency: int) -> Settings:
    tasklet = pb.Tasklet(mailbox_capacity=mailbox_capacity, concurrency=concurrency)
    tasklet.MergeFrom(_DEFAULTS)
    tasklet.MergeFromString(declared)
    key_type = schema.key_type(tasklet.input_schema, tasklet.key_by) if tasklet.key_by else None
    return Settings(
        tasklet,
        keys=KeyReader(tuple(tasklet.key_by), key_type) if key_type else None,
        key_rule=(*tasklet.key_by, key_type, tasklet.cells_for, tasklet.event_time),
        static_keys=dict.fromkeys(tasklet.cell_keys),
        keyed=bool(tasklet.key_by or tasklet.cells_for),
        timed=tasklet.event_time or tasklet.on_timer,
    )
