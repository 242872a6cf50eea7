"""The real core, host and client in one process, joined in memory and run on virtual time.

`clients` is what tests use, and `rig` puts the parts together. `timekeeper` has the rule for when the clock moves.
"""
