"""Every release opens the data that any earlier one wrote. See docs/formats.md before changing anything here."""

import json
import re
import shutil
from importlib import import_module
from pathlib import Path

import msgspec
import pytest

from formats import inventory
from formats.stage import harness_on, to_json
from tasuki_controller.core.keys import FORMAT_VERSION

ADVICE = "what is stored has changed, which needs a new format. See docs/formats.md"


class Sample:
    def __init__(self, version, directory):
        self.home = Path(__file__).parent / f"v{version}"
        self.app, self.story = (import_module(f"formats.v{version}.{name}") for name in ("app", "story"))
        self.expected = json.loads((self.home / "expected.json").read_bytes())
        self.copy = shutil.copytree(self.home / "data", directory)
        self.outside = self.app.Outside()

    def opened(self):
        return harness_on(self.copy, self.app.build(self.outside, doubles=False), self.story.END)


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def sample(request, tmp_path):
    return Sample(request.param, tmp_path / "data")


@pytest.fixture
def newest(tmp_path):
    return Sample(FORMAT_VERSION, tmp_path / "data")


def as_recorded(found, recorded):
    """As JSON data, without the fields that results have gained since the recording."""
    if isinstance(found, msgspec.Struct):
        found = {name: value for name, value in msgspec.structs.asdict(found).items() if name in (recorded or ())}
    if isinstance(found, dict) and isinstance(recorded, dict):
        return {name: as_recorded(value, recorded.get(name)) for name, value in found.items()}
    if isinstance(found, list) and isinstance(recorded, list) and len(found) == len(recorded):
        return list(map(as_recorded, found, recorded))
    return json.loads(to_json(found))


async def test_everything_reads_back(sample):
    async with sample.opened() as h:
        assert as_recorded(await sample.story.read(h), sample.expected["reads"]) == sample.expected["reads"]


async def test_unfinished_work_ends_rightly_under_the_idempotency_keys_that_it_had(sample):
    async with sample.opened() as h:
        await sample.story.finish(h, sample.outside)
    keys = {purpose: sorted(keys) for purpose, keys in sample.outside.keys.items()}
    assert keys == sample.expected["keys"]
    assert len({key for [key] in keys.values()}) == len(keys)


async def test_the_real_controller_serves_it_on_any_date(sample, embedded):
    assert embedded.directory == sample.copy
    await sample.story.values_are_whole(await embedded.start(sample.app.build(sample.outside)))


def test_the_newest_holds_every_table_part_and_record_and_all_decode(newest):
    assert inventory.held_in(newest.copy) == inventory.storable(), ADVICE


def test_records_have_the_fields_that_the_newest_was_made_with(newest):
    assert inventory.layout() == json.loads((newest.home / "layout.json").read_bytes()), ADVICE


def test_some_records_are_only_in_a_table_and_some_only_in_the_log(sample):
    whole = inventory.contents(sample.copy)
    [log] = sample.copy.rglob("*.log")
    log.write_bytes(b"")
    table = inventory.contents(sample.copy)
    kept, added, deleted = table.items() & whole.items(), whole.keys() - table.keys(), table.keys() - whole.keys()
    assert min(len(kept), len(added), len(deleted)) > 0


def test_it_names_no_machine(sample):
    [table] = sample.copy.rglob("*.sst")
    assert b"host.identity" not in table.read_bytes()
    assert set(re.findall(rb'File "(.*?)"', b"".join(inventory.contents(sample.copy).values()))) == {b"app.py"}
