"""The contract between controller, hosts and clients: messages, limits, errors and the rules both ends check."""

import os

# gRPC reads this once, as it loads, and would otherwise write a line to stderr each time a connection ends.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
