from contextlib import closing

from support import typescript
from support.cluster import ROOT, Cluster, wait_until
from support.otlp import Receiver
from tasuki import SyncClient

EXAMPLE = ROOT / "examples/polyglot"

PRINTED = """\
Dear c7, your order is on its way.
Dear c7, your order was refunded (ship.no_carrier).
{ left: 9 } { cents: 450 }
"""
# Each span's service and name, with its parent's name.
SPANS = {
    ("client", "visit", None),
    ("controller", "start_task checkout", "visit"),
    ("python", "phase checkout/Begin", "start_task checkout"),
    ("python", "run purchases/reserve", "phase checkout/Begin"),
    ("typescript", "run purchases/charge", "phase checkout/Begin"),
    ("python", "run purchases/ship", "phase checkout/Begin"),
    ("typescript", "compensate purchases/charge", "phase checkout/Begin"),
    ("python", "compensate purchases/reserve", "phase checkout/Begin"),
    ("python", "phase checkout/Placed", "start_task checkout"),
    ("typescript", "phase letter/Write", "phase checkout/Placed"),
    ("python", "phase checkout/Mailed", "start_task checkout"),
}


@typescript.needs_node
def test_a_saga_and_a_task_span_both_languages_in_one_trace(tmp_path):
    with closing(Receiver()) as receiver, closing(Cluster(tmp_path)) as cluster:

        def exporting(service):
            return {
                "OTEL_SERVICE_NAME": service,
                "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.endpoints["http/protobuf"],
                "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
                "OTEL_METRICS_EXPORTER": "none",
                "OTEL_BSP_SCHEDULE_DELAY": "20",
                "no_proxy": "*",
            }

        cluster.start_controller(**exporting("controller"))
        cluster.start_host(EXAMPLE / "shop.py", **exporting("python"))
        typescript.start_host(cluster, EXAMPLE / "shop.ts", **exporting("typescript"))
        assert typescript.run(EXAMPLE / "checkout.ts", cluster.address, **exporting("client")) == PRINTED

        with SyncClient(cluster.address) as client:
            [undone] = client.admin.runs("purchases", "compensated")
            history = [(step.action, step.node) for step in client.get_run("purchases", undone.id).history]
        assert history == [("run", "reserve"), ("run", "charge"), ("compensate", "charge"), ("compensate", "reserve")]

        # The visit, eight for each order, and two compensations.
        wait_until(lambda: len(receiver.spans) >= 19)
        names = {span.id: span.name for span in receiver.spans}
        assert {(span.service, span.name, names.get(span.parent)) for span in receiver.spans} == SPANS
        assert len({span.trace for span in receiver.spans}) == 1
