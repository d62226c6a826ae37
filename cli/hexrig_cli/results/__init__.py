"""The commands that look into results: compare, history, explain, known-issues, triage and repro."""
