"""Turns result files into scores, by each toolkit's rules."""
