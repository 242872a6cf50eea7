import os
import signal
import subprocess
from functools import partial

import pytest

from support.cluster import TASUKI, clean_environment, wait_until


@pytest.fixture
def tasuki(cluster, workspace):
    cluster.start_controller()
    cluster.start_host("sums.py:many")
    return cluster.run


def test_a_file_is_sent_once_and_read_from_a_cursor(tasuki, write):
    sent = tasuki("send", "sums", write(1, 2))
    assert (sent.returncode, sent.stdout) == (0, "") and "sent 2 inputs to sums" in sent.stderr
    assert "sent 0 inputs" in tasuki("send", "sums", "in.jsonl").stderr
    assert tasuki("call", "sums", '{"n": 4}').stdout == "7\n"
    assert [tasuki("read", "sums", "--reader", "me").stdout for _ in range(2)] == ["1\n3\n7\n", ""]
    assert tasuki("read", "sums", "out", "--start", 2, "--records").stdout == '{"offset":2,"key":null,"value":7}\n'


def test_follow_prints_values_as_they_come_with_escapes_as_text(tasuki, cluster):
    follower = cluster.spawn("read", "echo", "--follow", TASUKI_CONTROLLER=cluster.address)
    assert tasuki("call", "echo", "-5").stdout == "-5\n"
    tasuki("send", "echo", "-", input='{"text": "\\u001b[2J\\u009b é"}\n')
    wait_until(lambda: follower.log.count("\n") == 2)
    follower.send_signal(signal.SIGINT)
    assert follower.wait() == 130
    assert follower.log.strip() == '-5\n{"text":"\\u001b[2J\\u009b é"}'


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
def test_a_stdout_that_cannot_take_the_output_causes_no_traceback(tasuki, cluster):
    tasuki("call", "sums", '{"n": -1, "note": "\\u65e5"}')
    command = [*TASUKI, "dead", "list", "sums", "--controller", cluster.address]
    run = partial(subprocess.run, command, stderr=subprocess.PIPE, env=clean_environment(PYTHONIOENCODING="latin-1"))
    assert rb"negative: \u65e5" in run(stdout=subprocess.PIPE).stdout
    with open("/dev/full", "w") as full:
        done = run(stdout=full)
    assert (done.returncode, done.stderr) == (1, b"error: cannot write the output: No space left on device.\n")


def test_a_failure_is_an_error_with_its_code_and_exit_1(tasuki):
    for arguments, words in [
        (("call", "sums", '{"n": -1}'), "handler.non_retryable"),
        (("call", "sums", "{n: 1}"), "request.invalid: the input is not JSON"),
        (("send", "nope", "sums.py"), "relay.not_found"),
        (("read", "sums", "nope"), "output.not_found"),
    ]:
        result = tasuki(*arguments)
        assert (result.returncode, result.stdout) == (1, "") and result.stderr.startswith(f"error: {words}")
