"""The web console: static files, which use the RPCs over HTTP."""
