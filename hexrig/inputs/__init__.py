"""Reads and checks what users bring: case files, grids, uploads, and YAML or JSON documents."""
