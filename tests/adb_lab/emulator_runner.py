"""Plays qnn_executor_runner on a virtual phone, and executes the program on the SDK's HTP emulator.

It keeps the real one's flags, files and exit codes, down to exiting with 0 when the input list or the
output folder is missing. Like it, it reads and writes a tensor as it lies in memory.
The pushed libQnnHtp.so is a placeholder that names the SDK to emulate with.

warm_start.py starts it once for each toolchain on a phone, and it forks for each run.
"""

import argparse
import ctypes
import json
import os
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

# Without torch the runtime starts in a fifth of a second.
os.environ["EXECUTORCH_PYBINDINGS_TENSOR_OUTPUT"] = "executorch"

import numpy as np
from executorch.runtime import Runtime
from flatbuffers.table import Table

VALUE_FLAGS = {
    "model_path": "model.pte",
    "input_list_path": "input_list.txt",
    "output_folder_path": "outputs",
    "performance_output_path": "inference_speed.txt",
    "etdump_path": "etdump.etdp",
    "debug_output_path": "debug_output.bin",
    "iteration": 1,
    "warm_up": 0,
    "method_index": 0,
    "htp_performance_mode": 0,
    "profile_level": 0,
    "log_level": 0,
}
STARTED = time.monotonic()
SWITCHES = ("shared_buffer", "dump_intermediate_outputs")
# ExecuTorch's ScalarType. NumPy has no bfloat16.
DTYPES = {0: "u1", 1: "i1", 2: "i2", 3: "i4", 4: "i8", 5: "f2", 6: "f4", 7: "f8", 11: "?", 27: "u2", 28: "u4"}


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def log(line: str) -> None:
    """As ET_LOG does, with the time since the start."""
    minutes, seconds = divmod(time.monotonic() - STARTED, 60)
    say(f"I {minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f} executorch:qnn_executor_runner.cpp:1] {line}")


def abort(*lines: str) -> NoReturn:
    for line in lines:
        say(line)
    os.abort()


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name, default in VALUE_FLAGS.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    for name in SWITCHES:
        parser.add_argument(f"--{name}", action="store_true")
    flags, unknown = parser.parse_known_args()
    if unknown:
        sys.exit(f"ERROR: unknown command line flag {unknown[0]!r}")
    return flags


def find(name: str, variable: str = "LD_LIBRARY_PATH", separator: str = ":") -> Path | None:
    paths = (Path(folder, name) for folder in os.environ.get(variable, "").split(separator) if folder)
    return next((path for path in paths if path.is_file()), None)


def load_sdk() -> None:
    error = "[ERROR] [Qnn ExecuTorch]:"
    no_device = f"{error} Failed to create device_handle for Backend ID 6, error=1008"
    arch = Path("/vendor/htp_arch").read_text()
    for name in ("libQnnSystem.so", "libQnnHtp.so"):
        if not (placeholder := find(name)):
            abort(f'{error} Cannot Open QNN library {name}, with error: library "{name}" not found')
    if not find(f"libQnnHtpV{arch}Stub.so"):
        abort(f"{error} QnnDsp <E> Transport layer setup failed: 14001", no_device)
    if not find(f"libQnnHtpV{arch}Skel.so", "ADSP_LIBRARY_PATH", ";"):
        abort(f"{error} QnnDsp <E> Unable to load Skel Library. transportStatus: 8", no_device)
    open_libraries(placeholder)


def open_libraries(placeholder: Path) -> None:
    root = os.environ["QNN_SDK_ROOT"] = placeholder.read_text().splitlines()[-1]
    for name in ("libQnnHtp.so", "libQnnSystem.so"):
        ctypes.CDLL(f"{root}/lib/x86_64-linux-clang/{name}")


def load_method(flags: argparse.Namespace) -> tuple[Any, Any]:
    if not Path(flags.model_path).is_file():
        abort("FileDataLoader::from() failed: 0x22")
    try:
        program = Runtime.get().load_program(flags.model_path, enable_etdump=flags.profile_level > 0)
    except RuntimeError:
        sys.exit(f"Failed to parse model file {flags.model_path}")
    log(f"Model file {flags.model_path} is loaded.")
    load_sdk()
    name = sorted(program.method_names)[flags.method_index]
    try:
        return program, program.load_method(name)
    except RuntimeError as error:
        abort(f"Loading of method {name} failed: {error}")


def input_dim_orders(flags: argparse.Namespace) -> list[list[int]]:
    """Read from the program's flatbuffer, since the runtime's Python API does not tell them."""
    data = bytearray(Path(flags.model_path).read_bytes())

    def vector(table: Table, field: int, item_bytes: int) -> range:
        offset = table.Offset(4 + 2 * field)
        start = table.Vector(offset) if offset else 0
        return range(start, start + item_bytes * table.VectorLen(offset) if offset else 0, item_bytes)

    def table_at(position: int) -> Table:
        return Table(data, position + int.from_bytes(data[position : position + 4], "little"))

    # The numbers are those of the fields in ExecuTorch's program.fbs.
    plan = table_at(vector(table_at(0), 1, 4)[flags.method_index])
    indices = [int.from_bytes(data[at : at + 4], "little") for at in vector(plan, 3, 4)]
    values = [table_at(vector(plan, 2, 4)[index]) for index in indices]
    return [[data[at] for at in vector(table_at(value.Pos + value.Offset(6)), 3, 1)] for value in values]


def as_in_memory(output: Any) -> bytes:
    view = memoryview(output)
    if view.c_contiguous:
        return view.tobytes()
    return np.asarray(view).transpose(np.argsort(view.strides)[::-1]).tobytes()


def read_inputs(method: Any, names: list[str], dim_orders: list[list[int]]) -> list[Any]:
    if len(names) != method.metadata.num_inputs():
        abort(f"Number of inputs ({method.metadata.num_inputs()}) mismatch with input files ({len(names)})")
    inputs = []
    for index, name in enumerate(names):
        meta, data = method.metadata.input_tensor_meta(index), bytearray(Path(name).read_bytes())
        if len(data) != meta.nbytes():
            abort(f"Input({index}) size mismatch. file bytes: {len(data)}, tensor bytes: {meta.nbytes()}")
        order = dim_orders[index]
        in_memory = np.frombuffer(data, DTYPES[meta.dtype()]).reshape([meta.sizes()[dim] for dim in order])
        inputs.append(in_memory.transpose([order.index(dim) for dim in range(len(order))]))
    return inputs


def main() -> None:
    if not find(backend := "libqnn_executorch_backend.so"):
        sys.exit(f'CANNOT LINK EXECUTABLE "qnn_executor_runner": library "{backend}" not found')
    flags = parse_flags()
    program, method = load_method(flags)
    log("Method loaded.")
    if not Path(flags.input_list_path).is_file():
        return
    times_ms, dim_orders = [], input_dim_orders(flags)
    for sample, line in enumerate(Path(flags.input_list_path).read_text().splitlines()):
        try:
            inputs = read_inputs(method, line.split(" "), dim_orders)
            for _ in range(flags.warm_up):
                method.execute(inputs)
            started = time.monotonic()
            for _ in range(flags.iteration):
                outputs = method.execute(inputs)
        except (OSError, RuntimeError) as error:
            abort(f"Execution of method failed: {error}")
        times_ms.append(took := 1000 * (time.monotonic() - started))
        log(f"{flags.iteration} inference took {took:f} ms, avg {took / flags.iteration:f} ms")
        for index, output in enumerate(outputs):
            with suppress(OSError):
                Path(flags.output_folder_path, f"output_{sample}_{index}.raw").write_bytes(as_in_memory(output))
    mean_ms = sum(times_ms) / max(len(times_ms), 1)
    log(f"Total {len(times_ms)} inference took {sum(times_ms):f} ms, avg {mean_ms:f} ms")
    with suppress(OSError):
        Path(flags.performance_output_path).write_text(str(mean_ms))
    if flags.profile_level:
        program.write_etdump_result_to_file(flags.etdump_path, flags.debug_output_path)


def run_as(caller: dict[str, Any], output: int) -> NoReturn:
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.argv = caller["argv"]
    os.environ.update(caller["environment"])
    try:
        os.chdir(caller["folder"])
        main()
        os._exit(0)
    except SystemExit as ending:
        say(str(ending.code))
    except Exception:  # noqa: BLE001 - a forked child must not return into the server's loop
        traceback.print_exc()
    os._exit(1)


def serve(listener: socket.socket) -> None:
    if placeholder := find("libQnnHtp.so"):
        open_libraries(placeholder)
    Runtime.get()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                request, (output,), _, _ = socket.recv_fds(connection, 65536, 1)
                if (child := os.fork()) == 0:
                    run_as(json.loads(request), output)
                with suppress(OSError):
                    connection.send(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])).encode())
                os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
