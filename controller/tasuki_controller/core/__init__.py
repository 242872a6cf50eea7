"""The controller's decisions, as a deterministic state machine with no I/O, clock or randomness.

`model` holds the state. Every other module is one group of operations on it, and `machine` runs them in turns.
"""
