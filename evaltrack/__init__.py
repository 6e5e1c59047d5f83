"""Evaluation suite for single-object tracking."""
