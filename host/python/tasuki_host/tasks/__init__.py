"""Runs tasks' phases.

`desk` and `reservation` have no I/O, so the simulator runs them; `scheduler` is asyncio's part.
"""
