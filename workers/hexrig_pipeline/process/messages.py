"""The JSON that the worker and a batch's process exchange."""

from typing import Any

import torch

Json = dict[str, Any]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
