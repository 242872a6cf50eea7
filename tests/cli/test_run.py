import json
import re
import signal
import subprocess

import pytest

from support.cluster import ROOT, TASUKI, clean_environment


@pytest.fixture
def run(cluster, workspace):
    return lambda file, *flags, app="sums.py", **options: cluster.run("run", app, "--input", file, *flags, **options)


@pytest.fixture
def start(workspace):
    started = []

    def start(file, *flags):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [*TASUKI, "run", "sums.py", "--input", file, *flags]
        started.append(subprocess.Popen(command, text=True, env=clean_environment(), **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_the_example_runs(run):
    result = run(ROOT / "examples/flights.csv", app=ROOT / "examples/flights.py")
    assert result.returncode == 0
    assert {"origin": "HND", "flights": 3, "minutes": 48, "mean": 16} in map(json.loads, result.stdout.splitlines())
    assert re.fullmatch(r"flights: 8 inputs, 8 outputs, 0 dead letters in [\d.]+ s\n", result.stderr)


def test_stdout_has_only_outputs_whatever_the_app_prints(run):
    result = run("-", app="sums", input="N,Note\n1,noisy\n2,\n")
    assert (result.returncode, result.stdout) == (0, "1\n3\n")
    assert "from Python" in result.stderr and "from C" in result.stderr


def test_an_empty_file_is_no_inputs(run, write):
    result = run(write())
    assert (result.returncode, result.stdout) == (0, "") and "0 inputs" in result.stderr


def test_datetimes_are_read_from_a_table(run):
    table = "at,until\n2024-02-01 09:30,NA\n13/02/2024 10:00,2024-03-05\n"
    result = run("-", "--relay", "hours", "--null", "NA", "--date-order", "dmy", app="sums.py:many", input=table)
    assert result.stdout == "[2,9,null]\n[2,10,5]\n"


def test_it_stops_at_the_first_dead_letter_showing_the_row_and_the_traceback(run, write):
    result = run(write(1, {"n": -1, "note": "\x1b[2J\x9b"}, -2, {"n": 1, "note": "wait"}, 1))
    assert (result.returncode, result.stdout) == (1, "1\n")
    assert 'row: {"n":-1,' in result.stderr and "raise NonRetryable" in result.stderr
    assert "--keep-going" in result.stderr and '"n":-2' not in result.stderr
    assert r"negative: \x1b[2J\x9b" in result.stderr and not {"\x1b", "\x9b"} & set(result.stderr)


def test_keep_going_runs_the_rest_and_still_fails(run, write):
    result = run(write(1, *[-1] * 9, {"n": "x"}, 2), "--keep-going")
    assert (result.returncode, result.stdout) == (1, "1\n3\n")
    assert "12 inputs, 2 outputs, 10 dead letters" in result.stderr


def test_a_broken_line_ends_the_run_after_those_before_it(run):
    result = run("-", input='{"n": 1}\n{"n": \n{"n": 2}\n')
    assert (result.returncode, result.stdout) == (1, "1\n") and "line 2" in result.stderr


@pytest.mark.parametrize(("app", "words"), [("holding", "is held"), ("partial", "does not serve node elsewhere")])
def test_it_never_waits_for_what_cannot_happen(run, write, app, words):
    result = run(write(1, -1), "--keep-going", app=f"sums.py:{app}")
    assert result.returncode == 1 and words in result.stderr


def test_data_keeps_state_and_a_run_prints_only_its_own_outputs(run, write):
    assert run(write(1, -1, 2), "--data", "kept", "--keep-going").stdout == "1\n3\n"
    repeat = run("in.jsonl", "--data", "kept")
    assert (repeat.returncode, repeat.stdout) == (0, "")
    assert "skipping 3 records" in repeat.stderr and "from before: 1 dead letter" in repeat.stderr
    assert run("in.jsonl", "--data", "kept", "--again", "--keep-going").stdout == "4\n6\n"


def test_runs_that_stop_early_print_each_output_once_between_them(run, write):
    file = write(-1, *[1] * 30_000)
    printed = run(file, "--data", "kept").stdout + run(file, "--data", "kept").stdout
    assert printed.split() == [str(n) for n in range(1, 30_001)]


def test_ctrl_c_stops_cleanly_and_the_next_run_goes_on(start, run, write, workspace):
    process = start(write(1, {"n": 2, "note": "wait"}, 3), "--data", "kept")
    assert process.stdout.readline() == "1\n"
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (130, "") and "interrupted" in stderr and "Traceback" not in stderr
    (workspace / "go").touch()
    assert run("in.jsonl", "--data", "kept").stdout == "3\n6\n"


def test_stdin_streams_and_a_closed_stdout_ends_the_run_quietly(start):
    process = start("-")
    print('{"n": 1}', file=process.stdin, flush=True)
    assert process.stdout.readline() == "1\n"
    process.stdout.close()
    print('{"n": 1}', file=process.stdin, flush=True)
    assert (process.wait(), process.stderr.read()) == (1, "")


@pytest.mark.parametrize(
    ("app", "flags", "words"),
    [
        ("sums.py:many", [], "--relay: sums, hours, echo"),
        ("sums.py", ["--output", "nope"], "--output: out"),
        ("sums.py", ["--input", "missing.csv"], "file.unreadable"),
        ("sums.py", ["--data", "sums.py"], "sums.py"),
    ],
)
def test_a_mistake_is_one_line_that_says_what_to_do(run, write, app, flags, words):
    result = run(write(1), *flags, app=app)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr and result.stderr.count("\n") == 1
