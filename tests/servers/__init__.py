"""Real servers, started for a test or a benchmark and gone after it."""
