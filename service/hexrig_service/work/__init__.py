"""Hands work to workers and agents, and takes in what they report."""
