"""The contract between controller, hosts and clients: messages, limits, errors and the rules both ends check."""
