"""Offline imitation with the history as an instrument."""
