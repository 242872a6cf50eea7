"""How conversations are named, in the same way at both ends."""

# What a task's id is prefixed with, to name the conversation that it gets when it is given none.
OWN_CONVERSATION = "task:"
