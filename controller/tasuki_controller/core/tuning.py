"""The bounds on the controller's queues and caches. The simulator shrinks them to reach every edge."""

from dataclasses import dataclass

from tasuki_proto.limits import BATCH_BYTES, MIB


@dataclass(frozen=True, slots=True)
class Tuning:
    mailbox_capacity: int = 1024

    # Inputs that one node keeps in memory. The rest wait on disk.
    window_inputs: int = 256 * 1024
    window_bytes: int = 32 * MIB
    window_cells: int = 128 * 1024
    # How far past its `max_backlog_bytes` a relay still stores input.
    backlog_slack_bytes: int = 256 * MIB
    # One record of spilled inputs.
    chunk_inputs: int = 2048

    # One message of work, and all that a host may hold for one node.
    work_inputs: int = 4096
    work_bytes: int = BATCH_BYTES
    credit_inputs: int = 16 * 1024
    credit_bytes: int = 32 * MIB
    # The longest that small work waits for more to join it, at a host that is busy.
    gather_ms: int = 10
    # A Cell's first run. Runs grow while they finish, and shrink when a host hands inputs back.
    first_run_inputs: int = 16
    # Inputs tried together after two host deaths.
    probe_inputs: int = 64

    # Cells whose bookkeeping stays in memory, over all nodes, besides those with input.
    cached_cells: int = 200_000
    # Saga runs that stay in memory.
    cached_runs: int = 50_000
    cached_run_bytes: int = 64 * MIB
    # Tasks that stay in memory besides those that are running, and conversations; and those listed for each line.
    cached_tasks: int = 50_000
    line_tasks: int = 8192
    # How long an aborted task's handler has to stop, before its abort handler runs regardless.
    cancel_ms: int = 5000
    # How long a commit function that has met a conflict may keep others from writing what it reads, at first.
    turn_ms: int = 1000
    # How long one shard may go on starting the tasks of a kind with a rate limit, while another waits to.
    start_turn_ms: int = 250
    # The lanes of a stage with no state and no key.
    stage_concurrency: int = 256
    # Changes stay in the Cell's head record until they pass this size, so most commits write one record.
    tail_bytes: int = 256

    # How far the clock may be behind the time, as it reads whole milliseconds. Delays are made that much longer.
    clock_lag_ms: int = 1

    page_records: int = 1000
    page_bytes: int = BATCH_BYTES
    # The most Cells or tasks that an operator's request looks through for those worth showing.
    search_records: int = 5000
    sweep_ms: int = 1000
    dedupe_ms: int = 24 * 3600 * 1000
    session_ms: int = 24 * 3600 * 1000
    # How long past a timeout a host that holds work may stay silent.
    silence_ms: int = 2000
    # How long after a restart reads of state wait for hosts to come back.
    reconnect_ms: int = 3000

    def page(self, asked: int) -> int:
        """The length of a page of a listing. Zero asks for the most."""
        return min(asked or self.page_records, self.page_records)
