"""Sends a batch's output to the worker: lines of JSON on its socket, and raw files named by their SHA-256."""

import ctypes
import hashlib
import json
import os
import socket
from contextlib import suppress
from pathlib import Path

import torch

from hexrig_pipeline.messages.observations import StepReport
from hexrig_pipeline.messages.tensors import Blob, Tensor
from hexrig_pipeline.sandbox.kernel import open_memory_file

# A process can have only some 65,000 mappings.
MAPPED_FROM_BYTES = 2**16
WHOLE = b"\0"


class Outbox:
    """Writes reports to the batch's socket, and reads and writes artifacts in its exchange folder."""

    def __init__(self, channel: socket.socket, folder: Path) -> None:
        self._channel = channel
        self._folder = folder
        self._held: dict[int, int] = {}

    def hold(self, cell: int) -> None:
        """Keeps a cell's reports back from now on, also those of this process's later children."""
        if cell not in self._held:
            self._held[cell] = open_memory_file("held")

    def held(self, cell: int) -> list[StepReport]:
        """Gives the reports that are kept back for a cell, without one that a killed process left unfinished."""
        descriptor = self._held[cell]
        lines = os.pread(descriptor, os.fstat(descriptor).st_size, 0).split(b"\n")
        return [json.loads(line.removesuffix(WHOLE)) for line in lines if line.endswith(WHOLE)]

    def take(self, cell: int) -> list[StepReport]:
        """Gives the reports that are kept back for a cell, and forgets them."""
        reports = self.held(cell)
        os.ftruncate(self._held[cell], 0)
        os.lseek(self._held[cell], 0, os.SEEK_SET)
        return reports

    def stop_holding(self, cell: int) -> None:
        """Lets a cell's further reports go to the worker."""
        if cell in self._held:
            os.close(self._held.pop(cell))

    def send(self, report: StepReport) -> None:
        """Sends a step's report to the worker, unless its cell's reports are kept back."""
        if report["cell"] in self._held:
            os.write(self._held[report["cell"]], _line(report) + WHOLE)
        else:
            self.release([report])

    def release(self, reports: list[StepReport]) -> None:
        """Sends reports to the worker, each as one line."""
        self._channel.sendall(b"".join(_line(report) + b"\n" for report in reports))

    def tell_stage(self, stage: str) -> None:
        """Tells the worker which stage has begun, for those who watch the job."""
        with suppress(OSError):
            self._channel.sendall(f"\nstage {stage}\n".encode())

    def blob(self, data: bytes) -> Blob:
        """Stores bytes as an artifact."""
        digest = hashlib.sha256(data).hexdigest()
        path = self._folder / digest
        if not path.exists():
            partial = self._folder / f"{os.getpid()}.partial"
            partial.write_bytes(data)
            partial.replace(path)
        return {"digest": digest, "size": len(data)}

    def json_blob(self, value: object) -> Blob:
        """Stores a value as an artifact of JSON."""
        return self.blob(json.dumps(value, separators=(",", ":")).encode())

    def tensor(self, tensor: torch.Tensor, dim_order: list[int] | None = None) -> Tensor:
        """Stores a tensor's elements as an artifact, row-major or in a dim order, and gives that with its type."""
        stored: Tensor = {
            "dtype": dtype_name(tensor.dtype),
            "shape": list(tensor.shape),
            "data": self.blob(raw(tensor.permute(dim_order) if dim_order else tensor)),
        }
        if dim_order:
            stored["dim_order"] = dim_order
        return stored

    def read(self, blob: Blob) -> bytes:
        """Reads an artifact that the worker has put in the folder."""
        return (self._folder / blob["digest"]).read_bytes()

    def read_tensor(self, tensor: Tensor) -> torch.Tensor:
        """Reads a tensor from the folder, and keeps its dim order. A large one is mapped, so it costs no memory."""
        dtype, shape = getattr(torch, tensor["dtype"]), tensor["shape"]
        empty = torch.empty_permuted(shape, tensor.get("dim_order") or [*range(len(shape))], dtype=dtype)
        if empty.numel() == 0:
            return empty
        if empty.nbytes >= MAPPED_FROM_BYTES:
            path = str(self._folder / tensor["data"]["digest"])
            return torch.from_file(path, shared=False, size=empty.numel(), dtype=dtype).as_strided(
                shape, empty.stride()
            )
        return torch.frombuffer(bytearray(self.read(tensor["data"])), dtype=dtype).as_strided(shape, empty.stride())


def _line(report: StepReport) -> bytes:
    # The newline ends any line that a killed process left unfinished.
    return f"\n{json.dumps(report, allow_nan=False)}".encode()


def dtype_name(dtype: torch.dtype) -> str:
    """Gives a dtype's name without `torch.`, such as `float32`."""
    return str(dtype).removeprefix("torch.")


def raw(tensor: torch.Tensor) -> bytes:
    """Gives a tensor's elements as bytes, in row-major order."""
    dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return bytes((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())) if dense.numel() else b""
