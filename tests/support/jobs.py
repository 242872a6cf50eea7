"""The test's side of `jobs_app`: starts its hosts, opens its gates and reads its notes."""

import json
import threading
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.cluster import wait_until
from tasuki import SyncClient, TasukiError

APP = Path(__file__).with_name("jobs_app.py")

both_kinds = pytest.mark.parametrize("relay", ["def", "async"])


def in_background(function, *arguments, **options):
    """Unlike an executor's, this thread cannot keep a failed test from ending."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Jobs:
    def __init__(self, cluster):
        self.cluster = cluster
        self.client = SyncClient(cluster.address)
        self._notes = cluster.directory / "notes"
        self._notes.touch()

    def start(self, *flags, lease_seconds=6, **options):
        """Start the controller and one host, which is returned."""
        host = self.start_host(*flags, wait=False, **options)
        self.cluster.start_controller("--lease-seconds", lease_seconds)
        host.wait_for_log("is attached")
        return host

    def start_host(self, *flags, address=None, wait=True, **settings):
        settings |= {"directory": self.cluster.directory, "controller": self.cluster.address}
        environment = {f"JOBS_{name.upper()}": str(value) for name, value in settings.items()}
        return self.cluster.start_host(APP, *flags, address=address, wait=wait, **environment)

    def restart_controller(self):
        self.cluster.controller.kill9()
        self.cluster.start_controller()

    def open(self, gate="gate"):
        (self.cluster.directory / gate).touch()

    def notes(self, event, key=None):
        entries = [SimpleNamespace(**json.loads(line)) for line in self._notes.read_text().split("\n")[:-1]]
        return [entry for entry in entries if entry.event == event and key in (None, entry.key)]

    def wait_for(self, event, key=None, count=1):
        wait_until(lambda: len(self.notes(event, key)) >= count)
        return self.notes(event, key)

    def call(self, relay, key, **job):
        [answer] = self.client.call(relay, {"key": key} | job, timeout=60)
        return SimpleNamespace(**answer)

    def outputs(self, relay):
        self.client.drain(relay)
        return [SimpleNamespace(key=record.key, **record.value) for record in self.client.read(relay)]

    def totals(self, relay):
        def read():
            try:
                return {cell.key: cell.state["total"] for cell in self.client.cells(relay, "jobs")}
            except TasukiError as error:
                # The host may be on its way back.
                if error.code != "host.unavailable":
                    raise

        self.client.drain(relay)
        return wait_until(read)

    def dead_letters(self, relay):
        self.client.drain(relay)
        return list(self.client.dead_letters(relay))
