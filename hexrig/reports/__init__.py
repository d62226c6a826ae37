"""Reports for people and for CI. Each is a pure function of results and changes."""
