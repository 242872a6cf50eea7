"""Durable tasks, as their authors see them."""
