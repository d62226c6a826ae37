"""`hexrig before-after`: what a patch to ExecuTorch changes."""
