"""Trains TransT and the InT circuits."""
