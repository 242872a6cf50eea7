"""What hosts and clients work against: a lone controller, or a cluster on PostgreSQL. Each sets its own proxies."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from chaos.plan import CLUSTER_VICTIMS, LEASE_SECONDS, VICTIMS
from support.cluster import Cluster
from support.postgres import Postgres
from support.proxy import Proxy


@contextmanager
def laid_out(cluster, shards):
    with ExitStack() as stack:
        yield Clustered(cluster, stack, shards) if shards else Alone(cluster, stack)


class Alone:
    """Each host and client is behind its own proxy."""

    victims = VICTIMS

    def __init__(self, cluster, stack):
        stack.enter_context(cluster.holding_its_port())
        self._cluster, self.address = cluster, cluster.address
        names = VICTIMS["host"] + VICTIMS["client"]
        self._proxies = {name: stack.enter_context(closing(Proxy(cluster.address))) for name in names}

    def start_controller(self, name):
        return self._cluster.start_controller("--lease-seconds", LEASE_SECONDS, wait=False)

    def address_for(self, name):
        return self._proxies[name].address

    def proxies_of(self, name):
        return list(self._proxies.values()) if name == "controller" else [self._proxies[name]]


class Clustered:
    """Each controller advertises one proxy, and reaches PostgreSQL through another."""

    victims = CLUSTER_VICTIMS

    def __init__(self, cluster, stack, shards):
        self._cluster, self._shards = cluster, shards
        self._postgres = stack.enter_context(closing(Postgres()))
        # Restarts take turns, and the last has ended before the server is closed.
        self._restarts = stack.enter_context(ThreadPoolExecutor(1))
        self._listens, self._fronts, self._backs = {}, {}, {}
        for name in self.victims["controller"]:
            place = Cluster(cluster.directory)
            stack.enter_context(place.holding_its_port())
            self._listens[name] = place.address
            self._fronts[name] = stack.enter_context(closing(Proxy(place.address)))
            self._backs[name] = stack.enter_context(closing(Proxy(f"127.0.0.1:{self._postgres.port}")))
        self.address = ",".join(proxy.address for proxy in self._fronts.values())

    async def restart_database(self, fault):
        def restart():
            self._postgres.stop("immediate" if fault.kind == "kill" else "fast")
            time.sleep(fault.seconds)
            self._postgres.start()

        await asyncio.wrap_future(self._restarts.submit(restart))

    def disk_of(self, name):
        return self._cluster.directory / name

    def start_controller(self, name):
        url = f"postgresql://tasuki@{self._backs[name].address}/postgres?sslmode=disable"
        return self._cluster.spawn(
            *("controller", "--data", self.disk_of(name), "--lease-seconds", LEASE_SECONDS),
            *("--listen", self._listens[name], "--advertise", self._fronts[name].address),
            *("--log", url, "--shards", self._shards),
        )

    def address_for(self, name):
        return self.address

    def proxies_of(self, name):
        return list(self._backs.values()) if name == "database" else [self._fronts[name], self._backs[name]]
