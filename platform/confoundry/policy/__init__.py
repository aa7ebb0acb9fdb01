"""The saved-policy format, acting and export."""
