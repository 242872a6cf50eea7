"""The cluster's own rows in PostgreSQL: what it is, who is in it, and how each shard stands."""

import secrets
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from tasuki_controller.cluster.postgres import Link
from tasuki_controller.commit import LogError
from tasuki_controller.core import identity, keys
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_store_id

# A snapshot's chunks are compressed already, and compressing entries would cost more CPU than it saved.
_CREATE = """
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('tasuki'));
    IF to_regclass('tasuki.cluster') IS NOT NULL THEN RETURN; END IF;
    IF to_regnamespace('tasuki') IS NULL THEN CREATE SCHEMA tasuki; END IF;
    CREATE TABLE tasuki.cluster (
        only_row boolean PRIMARY KEY DEFAULT true, format integer, id text, shards integer, secret text
    );
    CREATE TABLE tasuki.members (id text PRIMARY KEY, address text, leaving boolean, beats bigint DEFAULT 0);
    CREATE TABLE tasuki.shards (
        shard integer PRIMARY KEY, epoch bigint DEFAULT 0, owner text DEFAULT '', renewal_epoch bigint DEFAULT 0,
        tail bigint DEFAULT 0, tail_epoch bigint DEFAULT 0, previous_epoch bigint DEFAULT 0, bytes bigint DEFAULT 0,
        snapshot bigint DEFAULT 0, snapshot_position bigint DEFAULT 0, snapshot_at_bytes bigint DEFAULT 0,
        snapshot_chunks integer DEFAULT 0, snapshot_bytes bigint DEFAULT 0
    ) WITH (fillfactor = 10);
    CREATE TABLE tasuki.entries (
        shard integer, position bigint, epoch bigint, previous_epoch bigint, bytes bigint, data bytea,
        PRIMARY KEY (shard, position)
    ) WITH (toast_tuple_target = 8160);
    CREATE TABLE tasuki.chunks (
        shard integer, snapshot bigint, number integer, data bytea, PRIMARY KEY (shard, snapshot, number)
    );
    ALTER TABLE tasuki.entries ALTER data SET STORAGE EXTERNAL;
    ALTER TABLE tasuki.chunks ALTER data SET STORAGE EXTERNAL;
    CREATE SEQUENCE tasuki.snapshot_ids;
    CREATE TABLE tasuki.imports (snapshot bigint PRIMARY KEY, cluster text);
END $$
"""
# Takes `new_row`. The same statement must make the shards' rows.
MAKE = "INSERT INTO tasuki.cluster VALUES (true, $1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING shards"
_FOUND = f"WITH made AS ({MAKE}) INSERT INTO tasuki.shards (shard) SELECT generate_series(0, shards - 1) FROM made"
_BEAT = """
INSERT INTO tasuki.members VALUES ($1, $2, $3)
ON CONFLICT (id) DO UPDATE SET beats = members.beats + 1, leaving = $3
"""
_LOOK = """
SELECT (SELECT id FROM tasuki.cluster),
    (SELECT json_agg(json_build_array(id, address, leaving, beats) ORDER BY id) FROM tasuki.members),
    (SELECT json_agg(
        json_build_array(epoch, owner, tail, bytes - snapshot_at_bytes, snapshot_bytes, renewal_epoch) ORDER BY shard
    ) FROM tasuki.shards)
"""


@dataclass(frozen=True, slots=True)
class Charter:
    id: str
    shards: int
    # What controllers show to each other. Whoever can read it can read all the data anyway.
    secret: str = field(repr=False)


class Member(NamedTuple):
    id: str
    address: str
    leaving: bool
    beats: int


class ShardRow(NamedTuple):
    epoch: int
    # The member that claimed it last.
    owner: str
    tail: int
    # What has been logged since the snapshot, and the size of that.
    log_bytes: int
    snapshot_bytes: int
    # A store whose last batch is from before this epoch must take a new identity.
    renewal_epoch: int


async def found(link: Link, shards: int | None) -> Charter:
    """Make the cluster, unless the database has one."""
    check_shards(shards or 1)
    await prepare(link)
    await link.fetch(_FOUND, *new_row(new_store_id(), shards or 1))
    charter = await read(link)
    assert charter is not None
    check_same_shards(charter, shards)
    return charter


def unavailable(error: LogError) -> TasukiError:
    return TasukiError("cluster.unavailable", f"{error}. Check --log, and that the server is up.")


def check_shards(shards: int) -> None:
    if not 1 <= shards <= limits.SHARDS:
        raise limits.exceeded("the number of shards", shards, limits.SHARDS, "shards")


def check_same_shards(charter: Charter, shards: int | None) -> None:
    if shards not in (None, charter.shards):
        message = f"the cluster was made with --shards {charter.shards}, which cannot change. Give that, or none."
        raise TasukiError("cluster.misconfigured", message)


async def prepare(link: Link) -> None:
    """Make the tables, or check their format."""
    await link.fetch(_CREATE)
    for (version,) in await link.fetch("SELECT format FROM tasuki.cluster"):
        identity.check_format(version)


def new_row(id: str, shards: int) -> tuple[int, str, int, str]:
    return keys.FORMAT_VERSION, id, shards, secrets.token_urlsafe(32)


async def read(link: Link) -> Charter | None:
    rows = await link.fetch("SELECT id, shards, secret FROM tasuki.cluster")
    return Charter(*rows[0]) if rows else None


async def beat(link: Link, charter: Charter, me: Member) -> tuple[list[Member], list[ShardRow]]:
    await link.fetch(_BEAT, me.id, me.address, me.leaving)
    [(id, members, shards)] = await link.fetch(_LOOK)
    if id != charter.id:
        raise TasukiError("cluster.misconfigured", "the database now holds another cluster. Restart to join it.")
    return msgspec.json.decode(members or "[]", type=list[Member]), msgspec.json.decode(shards, type=list[ShardRow])


async def beat_again(link: Link, id: str) -> None:
    """It does not bring back a member that was removed."""
    await link.fetch("UPDATE tasuki.members SET beats = beats + 1 WHERE id = $1", id)


async def remove(link: Link, *, id: str = "", address: str = "") -> None:
    await link.fetch("DELETE FROM tasuki.members WHERE id = $1 OR address = $2", id, address)
