"""The HTTP client for people and CI."""
