"""The worker's side of the warm processes: one for each build in use."""

import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hexrig.errors import LabError
from hexrig.toolchain import HOST_LIBRARIES
from hexrig_workers.fingerprints import pipeline_folder

START_TIMEOUT_S = 600
MAX_IDLE_PROCESSES = 2
SHOWN_LOG_CHARS = 800
# A cell makes this link to its SDK in its working folder; see `hexrig_pipeline.targets.load_sdk`.
SDK_LINK = "qnn-sdk"
# A case file is code, so it is given only what it needs to run and to fetch public weights.
PASSED_VARIABLES = {
    *("PATH", "HOME", "LANG", "TMPDIR", "XDG_CACHE_HOME", "TORCH_HOME", "HF_HOME", "HF_ENDPOINT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
}
PASSED_PREFIXES = ("HF_HUB_", "LC_", "OPENBLAS_")
# A third of a small cell's time is the kernel's, for page faults and forks. Huge pages and a heap that
# keeps what was freed spare most of them.
MALLOC_TUNABLES = {"hugetlb": 1, "mmap_threshold": 32 << 20, "trim_threshold": 256 << 20, "top_pad": 16 << 20}


def build_environment(own: Mapping[str, str]) -> dict[str, str]:
    passed = {
        name: value for name, value in own.items() if name in PASSED_VARIABLES or name.startswith(PASSED_PREFIXES)
    }
    return passed | {
        # Without it ExecuTorch downloads an SDK of its own choice.
        "QNN_SDK_ROOT": SDK_LINK,
        "LD_LIBRARY_PATH": ":".join(filter(None, (f"{SDK_LINK}/{HOST_LIBRARIES}", own.get("LD_LIBRARY_PATH")))),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in MALLOC_TUNABLES.items()),
    }


class WarmProcess:
    def __init__(self, python: Path) -> None:
        self.users = 0
        self._python = python
        self._is_ready = False
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                # Unbuffered, so that lines from Python and C++ keep their order.
                [python, "-u", "-s", "-P", pipeline_folder() / "__main__.py", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=build_environment(os.environ),
                cwd="/",
                # A Ctrl-C in the worker's terminal must not reach a cell and become its result.
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork_batch(self) -> socket.socket:
        """A socket to a new batch's process."""
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            try:
                if not self._is_ready:
                    self._control.settimeout(START_TIMEOUT_S)
                    self._is_ready = bool(self._control.recv(1))
                socket.send_fds(self._control, [b"b"], [theirs.fileno()])
            except OSError as error:
                ours.close()
                raise LabError(f"ExecuTorch does not start in {self._python}: {self.last_words() or error}") from error
        return ours

    def last_words(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), SHOWN_LOG_CHARS, max(0, size - SHOWN_LOG_CHARS))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]

    def kill(self) -> None:
        """Its batches die with it."""
        self._process.kill()
        self._process.wait()


class WarmPool:
    def __init__(self) -> None:
        self._processes: dict[tuple[Path, str], WarmProcess] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    @contextmanager
    def process(self, python: Path, build_digest: str) -> Iterator[WarmProcess]:
        key = (python, build_digest)
        with self._lock:
            if self._is_closed:
                raise LabError("the worker is stopping")
            process = self._processes.pop(key, None)
            if process is None or not process.is_alive:
                process = WarmProcess(python)
            # The dict's order is that of last use.
            self._processes[key] = process
            process.users += 1
        try:
            yield process
        finally:
            with self._lock:
                process.users -= 1
                idle = [key for key, each in self._processes.items() if not each.users]
                for key in idle[:-MAX_IDLE_PROCESSES]:
                    self._processes.pop(key).kill()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._processes:
                self._processes.popitem()[1].kill()
