"""The HTTP API. Like the gRPC services, it only carries requests to the shell."""
