"""The matrix of ops and targets: its rows, its cells and its exports."""
