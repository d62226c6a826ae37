"""Compares stored results, and gives the gate's answer."""
