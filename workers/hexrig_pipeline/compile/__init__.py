"""Compiles a case on the plain path, or reads a program that is compiled already."""
