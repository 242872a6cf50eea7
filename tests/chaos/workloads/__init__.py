"""The workloads. Each is a module with these names:

- `NAME`, and `PARTS`: the relays and tasks that hosts run for it.
- `step(actor, chance)`, which each client begins `STEPS_PER_SECOND` times a second.
- `observe(client, gateway)`, which reads what is there at the end, and `figures(found)`, which counts it.
- `check(ops, found)`, which yields the anomalies.
- `REFUSALS`, if some of its requests are meant to raise: their codes.
"""

from chaos.workloads import alarms, crews, ledger, orders, purses, trees, windows

WORKLOADS = ledger, purses, alarms, windows, orders, crews, trees
