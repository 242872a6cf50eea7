"""An OTLP receiver on loopback, for gRPC and HTTP."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.cluster import wait_until
from tasuki_proto import transport


@dataclass
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str


def _service(resource):
    return next(each.value.string_value for each in resource.attributes if each.key == "service.name")


def _body(request):
    if length := request.headers["content-length"]:
        return request.rfile.read(int(length))
    # Node's exporter sends chunks.
    body = b""
    while size := int(request.rfile.readline(), 16):
        body += request.rfile.read(size + 2)[:size]
    request.rfile.readline()
    return body


class Receiver:
    def __init__(self):
        self.spans, self.metrics = [], {}
        takers = {"/v1/traces": self._take_spans, "/v1/metrics": self._take_metrics}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                takers[self.path](_body(self))
                self.send_response(200)
                self.send_header("content-length", "0")
                self.end_headers()

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        transport.prepare_process()
        handlers = [
            grpc.method_handlers_generic_handler(
                f"opentelemetry.proto.collector.{name}", {"Export": grpc.unary_unary_rpc_method_handler(take)}
            )
            for name, take in [
                ("trace.v1.TraceService", self._take_spans),
                ("metrics.v1.MetricsService", self._take_metrics),
            ]
        ]
        self._grpc = grpc.server(ThreadPoolExecutor(2), handlers, options=[("grpc.so_reuseport", 0)])
        ports = {"grpc": self._grpc.add_insecure_port("127.0.0.1:0"), "http/protobuf": self._http.server_port}
        self.endpoints = {protocol: f"http://127.0.0.1:{port}" for protocol, port in ports.items()}
        self._grpc.start()

    def _take_spans(self, body, context=None):
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scoped in group.scope_spans for span in scoped.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                self.spans.append(Span(_service(group.resource), span.name, *ids))
        return b""

    def _take_metrics(self, body, context=None):
        for group in ExportMetricsServiceRequest.FromString(body).resource_metrics:
            self.metrics |= {metric.name: metric for scoped in group.scope_metrics for metric in scoped.metrics}
        return b""

    def wait_for(self, *names):
        wait_until(lambda: set(names) <= {span.name for span in self.spans})

    def close(self):
        self._grpc.stop(None).wait()
        self._http.shutdown()
        self._http.server_close()
