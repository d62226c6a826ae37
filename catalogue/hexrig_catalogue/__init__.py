"""Built-in cases and suites."""
