"""An OTLP receiver over gRPC that accepts everything and keeps nothing. Its argument is the address."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

SERVICES = "trace.v1.TraceService", "metrics.v1.MetricsService"

if __name__ == "__main__":
    export = {"Export": grpc.unary_unary_rpc_method_handler(lambda request, context: b"")}
    handlers = [grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{s}", export) for s in SERVICES]
    server = grpc.server(ThreadPoolExecutor(1), handlers)
    server.add_insecure_port(sys.argv[1])
    server.start()
    server.wait_for_termination()
