import json
import subprocess
import sys

import pytest

from hexrig_workers.processes import watchdog
from hexrig_workers.processes.scratch import Scratch
from hexrig_workers.processes.watchdog import Allowance, Watchdog, processes_of
from tests.waiting import wait_for

pytestmark = pytest.mark.real

ALLOWANCE = Allowance(memory_mb=60, processes=20, output_mb=8)
# A warm process, a batch's first process, which outlives a breach, and its child, which breaks a limit.
SESSION = """
import os, sys, tempfile, threading, time
def stay(): time.sleep(3600)
if os.fork() == 0:
    os.setpgid(0, 0)
    print(os.getpid(), flush=True)
    input()
    if (child := os.fork()) == 0:
        exec(sys.argv[1])
        stay()
    os.waitpid(child, 0)
    print(child, flush=True)
stay()
"""
ALL_AT_ONCE = "for _ in range({count}):\n  if os.fork() == 0: {action}; stay()"
BREACHES = {
    "one process's memory": ("hoard = b'x' * 2**27", "memory", "resident"),
    "all together": (ALL_AT_ONCE.format(count=5, action="hoard = b'x' * 2**25"), "memory", "together"),
    "processes": (ALL_AT_ONCE.format(count=30, action="pass"), "limit", "processes"),
    "threads": ("[threading.Thread(target=stay).start() for _ in range(30)]", "limit", "processes"),
    "files": ("os.mkdir('d'); [open(f'd/{n}', 'wb').write(b'x' * 2**20) for n in range(10)]", "limit", "8 MB"),
    "a log without a name": ("log = tempfile.TemporaryFile(dir='.'); log.write(b'x' * 2**24)", "limit", "8 MB"),
    "time": ("pass", "timeout", "still running"),
}


@pytest.mark.parametrize("name", BREACHES)
def test_breach_kills_the_batchs_children_and_says_why(tmp_path, monkeypatch, name):
    monkeypatch.setattr(watchdog, "SLOW_INTERVAL_S", 0.05)
    (action, cause, words), scratch = BREACHES[name], Scratch.under(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [sys.executable, "-I", "-S", "-c", SESSION, action]
    with subprocess.Popen(command, cwd=scratch.work, start_new_session=True, **pipes) as warm:
        guard = Watchdog(warm.pid, ALLOWANCE._replace(output_mb=1000), scratch)
        try:
            allowance = ALLOWANCE._replace(time_s=0 if name == "time" else 120)
            with guard.watching(int(warm.stdout.readline()), allowance, scratch):
                warm.stdin.write("\n")
                note = json.loads((scratch.exchange / f"breach-{int(warm.stdout.readline())}.json").read_text())
            assert (note[0], words in note[1]) == (cause, True)
            wait_for(lambda: [each.pid for each in processes_of(warm.pid)] == [warm.pid], "the batch's end")
        finally:
            guard.end_session()


def test_what_a_wheel_starts_outside_any_batch_is_held_too(tmp_path):
    command = [sys.executable, "-c", "import os, time\nfor _ in range(5): os.fork()\ntime.sleep(3600)"]
    with subprocess.Popen(command, start_new_session=True) as warm:
        guard = Watchdog(warm.pid, ALLOWANCE, Scratch.under(tmp_path))
        wait_for(lambda: not processes_of(warm.pid), "the session's end")
    assert "20 processes" in guard.reason


WITHOUT_OPEN_FILES = """
import pathlib, resource, sys
from hexrig_workers.processes import watchdog
ward = watchdog._Ward(watchdog.Allowance(60, 20, 8), watchdog.Scratch.under(pathlib.Path(sys.argv[1])))
resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
print(watchdog._breach(ward, []))
"""


def test_worker_without_open_files_does_not_blame_a_batch_for_its_output(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_OPEN_FILES, tmp_path], text=True) == "None\n"
