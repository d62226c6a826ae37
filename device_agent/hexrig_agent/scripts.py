"""The shell scripts that a phone runs. They use only what mksh and toybox have, and quote every name.

/data/local/tmp/hexrig/
    toolchains/KEY/    a runner with its libraries, kept from cell to cell
    cells/KEY/         the one cell that is running, under a name that is never used again
"""

from collections.abc import Sequence
from shlex import join, quote

from hexrig.toolchain import RUNNER
from hexrig_agent.runner import OUTPUT_FOLDER

ROOT = "/data/local/tmp/hexrig"
TOOLCHAINS = f"{ROOT}/toolchains"
CELLS = f"{ROOT}/cells"
# Files wait in this subfolder until their hashes have been checked.
INCOMING = ".incoming"
MAX_LOG_BYTES = 4 * 1024 * 1024

# A runner outlives the connection that started it. Its pid may be another process's after a reboot,
# so that process must also be working in a cell's folder.
CLEAR_CELLS = f"""
for pid in $(cat {CELLS}/*/pid 2>/dev/null); do
    case "$(readlink "/proc/$pid/cwd")" in {CELLS}/*) kill -9 "$pid";; esac
done
rm -rf {CELLS}
"""

# What `timeout` makes of a signal varies with toybox's version, so a shell inside it keeps the status.
_SUPERVISE = '"$@" & echo $! >pid; wait $!; echo $? >status'


def open_cell(folder: str) -> str:
    return f"{CLEAR_CELLS}mkdir -p {quote(f'{folder}/{OUTPUT_FOLDER}')}"


def list_names(folder: str) -> str:
    return f"ls {quote(folder)} 2>/dev/null; true"


def list_sizes(folder: str) -> str:
    return _for_each_file(folder, "stat -c '%s %n'")


def list_digests(folder: str) -> str:
    return _for_each_file(folder, "sha256sum")


def parse_listing(output: bytes) -> dict[str, str]:
    """The size or digest of each file in a listing, by its name."""
    rows = (line.partition(" ./") for line in output.decode(errors="replace").splitlines())
    return {name: value.strip() for value, found, name in rows if found}


def open_incoming(folder: str) -> str:
    incoming = quote(f"{folder}/{INCOMING}")
    return f"rm -rf {incoming} && mkdir -p {incoming}"


def accept_incoming(folder: str) -> str:
    return f"cd {quote(folder)} && mv -f {INCOMING}/* . && rmdir {INCOMING}"


def run(cell: str, toolchain: str, arguments: Sequence[str], timeout_s: float) -> str:
    """Prints the runner's exit status, or nothing if it had to be stopped."""
    command = join(["sh", "-c", _SUPERVISE, "sh", f"{toolchain}/{RUNNER}", *arguments])
    return f"""
cd {quote(cell)} && date +%s >started || exit 1
export LD_LIBRARY_PATH={quote(toolchain)} ADSP_LIBRARY_PATH={quote(toolchain)}
timeout -s KILL {timeout_s:.3f} {command} </dev/null >log 2>&1
if [ -f status ]; then cat status; else kill -9 "$(cat pid)"; true; fi
"""


def read_log(cell: str, with_logcat: bool) -> str:
    """Some builds of the runner log to logcat alone, and FastRPC always does."""
    script = f"cd {quote(cell)} && tail -c {MAX_LOG_BYTES} log || exit 1\n"
    if with_logcat:
        logcat = 'logcat -d -v threadtime --pid="$(cat pid)" -t "$(cat started).000"'
        script += f"if command -v logcat >/dev/null; then {logcat} | tail -c {MAX_LOG_BYTES}; fi\n"
    return script


def _for_each_file(folder: str, command: str) -> str:
    return f"cd {quote(folder)} 2>/dev/null && {command} ./* 2>/dev/null; true"
