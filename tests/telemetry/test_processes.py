"""Real processes, set up by the `OTEL_*` variables."""

import json
import re
import signal

import pytest
from opentelemetry.sdk.trace import TracerProvider

from support.cluster import ROOT, wait_until
from tasuki import SyncClient

APP = ROOT / "tests/support/parcels_app.py"
FLIGHTS = "run", ROOT / "examples/flights.py", "--input", ROOT / "examples/flights.csv"


@pytest.fixture
def run_parcel(cluster, tmp_path):
    def run(*flags, app=APP, **environment):
        (tmp_path / "in.jsonl").write_text('{"id": "p"}\n')
        process = cluster.spawn("run", app, "--input", tmp_path / "in.jsonl", *flags, **environment)
        assert process.wait() == 0
        return process.log

    return run


def test_one_trace_crosses_every_process_and_a_kill(cluster, receiver, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.endpoints["grpc"])
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    cluster.start_controller()
    host = cluster.start_host(APP, PARCELS_GATE=str(tmp_path / "gate"), OTEL_SERVICE_NAME="depot")
    with SyncClient(cluster.address) as client:
        with TracerProvider(shutdown_on_exit=False).get_tracer("test").start_as_current_span("client") as root:
            client.call("parcels", {"id": "p"})
        receiver.wait_for("call parcels")
        cluster.controller.kill9()
        cluster.start_controller()
        (tmp_path / "gate").touch()
        wait_until(lambda: client.get("p"))
        assert client.wait("p").unwrap() == "p"
    for process in host, cluster.controller:
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0

    assert {span.trace for span in receiver.spans} == {f"{root.context.trace_id:032x}"}
    names = {span.id: span.name for span in receiver.spans} | {f"{root.context.span_id:016x}": "client"}
    assert {(span.service, span.name, names[span.parent]) for span in receiver.spans} == {
        ("tasuki-controller", "call parcels", "client"),
        ("depot", "run parcels/weigh", "call parcels"),
        ("depot", "scale", "run parcels/weigh"),
        ("depot", "run parcels/hold", "run parcels/weigh"),
        ("depot", "on_timer parcels/hold", "run parcels/hold"),
        ("depot", "phase ship/Begin", "on_timer parcels/hold"),
        ("depot", "phase label/Begin", "phase ship/Begin"),
        ("depot", "print", "phase label/Begin"),
        ("depot", "phase ship/End", "on_timer parcels/hold"),
    }
    assert sum(point.count for point in receiver.metrics["tasuki.tasks.duration"].histogram.data_points) == 2
    assert receiver.metrics["parcels.weighed"].sum.data_points[0].as_int == 1


def test_metrics_are_exported_while_the_controller_runs(cluster, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", receiver.endpoints["grpc"])
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "50")
    cluster.start_controller()
    wait_until(lambda: "tasuki.hosts" in receiver.metrics)
    cluster.start_host(APP)
    wait_until(lambda: receiver.metrics["tasuki.hosts"].gauge.data_points[0].as_int == 1)
    assert "tasuki.collection" not in receiver.metrics


def test_run_exports_over_http_as_it_exits_and_its_logs_name_their_spans(run_parcel, receiver):
    log = run_parcel(
        *("--log-format", "json", "--log-level", "debug"),
        OTEL_EXPORTER_OTLP_ENDPOINT=receiver.endpoints["http/protobuf"],
        OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
        OTEL_BSP_SCHEDULE_DELAY="600000",
    )
    spans = {span.name: span for span in receiver.spans}
    assert (spans["send_many parcels"].parent, spans["send_many parcels"].service) == ("", "tasuki")
    assert [point.as_int for point in receiver.metrics["tasuki.inputs.settled"].sum.data_points] == [1, 1]

    records = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    inner, outer = [record for record in records if record["logger"] == "parcels"]
    assert inner.pop("time").endswith("+00:00")
    assert inner == {
        "level": "warning",
        "logger": "parcels",
        "message": "weighing p\x1b",
        "grams": 5,
        "ratio": "nan",
        "trace_id": spans["scale"].trace,
        "span_id": spans["scale"].id,
    }
    assert outer["span_id"] == spans["run parcels/weigh"].id
    [attached] = [record for record in records if "is attached" in record["message"]]
    assert "trace_id" not in attached


def test_the_console_exporter_and_text_logs(run_parcel):
    log = run_parcel(OTEL_TRACES_EXPORTER="console")
    trace_id = re.search(r"WARNING weighing p\\x1b trace_id=(\w{32}) span_id=\w{16}\n", log)[1]
    assert f'"trace_id": "0x{trace_id}"' in log and '"name": "run parcels/weigh"' in log
    assert "DEBUG" not in log and "tasuki.inputs.settled" not in log


def test_an_apps_own_provider_and_logging_are_kept(run_parcel, receiver, tmp_path):
    (tmp_path / "own.py").write_text(
        "import logging\n"
        "from opentelemetry.sdk.trace import TracerProvider, export\n"
        f"{APP.read_text()}\n"
        "logging.basicConfig(format='mine %(span_id)s')\n"
        "provider = TracerProvider()\n"
        "exporter = export.ConsoleSpanExporter(formatter=lambda span: f'own {span.name}\\n')\n"
        "provider.add_span_processor(export.BatchSpanProcessor(exporter))\n"
        "trace.set_tracer_provider(provider)\n"
    )
    log = run_parcel(app=tmp_path / "own.py", OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=receiver.endpoints["grpc"])
    assert "own run parcels/weigh\n" in log and re.search(r"mine \w{16}\n", log)
    assert receiver.spans == [] and "Overriding" not in log


@pytest.mark.parametrize("settings", [{}, {"OTEL_TRACES_EXPORTER": "console", "OTEL_SDK_DISABLED": "true"}])
def test_with_tracing_off_nothing_of_opentelemetry_is_imported(cluster, settings):
    process = cluster.spawn(*FLIGHTS, PYTHONPROFILEIMPORTTIME="1", **settings)
    assert process.wait() == 0
    assert "tasuki_host.tape" in process.log
    assert "opentelemetry" not in process.log and "prometheus" not in process.log
