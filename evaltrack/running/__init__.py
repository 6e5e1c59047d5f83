"""Runs trackers over sequences and writes result files."""
