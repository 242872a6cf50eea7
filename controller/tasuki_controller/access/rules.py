"""The roles that may use each RPC and each HTTP route. What is not listed here is refused to everybody."""

from tasuki_controller.access.tokens import Role

Rule = frozenset[Role]

NOBODY: Rule = frozenset()
ADMIN: Rule = frozenset({Role.admin})
CLIENT: Rule = ADMIN | {Role.client}
HOST: Rule = ADMIN | {Role.host}
ANY_TOKEN: Rule = frozenset(Role)


def _methods(service: str, rule: Rule, names: str) -> dict[str, Rule]:
    return {f"/{service}/{name}": rule for name in names.split()}


RPCS = {
    **_methods("tasuki.v1.HostService", HOST, "Attach"),
    **_methods(
        "tasuki.v1.ClientService",
        CLIENT,
        """
        Session Send Call Drain Advance Read MoveCursor ReadCells ListDeadLetters ResolveDeadLetters CreateRelay
        ListSources StartRun GetRun CancelRun StartTask GetTask AbortTask SignalTask AppendEntry ReadEntries
        ReadConversationState AbortConversation WaitIdle Gather
        """,
    ),
    # Whoever sends a file needs the schema of the relay's input.
    **_methods("tasuki.v1.AdminService", CLIENT, "DescribeRelay"),
    **_methods(
        "tasuki.v1.AdminService",
        ADMIN,
        """
        GetStatus Explain ListHosts DrainHost ListRelays PauseRelay CompactNode DropReader DeleteRelay ListCells
        DescribeCell ReadCellHistory DeleteCell ListTasks ReadTaskTree ReleaseCell DropNode ListRuns ResumeRun ListKinds
        RetryTask DeleteConversation AddSchedule ListSchedules NextTicks RemoveSchedule Backup
        ListReturnedLetters ResolveReturnedLetters
        """,
    ),
    # Hosts and clients alike need the map to find the owners.
    **_methods("tasuki.v1.ClusterService", ANY_TOKEN, "GetCluster"),
    **_methods("tasuki.v1.ClusterService", CLIENT, "LocateTask"),
    # Not public, so that no stranger can have a message read or hold a stream. Probes have /healthz.
    **_methods("grpc.health.v1.Health", ANY_TOKEN, "Check List Watch"),
    **_methods("grpc.reflection.v1alpha.ServerReflection", ANY_TOKEN, "ServerReflectionInfo"),
}

# What the cluster's secret may use, over gRPC only. It is a controller's role, which no token can be given.
CONTROLLERS_ONLY = {"/tasuki.v1.PeerService/Deliver", "/tasuki.v1.PeerService/AwaitStarts"}
CONTROLLERS = CONTROLLERS_ONLY | {
    path for path in RPCS if path.startswith(("/tasuki.v1.ClientService/", "/tasuki.v1.AdminService/"))
}

# `None` is for a route that needs no token. None of those reads a body or shows any data.
ROUTES: dict[str, Rule | None] = {
    "POST /v1/relays/{relay}/send": CLIENT,
    "POST /v1/relays/{relay}/call": CLIENT,
    "POST /v1/relays/{relay}/run": CLIENT,
    "GET /v1/relays/{relay}/runs/{id}": CLIENT,
    "POST /v1/relays/{relay}/runs/{id}/cancel": CLIENT,
    "GET /v1/relays/{relay}/outputs/{name}": CLIENT,
    "POST /v1/kinds/{kind}/start": CLIENT,
    "POST /v1/kinds/{kind}/execute": CLIENT,
    "GET /v1/tasks/{id}": CLIENT,
    "POST /v1/tasks/{id}/abort": CLIENT,
    "POST /v1/tasks/{id}/signals/{name}": CLIENT,
    # For a method that does not exist. One that does has the rule of its RPC.
    "POST /v1/rpc/{method}": CLIENT,
    "GET /metrics": CLIENT,
    "GET /healthz": None,
    "GET /readyz": None,
    "GET /openapi.json": None,
}
