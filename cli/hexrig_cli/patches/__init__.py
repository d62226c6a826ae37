"""`hexrig before-after` and `hexrig bisect`: what patches to ExecuTorch change."""
