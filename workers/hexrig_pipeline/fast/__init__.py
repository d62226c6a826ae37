"""The fast path, on which the targets of a batch share their quantization and lowering."""
