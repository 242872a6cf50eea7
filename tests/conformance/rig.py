"""The processes that the cases share: a controller, and the host under test."""

from contextlib import contextmanager

from conformance.wire import Tap, Transcript
from support.cluster import Cluster, Process, clean_environment, wait_until
from tasuki import SyncClient
from tasuki_controller.access import tokens

LEASE_SECONDS = 2


class Host(Process):
    def __init__(self, rig, command, *, direct=False, tls=None, **variables):
        self._admin, self.name = rig.client.admin, f"host-{len(rig.hosts)}"
        self.tap = None if direct else Tap(rig.address, rig.wire, tls)
        environment = clean_environment(
            TASUKI_CONTROLLER=rig.address if direct else self.tap.address,
            TASUKI_TOKEN=rig.tokens["host"],
            TASUKI_NAME=self.name,
            CONFORMANCE_VERSION="1",
        )
        environment = {name: value for name, value in environment.items() if not name.startswith("OTEL_")}
        super().__init__([], rig.directory / f"{self.name}.log", environment | variables, command)

    def stream(self):
        """The id that the controller has for it, if it is attached."""
        return next((each.id for each in self._admin.hosts() if each.name == self.name), None)

    def wait_attached(self, other_than=None):
        def probe():
            assert self.poll() is None, f"the host exited with status {self.returncode}"
            return self.stream() not in (None, other_than)

        wait_until(probe)
        return self

    def reattach(self):
        """After this it has no state, and must restore every Cell."""
        old = self.stream()
        self.tap.cut()
        self.wait_attached(other_than=old)

    @contextmanager
    def away(self):
        with self.tap.shut():
            wait_until(lambda: not self.stream())
            yield
        self.wait_attached()


class Rig(Cluster):
    def __init__(self, directory, command):
        super().__init__(directory)
        self._command, self._tokens_file = command, directory / "tokens"
        self.tokens = {role: tokens.create(self._tokens_file, role, tokens.Role(role)) for role in ("host", "admin")}
        self.wire = Transcript()
        self.hosts = []
        self._usual = None

    @contextmanager
    def running(self):
        with self.holding_its_port(), SyncClient(self.address, token=self.tokens["admin"], ca="") as self.client:
            try:
                self.start_controller()
                yield self
            finally:
                for process in self.processes:
                    process.kill9()
                for host in self.hosts:
                    if host.tap:
                        host.tap.close()

    def start_controller(self):
        return super().start_controller("--tokens", self._tokens_file, "--lease-seconds", LEASE_SECONDS)

    def launch(self, **options):
        host = Host(self, self._command, **options)
        self.hosts.append(host)
        self.processes.append(host)
        return host

    def usual_host(self):
        """The one that serves most cases. Another is started if a case has ended it."""
        if self._usual is None or self._usual.poll() is not None:
            self._usual = self.launch()
        return self._usual.wait_attached()

    def tidy(self):
        """Leaves only the usual host, with nothing altering its stream."""
        for host in self.hosts:
            if host.tap:
                host.tap.on_request = host.tap.on_response = None
            if host is not self._usual and host.poll() is None:
                host.kill9()
                wait_until(lambda: not host.stream())  # noqa: B023
