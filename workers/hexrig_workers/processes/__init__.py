"""Starts, confines and watches the pipeline's processes."""
