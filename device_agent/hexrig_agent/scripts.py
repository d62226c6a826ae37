"""Writes the shell scripts that a phone runs, and reads their output.

They use only what mksh and toybox have, and quote every name. Their folders are:

/data/local/tmp/hexrig/
    toolchains/KEY/    a runner with its libraries, kept from cell to cell; the folder's time is its last use
    cells/KEY/         the one cell that is running, under a name that is never used again
"""

import re
from collections.abc import Sequence
from shlex import join, quote

from hexrig_runner.driver import DSP_LOG_LEVELS, ETDUMP, OUTPUT_FOLDER, RESULTS

ROOT = "/data/local/tmp/hexrig"
TOOLCHAINS = f"{ROOT}/toolchains"
CELLS = f"{ROOT}/cells"
# Files wait in this subfolder until their hashes have been checked.
INCOMING = ".incoming"
MAX_LOG_BYTES = 4 * 1024 * 1024
# The daemon that logs the DSP's crashes has a pid of its own. Other processes' errors could be taken for the run's.
DSP_LOG_TAGS = "adsprpc cdsprpcd"
COMMANDS = "cat date find flock ls mkdir mv readlink rm rmdir sha256sum stat tail timeout touch xargs"

FREE_SPACE = "stat -f -c 'free blocks: %a of %S' /data/local/tmp"
LIST_TOOLCHAINS = f"{FREE_SPACE}; ls -tr {TOOLCHAINS} 2>/dev/null; true"
LIST_MISSING_COMMANDS = f'for name in {COMMANDS}; do command -v "$name" >/dev/null || echo "$name"; done'

# A runner outlives the connection that started it. Its pid may be another process's after a reboot,
# so that process must also be working in a cell's folder. Its status may be written while that is removed.
_REMOVE_CELL = f"""
    if [ -f "$cell/pid" ] && [ ! -f "$cell/status" ] && read -r pid <"$cell/pid"; then
        case "$(readlink "/proc/$pid/cwd")" in {CELLS}/*) kill -9 "$pid";; esac
    fi
    rm -rf "$cell" 2>/dev/null || rm -rf "$cell"
"""
CLEAR_CELLS = f'for cell in {CELLS}/*; do [ -e "$cell" ] || continue; {_REMOVE_CELL} done\n'

# What `timeout` makes of a signal varies with toybox's version, so a shell inside it keeps the status.
_SUPERVISE = '"$@" & echo $! >pid; wait $!; echo $? >status'


def open_cell(cell: str, toolchain: str) -> str:
    """Gives a script that clears earlier cells, makes this one's folder, and prints what `parse_stock` reads."""
    return f"""{CLEAR_CELLS}
mkdir -p {quote(f"{cell}/{OUTPUT_FOLDER}")} {quote(f"{cell}/{INCOMING}")} || exit 1
{FREE_SPACE}
cd {quote(toolchain)} 2>/dev/null && touch . && ls; true
"""


def close_cell(cell: str) -> str:
    """Gives a script that kills the cell's runner, if it still runs, and removes its folder."""
    return f"cell={quote(cell)}{_REMOVE_CELL}"


def evict(toolchain: str) -> str:
    """Gives a script that removes a toolchain's folder, and prints the free space."""
    return f"rm -rf {quote(toolchain)} && {FREE_SPACE}"


def parse_free(output: str) -> int | None:
    """Reads the free bytes from what FREE_SPACE printed; None if they are not there."""
    match = re.search(r"^free blocks: (\d+) of (\d+)", output, re.MULTILINE)
    return int(match[1]) * int(match[2]) if match else None


def parse_stock(output: bytes) -> tuple[int | None, list[str]]:
    """Reads the free bytes, and the names of the files or folders that are listed after them."""
    text = output.decode(errors="replace")
    free = parse_free(text)
    return free, text.splitlines()[free is not None :]


def list_sizes_and_digests(folder: str) -> str:
    """Gives a script that lists the sizes of a folder's files and, after an empty line, their digests."""
    sizes = _for_each_file(folder, "stat -c '%s %n'")
    return f"echo sizes; {sizes}; echo; {list_digests(folder)}"


def list_digests(folder: str) -> str:
    """Gives a script that lists the SHA-256 of each file in a folder."""
    return _for_each_file(folder, "sha256sum")


def parse_listing(output: bytes) -> dict[str, str]:
    """Reads the size or digest of each file in a listing, by its name."""
    rows = (line.partition(" ./") for line in output.decode(errors="replace").splitlines())
    return {name: value.strip() for value, found, name in rows if found}


def open_incoming(folder: str) -> str:
    """Gives a script that makes an empty subfolder, in which pushed files wait until they have been checked."""
    incoming = quote(f"{folder}/{INCOMING}")
    return f"rm -rf {incoming} && mkdir -p {incoming}"


def accept_incoming(folder: str) -> str:
    """Gives a script that moves the checked files up into the folder."""
    return f"cd {quote(folder)} && mv -f {INCOMING}/* . && rmdir {INCOMING}"


def run(cell: str, toolchain: str, runner: str, arguments: Sequence[str], timeout_s: float) -> str:
    """Gives a script that starts the runner and prints what `parse_ending` reads."""
    farf = quote(f"{toolchain}/{runner}.farf")
    command = join(["sh", "-c", _SUPERVISE, "sh", f"{toolchain}/{runner}", *arguments])
    return f"""
cd {quote(cell)} || exit 0
[ -f pid ] && rm -f pid status {RESULTS}
[ -s {farf} ] || echo {DSP_LOG_LEVELS} >{farf}
date +%s >started
export LD_LIBRARY_PATH={quote(toolchain)} ADSP_LIBRARY_PATH={quote(toolchain)}
timeout -s KILL {timeout_s:.3f} {command} </dev/null >log 2>&1
if [ -f status ]; then cat status {RESULTS} 2>/dev/null; else kill -9 "$(cat pid)"; fi
true
"""


def parse_ending(output: bytes) -> tuple[int | None, bytes]:
    """Reads a runner's exit status, which is None if it had to be stopped, and its manifest of results, if any."""
    status, _, results = output.partition(b"\n")
    return int(status) if status.isdigit() else None, results


def read_log(cell: str, with_logcat: bool) -> str:
    """Gives a script that prints the end of the runner's log and, if asked, of its logcat and the DSP's.

    Some builds of the runner log to logcat alone, and FastRPC always does.
    """
    script = f"cd {quote(cell)} && tail -c {MAX_LOG_BYTES} log || exit 1\n"
    if with_logcat:
        script += "command -v logcat >/dev/null || exit 0\n"
        for which in ('--pid="$(cat pid)"', f"-s {DSP_LOG_TAGS}"):
            script += f'logcat -d -v threadtime -t "$(cat started).000" {which} | tail -c {MAX_LOG_BYTES}\n'
    return script


def read_etdump(cell: str) -> str:
    """Gives a script that prints the ETDump. A runner that was built without the event tracer writes none."""
    return f"cat {quote(f'{cell}/{ETDUMP}')} 2>/dev/null; true"


def _for_each_file(folder: str, command: str) -> str:
    # A script's outputs can be too many for one command's arguments.
    files = "find . -maxdepth 1 -type f -print0"
    return f"cd {quote(folder)} 2>/dev/null && {files} | xargs -0 {command} 2>/dev/null; true"
