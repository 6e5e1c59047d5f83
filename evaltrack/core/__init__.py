"""Boxes, errors, files and the run record: what every other layer shares."""
