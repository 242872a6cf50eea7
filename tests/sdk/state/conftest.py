import contextlib

import msgspec
import pytest

from tasuki.state import Journal, guard_heapq
from tasuki_proto.errors import TasukiError


@pytest.fixture(autouse=True, scope="session")
def guarded_heaps():
    guard_heapq()


@pytest.fixture(scope="session")
def running():
    """Gives the journal of a new Cell whose handler is running."""

    def start(cls):
        journal = Journal(cls.init_state(None))
        journal.log = []
        return journal

    return start


@pytest.fixture(scope="session")
def restored():
    """Gives the state folded from a journal's log, having checked that it and a snapshot match the live one."""

    def restore(journal):
        cls = type(journal.state)
        folded = Journal(cls.init_state(None))
        assert folded.fold(b"".join(journal.log)) == len(journal.log)
        snapshot = Journal(cls.state_from_json(msgspec.json.decode(journal.to_json())))
        assert folded.to_json() == snapshot.to_json() == journal.to_json()
        assert repr(folded.state) == repr(snapshot.state) == repr(journal.state)
        return folded.state

    return restore


@pytest.fixture(scope="session")
def refused():
    @contextlib.contextmanager
    def expect(code, *words):
        with pytest.raises(TasukiError) as caught:
            yield
        assert caught.value.code == code
        for word in words:
            assert word in caught.value.message

    return expect
