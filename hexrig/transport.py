"""Keeps the paths that release 0.1.0 gave to the client's errors and base class."""

from hexrig.errors import AccessError, ConflictError, ServiceAwayError
from hexrig.runtime.transport import Transport, blob_of

__all__ = ["AccessError", "ConflictError", "ServiceAwayError", "Transport", "blob_of"]
