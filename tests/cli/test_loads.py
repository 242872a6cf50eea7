import pytest

from support.embedded import refused, values_of
from tasuki import App, Relay, Tasklet, TasukiError
from tasuki_cli import loads
from tasuki_cli.files import ReadOptions


class Numbers(Tasklet, name="numbers"):
    def run(self, input: dict[str, int | str | None], state, ctx):
        ctx.emit(input["n"])


@pytest.fixture
async def load(embedded, workspace):
    """Loads a file, and returns the numbers that this added to the relay."""
    client = await embedded.start(App(Relay.flow("r", Numbers())))

    async def load(name, again=False, **options):
        before = len(await values_of(client, "r"))
        await loads.load(client.operations, "r", loads.File(name, ReadOptions(**options), again), loads.Tally())
        return await values_of(client, "r", start=before)

    return load


async def test_the_same_file_counts_once_and_says_so(load, write, capsys):
    assert await load(write(1, 1, 2)) == [1, 1, 2]
    assert await load("in.jsonl") == []
    assert "skipping 3 records" in capsys.readouterr().err


async def test_again_sends_it_anew_each_time(load, write):
    assert [await load(write(1, 2), again) for again in (True, True, False, True)] == [[1, 2], [1, 2], [], [1, 2]]


async def test_a_grown_file_sends_only_what_is_new(load, write):
    assert [await load(write(*range(count))) for count in (1, 3, 3, 4)] == [[0], [1, 2], [], [3]]


async def test_a_moved_file_is_recognised(load, write):
    await load(write(1, 2))
    assert await load(write(1, 2, name="moved.jsonl")) == []


async def test_another_file_that_starts_the_same_is_new(load, write):
    await load(write(1, 2))
    assert await load(write(1, 2, 3, name="other.jsonl")) == [1, 2, 3]


async def test_a_load_cut_short_resumes_once_the_file_is_mended(load, write, workspace, embedded):
    path = workspace / write(*range(5000))
    whole = path.read_text()
    path.write_text(whole.replace('{"n": 4500}', '{"n": 4500'))
    with pytest.raises(TasukiError, match=r"line 4,?501"):
        await load(path.name)
    path.write_text(whole)
    await load(path.name)
    assert await values_of(embedded.client, "r") == list(range(5000))


@pytest.mark.parametrize("changed", [(1, 9, 3, 4), (1, 2)])
async def test_a_file_whose_loaded_part_has_changed_is_refused(load, write, changed):
    await load(write(1, 2, 3))
    with refused("file.changed", "--again"):
        await load(write(*changed))
    assert await load("in.jsonl", again=True) == list(changed)
    assert await load("in.jsonl") == []


async def test_a_replaced_file_is_new_and_says_so(load, write, capsys):
    await load(write(1, 2))
    assert await load(write(3, 2)) == [3, 2]
    assert "all of it is new" in capsys.readouterr().err


async def test_the_same_file_read_another_way_is_not_counted_twice(load, workspace):
    (workspace / "in.csv").write_text("n,note\n1,NA\n2,x\n")
    await load("in.csv")
    with refused("file.changed"):
        await load("in.csv", nulls=("NA",))
