import io
import json

import msgspec
import pytest

from tasuki_cli.files import ReadOptions, read_records
from tasuki_proto.errors import TasukiError


class Pipe(io.RawIOBase):
    """Delivers one piece for each read, and cannot seek."""

    def __init__(self, pieces):
        self.pieces = iter(pieces)

    def read1(self, size):
        return next(self.pieces, b"")


class Reader:
    """Reads every sample whole and a few bytes at a time, and insists on the same outcome."""

    pipe = Pipe

    def outcome(self, data, kind=None, name="in.csv", **options):
        data = data.encode() if isinstance(data, str) else data
        schemas = [] if kind is None else kind if isinstance(kind, list) else [msgspec.json.schema(kind)]
        steps = (1, 7) if len(data) < 2000 else (4099,)
        pipes = [Pipe([data[at : at + step] for at in range(0, len(data), step)]) for step in steps]
        (records, error), *others = [
            self._read(stream, name, schemas, options) for stream in (io.BytesIO(data), *pipes)
        ]
        for other_records, other_error in others:
            assert other_records == records
            assert (other_error and other_error.code) == (error and error.code)
        return records, error

    def raw(self, *args, **options):
        records, error = self.outcome(*args, **options)
        assert error is None
        return records

    def __call__(self, *args, **options):
        return [json.loads(record) for record in self.raw(*args, **options)]

    def refusal(self, *args, **options):
        return str(self.outcome(*args, **options)[1])

    def _read(self, stream, name, schemas, options):
        records = []
        try:
            for batch in read_records(stream, name, schemas, ReadOptions(**options)):
                assert 0 < len(batch) <= 4096
                records += batch
        except TasukiError as error:
            return records, error
        return records, None


@pytest.fixture
def read():
    return Reader()
