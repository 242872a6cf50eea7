"""What this release can store, and which of that a data directory holds."""

import re
from contextlib import closing
from enum import IntEnum
from typing import get_args

import msgspec

from tasuki_controller.core import (
    keys,
    letter_records,
    machine,  # noqa: F401  It imports every module that could define a record.
    records,
    run_records,
    task_records,
)
from tasuki_controller.recovery import SHARD
from tasuki_controller.rocks import RocksReader

# The record in each table, by its name in `keys`.
TABLES = {
    "META": records.Meta,
    "RELAY": records.RelayRecord,
    "RELAY_COUNTERS": records.RelayCounters,
    "DEAD_LETTER": records.DeadLetter,
    "INPUT_ID": records.InputId,
    "SOURCE": records.Source,
    "RUN": run_records.RunRecord,
    "RUN_PART": run_records.RunPart,
    "RUN_INDEX": records.Mark,
    "OUTPUT_COUNTERS": records.OutputCounters,
    "OUTPUT_SEGMENT": records.OutputSegment,
    "NODE_COUNTERS": records.NodeCounters,
    "INBOX_SEGMENT": records.Segment,
    "INBOX_DONE": records.Done,
    "HEAD": records.Head,
    "LOG_RECORD": records.LogRecord,
    "SNAPSHOT_CHUNK": records.Blob,
    "SPILL": records.Spill,
    "SPILL_CHUNK": records.Chunk,
    "SETBACK": records.Setback,
    "TIMER_SET": records.TimerSet,
    "TIMER_PAYLOAD": records.Blob,
    "WALL_TIMERS": records.Mark,
    "EVENT_TIMERS": records.Mark,
    "HELD": records.Held,
    "WATERMARKS": records.Watermarks,
    "PIN": records.Mark,
    "KIND": task_records.KindRecord,
    "KIND_COUNTERS": task_records.KindCounters,
    "LINE": task_records.Link,
    "TASK": task_records.TaskRecord,
    "TASK_INDEX": task_records.Link,
    "CONVERSATION": task_records.ConversationRecord,
    "SCHEDULE": task_records.ScheduleRecord,
    "SESSION": records.SessionRecord,
    "REPLY": records.Reply,
    "CALL_PART": records.CallPart,
    "EXPIRY": records.Expiry,
    "WAKEUP": records.Mark,
}
# Only a shard among several has these.
CLUSTER_TABLES = {
    "PERMITS": letter_records.Pools,
    "CORRESPONDENCE": letter_records.Correspondence,
    "LETTER": letter_records.Envelope,
    "LETTER_PIECE": records.Blob,
    "RETURNED": letter_records.Returned,
    "RETURNED_ACT": records.Blob,
    "RETURNED_COUNT": letter_records.ReturnedCount,
}
# For the other tables: the record in each part, by its name in `task_records`.
PARTS = {
    "TASK_PART": {
        **dict.fromkeys(["INPUT", "CHECKPOINT", "WAIT_VALUE", "ENDING_VALUE"], records.Blob),
        "CHILD": task_records.Link,
        "WAITER": task_records.Waiter,
        "MEMO": task_records.Memo,
        "SIGNAL": task_records.Signal,
        "SIGNAL_ID": records.Mark,
    },
    "CONVERSATION_PART": {"ENTRY": task_records.Entry, "STATE": task_records.StateValue, "ROOT": task_records.Link},
}


def _letters(module):
    return {name: value for name, value in vars(module).items() if name.isupper() and isinstance(value, bytes)}


def _record_classes(base=records.Record):
    for kind in base.__subclasses__():
        yield kind
        yield from _record_classes(kind)


def storable():
    """The name of every table, part and record that a controller with a store of its own can have."""
    kinds = [kind for kind in _record_classes() if kind.__module__ != letter_records.__name__]
    names = {*_letters(keys), *_letters(task_records), *(kind.__name__ for kind in kinds)}
    # One is no table, and the other is a way to read `Meta`.
    return names - {"CHORE", "Format", *CLUSTER_TABLES}


def contents(data):
    """Every key and value that the core has stored in a data directory."""
    with closing(RocksReader(data / SHARD)) as disk:
        return dict(disk.scan(b"\x00", b"\xff"))


def held_in(data):
    """Those of `storable` that the directory has. Raises if anything in it does not decode."""
    tables, held = {letter: name for name, letter in _letters(keys).items()}, set()
    for key, value in contents(data).items():
        names = [tables[key[:1]]]
        if parts := PARTS.get(names[0]):
            names += [name for name in parts if getattr(task_records, name) == key[9:10]]
        held.update(names, _records_in(records.decode((parts or TABLES)[names[-1]], value)))
    return held


def _records_in(value):
    if isinstance(value, records.Record):
        yield type(value).__name__
        yield from _records_in(msgspec.structs.astuple(value))
    # Two records hold another in its encoded form.
    match value:
        case records.TimerSummary() if value.inline:
            yield from _records_in(records.decode(records.TimerSet, value.inline))
        case task_records.Wait(signal=None) if value.value:
            yield from _records_in(records.decode(task_records.Names, value.value))
        case dict():
            yield from _records_in(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from _records_in(item)


def layout():
    """The letters, the fields and the enum members, as JSON data."""
    modules = records, run_records, task_records
    enums = [kind for module in modules for kind in vars(module).values() if kind in IntEnum.__subclasses__()]
    return {
        "tables": {name: letter.decode() for name, letter in _letters(keys).items()},
        "letters": {kind.__name__: kind.__struct_config__.tag for kind in get_args(letter_records.Letter)},
        "parts": {name: letter.decode() for name, letter in _letters(task_records).items()},
        **{kind.__name__: {member.name: member.value for member in kind} for kind in enums},
        **{kind.__name__: list(map(_field, msgspec.structs.fields(kind))) for kind in _record_classes()},
    }


def _field(field):
    kind = field.type.__name__ if isinstance(field.type, type) else re.sub(r"\w+\.", "", str(field.type))
    if field.required:
        return f"{field.name}: {kind}"
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return f"{field.name}: {kind} = {msgspec.json.encode(default).decode()}"
