"""Notices a case that uses the SDK while it loads, as one does that quantizes its module itself.

A batch loads its case once for all its SDKs, before any of them. Such a case must be loaded once for each instead.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn
from unittest.mock import patch

from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.targets import is_sdk_loaded

# Asking for the version, and starting a backend. The first aborts the process if it finds no SDK.
WAYS_INTO_THE_SDK = (("native", "GetQnnSdkBuildId"), ("QnnManager", "__init__"))


class SdkWanted(BaseException):
    """The case asked for an SDK, and this process has none. It is no Exception, so that it fails no cell."""


@contextmanager
def noticing_use_of_sdk() -> Iterator[None]:
    """Raises SdkWanted if the block tries to use the SDK before one is loaded, even if the block catches that."""
    uses = []

    def refuse(*_: object, **__: object) -> NoReturn:
        uses.append(True)
        raise SdkWanted

    with ExitStack() as stack:
        for owner, name in () if is_sdk_loaded() else WAYS_INTO_THE_SDK:
            stack.enter_context(patch.object(backend.find(owner), name, refuse, create=True))
        try:
            yield
        finally:
            if uses:
                raise SdkWanted
