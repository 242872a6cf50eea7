"""Clients in whole programs: scripts, forked workers and handlers."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress

import pytest

from support.cluster import clean_environment


@pytest.fixture
def script(jobs, cluster):
    """Runs a program that must succeed and say nothing on stderr. Returns the words that it printed."""
    jobs.start()

    def run(source, first=""):
        program = f"import asyncio, os, sys\n{first}\nfrom tasuki import *\n" + textwrap.dedent(source)
        environment = clean_environment(TASUKI_CONTROLLER=cluster.address)
        for inherited in "GRPC_VERBOSITY", "GRPC_ENABLE_FORK_SUPPORT":
            environment.pop(inherited, None)
        command, pipes = [sys.executable, "-c", program], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, env=environment, start_new_session=True, **pipes) as process:
            try:
                printed, complaints = process.communicate(timeout=40)
            except BaseException:
                # With any workers that it has forked.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        assert (process.returncode, complaints) == (0, "")
        return printed.split()

    return run


FORK_FOUR = """
import warnings
warnings.filterwarnings("ignore", ".*use of fork.*")

def fork_four(work):
    children = []
    for _ in range(4):
        if not (pid := os.fork()):
            try:
                work()
                os.write(1, b"sent ")
            except TasukiError as error:
                assert "spawn" in error.message
                os.write(1, f"{error.code} ".encode())
            sys.exit(0)
        children.append(pid)
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 4
"""


def test_a_client_made_before_a_fork_works_in_each_worker(script, jobs):
    source = """
client = SyncClient()
fork_four(lambda: client.send("def", {"key": "a"}))
"""
    assert script(FORK_FOUR + source) == ["sent"] * 4
    assert jobs.totals("def") == {"a": 4}


def test_a_sync_client_used_before_a_fork_refuses_in_each_worker_and_goes_on_in_the_parent(script, jobs):
    source = """
client = SyncClient()
client.send("def", {"key": "a"})
fork_four(lambda: client.send("def", {"key": "a"}))
fork_four(lambda: SyncClient().send("def", {"key": "a"}))
client.send("def", {"key": "a"})
"""
    assert script(FORK_FOUR + source) == ["client.forked"] * 8
    assert jobs.totals("def") == {"a": 2}


def test_a_client_used_before_a_fork_refuses_in_each_worker_and_goes_on_in_the_parent(script, jobs):
    source = """
client, loop = Client(), asyncio.new_event_loop()
loop.run_until_complete(client.send("def", {"key": "a"}))
fork_four(lambda: asyncio.run(client.send("def", {"key": "a"})))
fork_four(lambda: loop.run_until_complete(client.send("def", {"key": "a"})))
loop.run_until_complete(client.send("def", {"key": "a"}))
loop.run_until_complete(client.close())
"""
    assert script(FORK_FOUR + source) == ["client.forked"] * 8
    assert jobs.totals("def") == {"a": 2}


@pytest.mark.slow
def test_both_clients_share_a_process_quietly(script, jobs):
    script("""
        def blocking():
            for _ in range(200):
                shared.call("def", {"key": "sync"})

        async def main():
            async with Client() as client:
                thread = asyncio.create_task(asyncio.to_thread(blocking))
                for _ in range(200):
                    await client.call("def", {"key": "async"})
                await thread

        with SyncClient() as shared:
            asyncio.run(main())
            asyncio.run(main())
            blocking()
    """)
    assert jobs.totals("def") == {"sync": 600, "async": 400}


def test_a_script_that_never_closes_its_sync_client_exits_quietly_with_its_cursor_stored(script, jobs):
    script("""
        client = SyncClient()
        client.send_many("def", [{"key": "a"}] * 5)
        client.drain("def")
        for record in client.read("def", reader="script"):
            if record.offset == 3:
                break
    """)
    assert [record.offset for record in jobs.client.read("def", reader="script")] == [3, 4]


@pytest.mark.slow
def test_a_dropped_sync_client_closes_once_nothing_reads_from_it_and_an_exit_hook_can_use_another(script):
    source = """
        import atexit, gc, time
        kept = SyncClient()
        atexit.register(lambda: print(kept.call("def", {"key": "a"})[0]["total"]))
        kept.call("def", {"key": "a"})
        descriptors = len(os.listdir("/dev/fd"))
        for _ in range(5):
            SyncClient().call("def", {"key": "a"})
        cells = SyncClient().cells("def", "jobs")
        gc.collect()
        print(*(cell.key for cell in cells))
        while len(os.listdir("/dev/fd")) > descriptors:
            gc.collect()
            time.sleep(0.01)
    """
    assert script(source) == ["a", "7"]


@pytest.mark.slow
def test_the_background_thread_ends_before_the_interpreter_does_but_serves_a_later_exit_hook(script):
    source = """
        def last():
            print("tasuki-client" in [thread.name for thread in threading.enumerate()])
            with SyncClient() as client:
                print(len(client.admin.hosts()))
            # The thread has started again, and nothing would stop it.
            sys.stdout.flush()
            os._exit(0)

        SyncClient().admin.hosts()
    """
    assert script(source, first="import atexit, threading; atexit.register(lambda: last())") == ["False", "1"]


def test_ctrl_c_ends_a_wait_and_the_client_goes_on(script):
    source = """
        import signal
        client = SyncClient()
        client.drain("def")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2, 0)
            next(client.read("def", follow=True))
        except KeyboardInterrupt:
            print(client.call("def", {"key": "a"})[0]["total"])
    """
    assert script(source) == ["1"]


def test_a_script_that_never_closes_its_client_exits_quietly(script):
    source = """
        async def main():
            print((await Client().call("def", {"key": "a"}))[0]["total"])

        asyncio.run(main())
        asyncio.run(main())
    """
    assert script(source) == ["1", "2"]


def test_a_handler_can_use_a_sync_client(jobs):
    host = jobs.start()
    for round in range(1, 6):
        answers = jobs.client.call("def", {"key": "a", "do": "ask"})
        assert [answer["total"] for answer in answers] == [round, 10 * round]
    host.terminate()
    assert host.wait(30) == 0
    assert "Traceback" not in host.log


def test_a_handler_can_fork(jobs, monkeypatch):
    monkeypatch.delenv("GRPC_ENABLE_FORK_SUPPORT", raising=False)
    jobs.start()
    _, *statuses = jobs.client.call("def", {"key": "a", "do": "fork"})
    assert statuses == [0] * 8
