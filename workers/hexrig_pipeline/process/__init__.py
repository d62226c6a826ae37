"""A batch's processes: forking them, their shared state, and what they send to the worker."""
