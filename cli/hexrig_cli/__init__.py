"""The hexrig command."""
