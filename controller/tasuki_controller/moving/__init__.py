"""Moves a store into a new cluster. `importing` has the steps, and `splitting` says what goes where."""
