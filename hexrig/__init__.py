"""hexrig's public types, the rules that judge and compare results, and the HTTP client."""

__version__ = "0.2.0"
