"""`hexrig schedule` and `hexrig webhook`."""
