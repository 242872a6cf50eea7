"""Who may do what: tokens, their roles, and TLS. It stands in front of the services, and the core knows none of it."""
