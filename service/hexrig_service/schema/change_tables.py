"""Known issues, and what comparisons and history read."""
