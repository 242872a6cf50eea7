"""Sets OpenTelemetry up for a command, as the `OTEL_*` variables say. If they name no exporter, nothing is imported."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from tasuki_proto import tracing
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki_controller.metrics import Metrics

# A collector that is down must not keep a process from ending.
FLUSH_SECONDS = 5

log = logging.getLogger("tasuki.telemetry")


def setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def exporters_for(signal: str) -> list[str]:
    """`signal` is TRACES or METRICS. An endpoint with no exporter means OTLP."""
    if setting("OTEL_SDK_DISABLED") == "true":
        return []
    variable = f"OTEL_{signal}_EXPORTER"
    has_endpoint = setting("OTEL_EXPORTER_OTLP_ENDPOINT") or setting(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
    names = [name.strip() for name in (setting(variable) or ("otlp" if has_endpoint else "none")).split(",")]
    # The controller can be scraped whatever this says.
    idle = ["none", "prometheus"] if signal == "METRICS" else ["none"]
    if unknown := [name for name in names if name not in ("otlp", "console", *idle)]:
        raise TasukiError("telemetry.invalid", f"{variable} names {unknown[0]!r}. Use otlp, console or none.")
    return [name for name in dict.fromkeys(names) if name not in idle]


class Telemetry:
    """Leaving its block exports what is still waiting."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._closers: list[Callable[[], object]] = []

    def start(self, *, runs_app: bool) -> None:
        """Call once any app is loaded. A provider that it has installed is left as it is."""
        if installed := tracing.provider():
            self._closers.append(getattr(installed, "force_flush", lambda: None))
        elif names := exporters_for("TRACES"):
            from tasuki_cli import providers

            self._closers.append(providers.install_tracing(self._service, names).shutdown)
        if runs_app and (names := exporters_for("METRICS")):
            from tasuki_cli import providers

            if provider := providers.install_metering(self._service, names):
                self._closers.append(provider.shutdown)

    def export(self, metrics: Metrics) -> None:
        """Call on the controller's loop."""
        for name in exporters_for("METRICS"):
            from tasuki_cli import providers

            provider = metrics.push(providers.metric_exporter(name), providers.resource(self._service))
            self._closers.append(provider.shutdown)

    def close(self) -> None:
        closers, self._closers = self._closers, []
        threads = [threading.Thread(target=closer, name="tasuki-flush", daemon=True) for closer in closers]
        deadline = time.monotonic() + FLUSH_SECONDS
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        if any(thread.is_alive() for thread in threads):
            log.warning("gave up exporting the last telemetry after %g s", FLUSH_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
