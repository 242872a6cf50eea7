"""Steps relays: a second way to schedule a relay's Cells.

A run's inputs and hooks go through the same inboxes, leases and retries as a flow's, with the run's id as a tag.
`notes` writes down what becomes of them, and at the end of the turn `progress` decides what each run does next.
"""
