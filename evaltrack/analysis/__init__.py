"""Uncertainty, attributes and failures, as tables."""
