"""What leaves a batch: lines of JSON on its socket, and raw files named by their SHA-256."""

import ctypes
import hashlib
import json
import math
import os
import socket
from pathlib import Path

import torch

from hexrig_pipeline.messages.observations import StepReport
from hexrig_pipeline.messages.tensors import Blob, Tensor


class Outbox:
    def __init__(self, channel: socket.socket, folder: Path) -> None:
        self._channel = channel
        self._folder = folder

    def send(self, report: StepReport) -> None:
        # The first newline ends any line that a killed process left unfinished.
        line = json.dumps(report, allow_nan=False)
        self._channel.sendall(f"\n{line}\n".encode())

    def blob(self, data: bytes) -> Blob:
        digest = hashlib.sha256(data).hexdigest()
        path = self._folder / digest
        if not path.exists():
            partial = self._folder / f"{os.getpid()}.partial"
            partial.write_bytes(data)
            partial.replace(path)
        return {"digest": digest, "size": len(data)}

    def json_blob(self, value: object) -> Blob:
        return self.blob(json.dumps(value, separators=(",", ":")).encode())

    def tensor(self, tensor: torch.Tensor) -> Tensor:
        return {
            "dtype": dtype_name(tensor.dtype),
            "shape": list(tensor.shape),
            "data": self.blob(raw(tensor)),
        }

    def read(self, blob: Blob) -> bytes:
        """An artifact that the worker has put in the folder."""
        return (self._folder / blob["digest"]).read_bytes()

    def read_tensor(self, tensor: Tensor) -> torch.Tensor:
        dtype = getattr(torch, tensor["dtype"])
        if math.prod(tensor["shape"]) == 0:
            return torch.empty(tensor["shape"], dtype=dtype)
        return torch.frombuffer(bytearray(self.read(tensor["data"])), dtype=dtype).reshape(tensor["shape"])


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def raw(tensor: torch.Tensor) -> bytes:
    """The elements in row-major order."""
    dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return bytes((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())) if dense.numel() else b""
