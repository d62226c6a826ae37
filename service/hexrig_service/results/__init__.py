"""Writes and reads results, their history and the known issues that cover them."""
