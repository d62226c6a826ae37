"""Calls ExecuTorch's QNN backend to quantize, lower and run a program."""
