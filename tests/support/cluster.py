"""Controllers and hosts as real processes, started through the `tasuki` command."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from support.ports import held_address

ROOT = Path(__file__).resolve().parents[2]
TASUKI = [sys.executable, "-m", "tasuki_cli"]


def clean_environment(**more):
    """Controllers run side by side, so none may take the default HTTP port."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TASUKI_")}
    return inherited | {"TASUKI_HTTP": "off"} | more


def wait_until(probe, seconds=30):
    """Wait until a probe gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result


def output_of(*command, cwd=None, **environment):
    """What a command prints. It must succeed, with nothing on stderr."""
    done = subprocess.run(command, cwd=cwd, env=clean_environment(**environment), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


class Process(subprocess.Popen):
    def __init__(self, arguments, log, environment, program=TASUKI):
        self.log_path = log
        with log.open("wb") as file:
            super().__init__([*program, *map(str, arguments)], stdout=file, stderr=file, env=environment)

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, pattern):
        def probe():
            ended = self.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, f"the process ended without saying {pattern!r}:\n{self.log}"
            return match

        return wait_until(probe)

    def kill9(self):
        self.send_signal(signal.SIGKILL)
        self.wait()


class Cluster:
    def __init__(self, directory):
        self.directory = directory
        self.address = "127.0.0.1:0"
        self.controller = None
        self.processes = []

    @contextmanager
    def holding_its_port(self):
        with held_address() as self.address:
            yield

    def spawn(self, *arguments, program=TASUKI, **environment):
        log = self.directory / f"{Path(arguments[0]).name}-{len(self.processes)}.log"
        self.processes.append(Process(arguments, log, clean_environment(**environment), program))
        return self.processes[-1]

    def start_controller(self, *flags, wait=True, **environment):
        """On a free port the first time, and on the same one after."""
        arguments = "controller", "--data", self.directory / "data", "--listen", self.address, *flags
        self.controller = self.spawn(*arguments, **environment)
        if wait:
            self.address = self.controller.wait_for_log(r"listening on (\S+),")[1]
        return self.controller

    def start_host(self, app, *flags, address=None, wait=True, **environment):
        host = self.spawn("host", app, "--controller", address or self.address, *flags, **environment)
        if wait:
            host.wait_for_log("is attached")
        return host

    def run(self, *arguments, **options):
        """Run a command to its end, against this controller."""
        environment = clean_environment(TASUKI_CONTROLLER=self.address)
        command = [*TASUKI, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60, **options)

    def close(self):
        for process in self.processes:
            process.kill9()
            # Pytest shows this if the test failed.
            print(f"--- {process.log_path.name}\n{process.log[-3000:]}")
