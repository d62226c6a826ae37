"""The rules for what changed between two sets of results, and what that means for a gate or a sweep."""
