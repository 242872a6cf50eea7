import os
import pty
import subprocess

from support.cluster import TASUKI, clean_environment


def test_on_a_terminal_a_bar_counts_the_inputs_that_have_run(write, workspace):
    file = write(1, {"n": 1, "note": "wait"}, name="[red]\x1b[2J.jsonl")
    screen, terminal = pty.openpty()
    command, environment = [*TASUKI, "run", "sums.py", "--input", file], clean_environment(TERM="xterm", COLUMNS="120")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        try:
            while b"50%" not in shown:
                shown += os.read(screen, 4096)
        finally:
            (workspace / "go").touch()
        assert process.stdout.read() == b"1\n2\n"
    os.close(screen)
    assert rb"[red]\x1b[2J.jsonl" in shown
