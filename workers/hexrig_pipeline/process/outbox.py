"""What leaves a batch: lines of JSON on its socket, and raw files named by their SHA-256."""

import ctypes
import hashlib
import json
import math
import os
import socket
from pathlib import Path
from typing import Any

import torch

from hexrig_pipeline.process.messages import Json, dtype_name


class Outbox:
    def __init__(self, channel: socket.socket, folder: Path) -> None:
        self._channel = channel
        self._folder = folder

    def send(self, cell: int, observation: Json) -> None:
        # The first newline ends any line that a killed process left unfinished.
        line = json.dumps({"cell": cell, "observation": observation}, allow_nan=False)
        self._channel.sendall(f"\n{line}\n".encode())

    def blob(self, data: bytes) -> Json:
        digest = hashlib.sha256(data).hexdigest()
        path = self._folder / digest
        if not path.exists():
            partial = self._folder / f"{os.getpid()}.partial"
            partial.write_bytes(data)
            partial.replace(path)
        return {"digest": digest, "size": len(data)}

    def json_blob(self, value: Any) -> Json:
        return self.blob(json.dumps(value, separators=(",", ":")).encode())

    def tensor(self, tensor: torch.Tensor) -> Json:
        return {
            "dtype": dtype_name(tensor.dtype),
            "shape": list(tensor.shape),
            "data": self.blob(raw(tensor)),
        }

    def read(self, blob: Json) -> bytes:
        """An artifact that the worker has put in the folder."""
        return (self._folder / str(blob["digest"])).read_bytes()

    def read_tensor(self, tensor: Json) -> torch.Tensor:
        dtype = getattr(torch, tensor["dtype"])
        if math.prod(tensor["shape"]) == 0:
            return torch.empty(tensor["shape"], dtype=dtype)
        return torch.frombuffer(bytearray(self.read(tensor["data"])), dtype=dtype).reshape(tensor["shape"])


def raw(tensor: torch.Tensor) -> bytes:
    """The elements in row-major order."""
    dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return bytes((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())) if dense.numel() else b""
