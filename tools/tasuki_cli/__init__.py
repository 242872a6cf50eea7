"""The `tasuki` command. `main` declares it, and imports the rest only when a command runs, to start quickly."""
