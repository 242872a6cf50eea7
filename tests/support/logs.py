"""A Cell as a host runs and restores it, with no controller."""

from contextlib import contextmanager

from tasuki.definition import define
from tasuki_host import journals
from tasuki_proto.v1 import host_pb2 as pb


class LoggedCell:
    def __init__(self, tasklet):
        self.entries, self.change_seq = [], 0
        self.serve(tasklet)

    def serve(self, tasklet):
        self.definition = define(tasklet)
        self.live = self.restored()

    def restored(self):
        return journals.restore(self.definition, "", self.entries, self.change_seq)

    @contextmanager
    def attempt(self, commit=True):
        self.live.log = records = []
        yield self.live
        self.live.log = None
        if commit:
            self.live.undo.clear()
            self.change_seq += len(records)
            self.entries.append(self._entry(pb.RECORD_KIND_CHANGES, b"".join(records)))
        elif not self.live.rollback():
            self.live = self.restored()

    def apply(self, *changes, commit=True):
        with self.attempt(commit) as journal:
            for change in changes:
                journal.apply(change)

    def compact(self):
        self.entries = [self._entry(pb.RECORD_KIND_SNAPSHOT, self.live.snapshot())]

    def _entry(self, kind, data):
        return journals.Entry(kind, self.definition.schema_version, self.change_seq, data)
