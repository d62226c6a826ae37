"""Turns a case's definition into a module and its samples."""
