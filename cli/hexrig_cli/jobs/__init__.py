"""`hexrig run` and `hexrig jobs`."""
