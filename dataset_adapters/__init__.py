"""Benchmarks and the user's own videos, as sequences."""
