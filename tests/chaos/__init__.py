"""Cells through the whole of docker-compose.yml under faults, of its parts and of phones. `make chaos` runs it."""
