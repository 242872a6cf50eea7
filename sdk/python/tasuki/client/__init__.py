"""The clients. `outbox` has the rules, `connection` the gRPC, and the two clients are thin fronts for both."""
