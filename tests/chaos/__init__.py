"""Cells through the whole of hexrig and eight real adbd processes, under faults. `make chaos` runs it."""
