"""Demonstrations, history windows and one reader per format."""
