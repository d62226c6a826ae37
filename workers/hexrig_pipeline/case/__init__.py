"""Loads each kind of case, and describes its graph as data."""
