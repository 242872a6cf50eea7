"""How the commands look in a pipe and on a terminal, and what they load."""

import io
import re
import subprocess
import sys

import pytest
from rich.console import Console

from support.cluster import clean_environment
from support.errands import Errand, tasks_reach
from support.forms import app_of, parked_cell
from support.headlines import HEADLINES
from tasuki import App, NonRetryable
from tasuki_cli.admin import screen, wording
from tasuki_proto.tracebacks import headline

NASTY = "[red]x[/nope]:smile:\x1b]0;t\x07\x9b2J\r\u202e"
COLOUR = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture
def terminal(monkeypatch):
    def of_width(width):
        monkeypatch.setattr(screen, "_console", lambda: Console(force_terminal=True, width=width))

    return of_width


@pytest.mark.parametrize("width", [None, 200, 30])
async def test_users_text_is_only_text(embedded, counter, tasuki, terminal, width):
    async def before(input, ctx):
        if input.get("bad"):
            raise NonRetryable(NASTY)

    client = await embedded.start(app_of(counter(before=before, on_failure="hold")), App(Errand()))
    await client.send_many("r", [{"k": NASTY, "bad": True}] * 2)
    await parked_cell(client, "handler.non_retryable")
    await client.admin.release_cell("r", "node", NASTY, skip=True)
    await parked_cell(client, "handler.non_retryable")
    await client.start("errand", {"raise": NASTY}, id=NASTY)
    await tasks_reach(client, waiting=1)
    if width:
        terminal(width)
    lists = "status", "why r", "relay show r", "cell list r node", "dead list r", "dead show r 1", "task list"
    for words in [
        *map(str.split, lists),
        *([*each.split(), NASTY] for each in ("cell show r node", "task show", "task tree")),
    ]:
        printed = (await tasuki(*words)).stdout
        assert "[red]x[/nope]:smile:" in printed, words
        assert (COLOUR.sub("", printed) if width else printed).replace("\n", "").isprintable(), words
        assert not re.search("[\x00-\x09\x0b-\x1f\x80-\x9f]", (await tasuki(*words, "--json")).stdout)


@pytest.mark.parametrize(("message", "line"), HEADLINES.items())
def test_an_error_in_a_table_says_what_was_raised(message, line):
    assert wording.one_line("code", message) == f"code: {line}"
    assert headline(line) == line


async def test_a_list_of_tasks_shows_the_start_of_an_error_of_several_lines(embedded, tasuki):
    client = await embedded.start(App(Errand()))
    await client.start("errand", {"raise": "404 Not Found\nSee the manual."})
    await tasks_reach(client, waiting=1)
    assert "404 Not Found" in (await tasuki("task", "list")).stdout


@pytest.mark.parametrize("width", [20, 60, 80, 100, 200])
def test_a_table_fits_the_terminal_and_cuts_no_id(monkeypatch, width):
    console = Console(file=io.StringIO(), force_terminal=True, width=width)
    monkeypatch.setattr(screen, "_console", lambda: console)
    columns = [screen.Column("id", str), screen.Column("n", len), screen.Column("note", lambda _: "word " * 20, True)]
    columns.insert(1, screen.Column("at", lambda _: "minor" * 4, is_minor=True))
    ids = ["a" * 50, "界" * 20]
    screen.table(columns, ids)
    printed = COLOUR.sub("", console.file.getvalue())
    assert all(id in printed for id in ids) and printed.count("word") == 40
    assert (printed.startswith("ID"), "minor" in printed) == (width >= 80, width not in (80, 100))
    assert width < 80 or max(map(len, printed.splitlines())) <= width


def test_help_loads_nothing_heavy():
    code = "import sys; from tasuki_cli.main import cli; cli(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"grpc", "rich", "msgspec", "tasuki", "asyncio"} & set(loaded.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("typed", "offered"), [("relay dr", "drop-node drop-reader"), ("task list --status b", "blocked")]
)
def test_the_shell_completes(typed, offered):
    words = {"COMP_WORDS": f"tasuki {typed}", "COMP_CWORD": str(len(typed.split()))}
    environment = clean_environment(_TASUKI_COMPLETE="complete_bash", **words)
    done = subprocess.run([sys.executable, "-m", "tasuki_cli"], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == offered.split()
