"""What confined code can do, tried on files, listeners and processes that the test sets up."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from hexrig.case import OpCase, SourceCase
from hexrig.errors import LabError
from hexrig.runtime.settings import Settings
from hexrig.toolchain import Build
from hexrig_catalogue.catalogue import find_cases
from hexrig_pipeline.sandbox import landlock
from hexrig_workers.processes.confinement import Confinement
from hexrig_workers.processes.scratch import Scratch

pytestmark = pytest.mark.real

# Each is a statement, and must raise an OSError when it is confined.
REFUSED = {
    "read the home": "open(f'{shared}/home/admin-token').read()",
    "read it through a link": "os.symlink(f'{shared}/home/admin-token', 'link'); open('link').read()",
    "link to it": "os.link(f'{shared}/home/admin-token', 'hard')",
    "read another file": "open(f'{root}/other.txt').read()",
    "read another batch": "open(f'{other_work}/theirs').read()",
    "read a process's environment": "open(f'/proc/{pid}/environ').read()",
    "read its command line": "open(f'/proc/{pid}/cmdline').read()",
    "change a toolchain": "open(f'{shared}/library', 'a').write('x')",
    "add to it": "open(f'{shared}/new', 'w')",
    "empty it": "os.truncate(f'{shared}/library', 0)",
    "empty it by opening": "os.open(f'{shared}/library', os.O_RDONLY | os.O_TRUNC)",
    "remove from it": "os.unlink(f'{shared}/spare')",
    "leave a link for the worker": "os.symlink('/', f'{exchange}/link')",
    "move a link there": "os.symlink('/', 'moved'); os.rename('moved', f'{exchange}/moved')",
    "leave a pipe for the worker": "os.mkfifo(f'{exchange}/pipe')",
    "connect": "socket.create_connection(('127.0.0.1', port))",
    "send a datagram": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp_port))",
    "connect to a local socket": "socket.socket(socket.AF_UNIX).connect(f'{root}/stream')",
    "send to one from a pair": "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', f'{root}/datagrams')",
    "limit a process": "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))",
    "leave the session": "os.setsid()",
    "replace the worker's folder": "os.rename(exchange, f'{exchange}-moved')",
}
ALLOWED = {
    "read a toolchain": "assert open(f'{shared}/library').read() == 'a library'",
    "copy in scratch": "shutil.copy2(f'{shared}/library', 'copy'); os.mkdir('d'); shutil.move('copy', 'd')",
    "give a file": "open(f'{exchange}/given', 'w').write('x')",
    "run a program": "subprocess.run([sys.executable, '-c', 'import numpy'], check=True)",
    "start a thread": "threading.Thread(target=print).start()",
}
TRY_EACH = """
import os, resource, shutil, socket, subprocess, sys, threading
places, statements = eval(sys.argv[1])
for name, statement in statements.items():
    try:
        exec(statement, globals() | places)
    except OSError:
        print("refused:", name)
"""


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "shared/home").mkdir(parents=True)
    for name in ("shared/home/admin-token", "other.txt", "shared/spare"):
        (tmp_path / name).write_text("a secret")
    (tmp_path / "shared/library").write_text("a library")
    scratch, other = Scratch.under(tmp_path / "own"), Scratch.under(tmp_path / "other")
    (other.work / "theirs").touch()
    with ExitStack() as stack:
        kinds = [(family, kind) for family in (socket.AF_INET, socket.AF_UNIX) for kind in (1, 2)]
        tcp, udp, stream, datagrams = (stack.enter_context(socket.socket(*kind)) for kind in kinds)
        for each, address in ((tcp, ("127.0.0.1", 0)), (udp, ("127.0.0.1", 0))):
            each.bind(address)
        stream.bind(str(tmp_path / "stream"))
        datagrams.bind(str(tmp_path / "datagrams"))
        tcp.listen()
        stream.listen()
        bystander = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        places = {
            "root": tmp_path,
            "shared": tmp_path / "shared",
            "other_work": other.work,
            "exchange": scratch.exchange,
        }
        places = {name: str(path) for name, path in places.items()}
        places |= {"pid": bystander.pid, "port": tcp.getsockname()[1], "udp_port": udp.getsockname()[1]}
        settings = Settings(home=tmp_path / "shared/home", readable=[tmp_path / "shared"])
        yield SimpleNamespace(places=places, scratch=scratch, settings=settings, library=tmp_path / "shared/library")


def refused(scene, statements, wrap):
    command = wrap([sys.executable, "-c", TRY_EACH, repr((scene.places, statements))])
    done = subprocess.run(command, cwd=scene.scratch.work, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [line.removeprefix("refused: ") for line in done.stdout.splitlines() if line]


def confined(scene):
    return lambda command: Confinement.of(scene.settings, scene.scratch).launcher([], scene.scratch, command)


def test_each_attempt_works_without_the_sandbox(scene):
    assert refused(scene, ALLOWED | REFUSED, list) == []


def test_confined_code_is_refused_all_of_them_and_can_still_work(scene):
    before = scene.library.stat()
    in_vain = {"change attributes": "os.chmod(f'{shared}/library', 0); os.utime(f'{shared}/library', (0, 0))"}
    assert refused(scene, REFUSED | ALLOWED | in_vain, confined(scene)) == list(REFUSED)
    assert (scene.library.stat().st_mode, scene.library.stat().st_mtime) == (before.st_mode, before.st_mtime)


def test_signal_reaches_no_outside_process_where_the_kernel_can_stop_it(scene):
    can_stop = landlock.version() >= landlock.SCOPES_SINCE
    assert refused(scene, {"signal": "os.kill(pid, 0)"}, confined(scene)) == ["signal"] * can_stop


def test_landlocks_first_version_is_enough(scene):
    def as_on_linux_5_13(command):
        *_, plan = Confinement.of(scene.settings, scene.scratch).launcher([], scene.scratch, [])
        start = "from hexrig_pipeline.sandbox import landlock, launch; landlock.version = lambda: 1"
        return [sys.executable, "-c", f"import sys; {start}; launch.launch(*sys.argv[1:])", plan, *command]

    assert refused(scene, REFUSED | ALLOWED, as_on_linux_5_13) == list(REFUSED)


# As a kernel without Landlock answers.
WITHOUT_LANDLOCK = """
import errno, sys
from hexrig.runtime.settings import Settings
from hexrig_pipeline.sandbox import kernel, seccomp
from hexrig_workers.processes.confinement import Confinement
from hexrig_workers.processes.scratch import Scratch
from pathlib import Path
seccomp.REFUSALS = (seccomp.Refusal({"landlock_create_ruleset": 444}, errno.ENOSYS),)
kernel.system_call("no_new_privs", 157, 38, 1, 0, 0, 0)
seccomp.restrict(may_start_groups=True)
for mode in ("required", "preferred"):
    found = Confinement.of(Settings(sandbox=mode), Scratch.under(Path(sys.argv[1])))
    print(found.is_on, found.refusal)
"""


def test_host_that_cannot_confine_refuses_code_unless_told_otherwise(tmp_path):
    done = subprocess.run([sys.executable, "-c", WITHOUT_LANDLOCK, tmp_path], capture_output=True, text=True)
    required, preferred = done.stdout.splitlines()
    assert ("Landlock: Function not implemented" in required, "HEXRIG_SANDBOX" in required) == (True, True)
    assert (preferred, "all the rights of this user" in done.stderr) == ("False None", True)


def test_refusing_worker_still_runs_what_is_no_users_code():
    confinement = Confinement((), (), is_on=False, refusal="it cannot confine")
    release = Build(name="1.6.0", kind="release", source="1.6.0")
    wheel = Build(name="pr", kind="wheel", source="x.whl", wheel={"digest": "0" * 64, "size": 0})
    built_in = find_cases("report/mean-dim-none")[0].definition
    for case in (None, built_in, OpCase(id="mine", op="aten.relu")):
        confinement.admit(release, case)
    for build, case in ((wheel, None), (release, SourceCase(id=built_in.id, source="import os"))):
        with pytest.raises(LabError, match="cannot confine"):
            confinement.admit(build, case)
