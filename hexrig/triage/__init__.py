"""The rules of triage, which find whose fault a failure is, where it lies, and its smallest case."""
