"""Plays ExecuTorch's qnn_executor_runner on a virtual phone, as far as an agent's handling of it needs.

Like the real one, it picks a method by its index, reads and writes a tensor as it lies in memory, and aborts on an
input of another size unless it is given the shapes. It executes on the SDK's HTP emulator.
"""

import argparse
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

# Without torch the runtime starts in a fifth of a second.
os.environ["EXECUTORCH_PYBINDINGS_TENSOR_OUTPUT"] = "executorch"

import numpy as np
from executorch.runtime import Runtime
from flatbuffers.table import Table

PATHS = ("model", "input_list", "output_folder", "input_shape", "output_shape")
# By ExecuTorch's ScalarType.
DTYPES = {0: "u1", 1: "i1", 2: "i2", 3: "i4", 4: "i8", 5: "f2", 6: "f4", 7: "f8", 11: "?", 27: "u2", 28: "u4"}


def check(is_so, complaint):
    if not is_so:
        print(complaint, file=sys.stderr, flush=True)
        os.abort()


def described(data, method_index):
    """Reads a method's name and its inputs' dim orders, which the runtime's Python API does not tell.

    The numbers are those of the fields in ExecuTorch's program.fbs.
    """

    def vector(table, field, dtype="u1"):
        offset = table.Offset(4 + 2 * field)
        return np.frombuffer(data, dtype, table.VectorLen(offset), table.Vector(offset)).tolist() if offset else []

    def table_at(place):
        return Table(data, Table(data, 0).Indirect(place))

    def item(table, field, index):
        return table_at(table.Vector(table.Offset(4 + 2 * field)) + 4 * index)

    plan = item(table_at(0), 1, method_index)
    values = [item(plan, 2, index) for index in vector(plan, 3, "i4")]
    return bytes(vector(plan, 0)).decode(), [vector(table_at(each.Pos + each.Offset(6)), 3) for each in values]


def read_input(name, meta, dim_order, shape):
    data = bytearray(Path(name).read_bytes())
    check(meta.nbytes(), "Failed to allocate custom memory")
    check(shape or len(data) == meta.nbytes(), f"size mismatch. file bytes: {len(data)}, tensor bytes: {meta.nbytes()}")
    in_memory = np.frombuffer(data, DTYPES[meta.dtype()]).reshape([(shape or meta.sizes())[dim] for dim in dim_order])
    return in_memory.transpose(np.argsort(dim_order).tolist())


def as_in_memory(output):
    array = np.asarray(memoryview(output))
    return (array if array.flags.c_contiguous else array.transpose(np.argsort(array.strides)[::-1])).tobytes()


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in PATHS:
        parser.add_argument(f"--{name}_path", type=Path)
    for name in ("method_index", "htp_performance_mode"):
        parser.add_argument(f"--{name}", type=int, default=0)
    flags = parser.parse_args()
    if not Path(os.environ["LD_LIBRARY_PATH"], backend := "libqnn_executorch_backend.so").is_file():
        sys.exit(f'CANNOT LINK EXECUTABLE "qnn_executor_runner": library "{backend}" not found')
    try:
        program = Runtime.get().load_program(flags.model_path)
    except RuntimeError:
        sys.exit(f"Failed to parse model file {flags.model_path}")
    name, orders = described(flags.model_path.read_bytes(), flags.method_index)
    method, shapes = program.load_method(name), [None] * len(orders)
    if flags.input_shape_path and flags.output_shape_path:
        shapes = [[*map(int, line.split(", "))] for line in flags.input_shape_path.read_text().splitlines()]
    for sample, line in enumerate(flags.input_list_path.read_text().splitlines()):
        check(len(names := line.split(" ")) == len(orders), "Number of inputs mismatch with input files")
        metas = map(method.metadata.input_tensor_meta, range(len(orders)))
        inputs = list(map(read_input, names, metas, orders, shapes))
        started = time.monotonic()
        outputs = method.execute(inputs)
        print(f"1 inference took {1000 * (time.monotonic() - started):f} ms", file=sys.stderr)
        for index, output in enumerate(outputs):
            with suppress(OSError):
                (flags.output_folder_path / f"output_{sample}_{index}.raw").write_bytes(as_in_memory(output))


if __name__ == "__main__":
    main()
