"""Makes cases of the op and model tests in a build's own test_qnn_delegate.py, which is read and never copied."""
