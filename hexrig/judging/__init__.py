"""The rules that turn a cell's observations into its verdict. They are pure functions."""
