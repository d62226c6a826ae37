"""The API, persistence and scheduling: the only owner of state."""
