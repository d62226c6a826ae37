"""hexrig's words as types, the rules that judge and compare, and the HTTP client."""

__version__ = "0.2.0"
