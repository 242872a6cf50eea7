"""Runs the commands in docs/cluster.md, with two controllers and a PostgreSQL on loopback for the machines it names."""

import json
import re
import shlex
import shutil

import pytest

from support import ledger_app
from support.cluster import ROOT, TASUKI, output_of, wait_until
from support.postgres import needs_postgres
from tasuki import SyncClient

pytestmark = [needs_postgres, pytest.mark.slow]

BLOCKS = re.findall(r"^```bash\n(.*?)^```", (ROOT / "docs/cluster.md").read_text(), re.MULTILINE | re.DOTALL)


def test_the_commands_start_a_cluster_and_renew_it(url, machines, tmp_path):
    addresses = ",".join(machine.address for machine in machines)
    controller, host, status, renew = "".join(BLOCKS).splitlines()

    def on(machine, line):
        here = {
            "data": str(machine.directory / "data"),
            "app.py": shutil.copy(ledger_app.__file__, tmp_path / "app.py"),
            "postgresql://tasuki@db1,db2/tasuki": url,
            "10.0.0.1:7411": machine.address,
            "a:7411,b:7411": addresses,
        }
        program, *words = shlex.split(line)
        assert program == "tasuki" and all(word in here for word in words if ":" in word)
        return [here.get(word, word) for word in words]

    def is_shared_out():
        found = json.loads(output_of(*TASUKI, *on(machines[0], status), "--json"))
        return [len(each["shards"]) for each in found["controllers"]] == [2, 2] and found["id"]

    def start():
        controllers = [machine.spawn(*on(machine, controller)) for machine in machines]
        for each in controllers:
            each.wait_for_log("listening on")
        return controllers, wait_until(is_shared_out)

    def pay():
        with SyncClient(addresses) as client:
            return client.call("ledger", {"payer": "ann", "payee": "shop", "amount": 5})

    controllers, old = start()
    machines[0].spawn(*on(machines[0], host)).wait_for_log("is attached")
    assert pay() == [["ann", 5, 1, 1]]
    printed = output_of(*TASUKI, *on(machines[0], status))
    assert all(machine.address in printed for machine in machines)

    for each in controllers:
        each.kill9()
    printed = output_of(*TASUKI, *on(machines[0], renew))
    _, new = start()
    assert new != old and new in printed
    assert pay() == [["ann", 5, 2, 2]]
