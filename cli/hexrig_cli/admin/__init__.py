"""The commands of those who run a service: its parts, its tokens and its data."""
