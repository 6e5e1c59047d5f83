"""Draws and writes what the analysis found. Computes no score."""
