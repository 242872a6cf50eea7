"""The controller: owns everything durable, hands out leases, and runs no user code."""
