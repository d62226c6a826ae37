"""`hexrig cases`: the built-in cases, their coverage and the support table."""
