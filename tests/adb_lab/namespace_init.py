"""The first process of each of the lab's PID namespaces. Run as a script, with its plan as JSON.

It prints a line once its daemon listens, and exits when its standard input closes. The kernel then ends
the whole namespace, so nothing outlives the test process, however that dies.
"""

import ctypes
import errno
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

START_TIMEOUT_S = 30.0
DEVICES = ("null", "zero", "random", "urandom")

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def prctl(*arguments: int) -> None:
    checked(libc.prctl(*(ctypes.c_ulong(value) for value in (*arguments, 0, 0, 0, 0)[:5])))


def raise_loopback() -> None:
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def refuse_vsock() -> None:
    """adbd also listens on vsock, which a network namespace does not confine."""
    load, jump_if_equal, finish = 0x20, 0x15, 0x06
    number_offset, first_argument_offset, x86_64_socket = 0, 16, 41
    fail_with, allow = 0x00050000, 0x7FFF0000
    instructions = [
        (load, 0, 0, number_offset),
        (jump_if_equal, 0, 3, x86_64_socket),
        (load, 0, 0, first_argument_offset),
        (jump_if_equal, 0, 1, socket.AF_VSOCK),
        (finish, 0, 0, fail_with | errno.EAFNOSUPPORT),
        (finish, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in instructions))
    program = ctypes.create_string_buffer(struct.pack("HP", len(instructions), ctypes.addressof(code)))
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    prctl(no_new_privileges, 1)
    prctl(set_seccomp, filter_mode, ctypes.addressof(program))
    try:
        socket.socket(socket.AF_VSOCK).close()
    except OSError:
        return
    sys.exit("the filter does not refuse vsock on this machine")


def mount(source: str, target: Path, kind: str | None, flags: int) -> None:
    checked(libc.mount(source.encode(), bytes(target), kind and kind.encode(), ctypes.c_ulong(flags), None))


def enter(root: Path, visible: list[str]) -> None:
    """Make `root` the root folder, with nothing of the host's in it but `visible`, read-only."""
    read_only, remount, bind, recursive = 1, 32, 4096, 16384
    for path in visible:
        target = root / path.lstrip("/")
        target.mkdir(parents=True, exist_ok=True)
        mount(path, target, None, bind | recursive)
        # A user namespace may not drop these from a mount.
        locked = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        mount("none", target, None, remount | bind | read_only | locked)
    for device in DEVICES:
        (root / "dev" / device).touch()
        mount(f"/dev/{device}", root / "dev" / device, None, bind)
    mount("proc", root / "proc", "proc", 0)
    os.chroot(root)
    os.chdir("/")


def drop_capabilities() -> None:
    """From all that is started afterwards, which then can neither mount nor leave its root folder."""
    drop_from_bounding_set = 24
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        prctl(drop_from_bounding_set, capability)


def wait_until_listening(daemon: subprocess.Popen[bytes], address: str | int) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while daemon.poll() is None and time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as probe:
            if probe.connect_ex(address if isinstance(address, str) else (b"127.0.0.1", address)) == 0:
                return
        time.sleep(0.01)
    sys.exit(f"{daemon.args!r} does not listen; its exit status is {daemon.returncode}")


def main() -> None:
    plan = json.loads(sys.argv[1])
    if os.getpid() != 1 or Path("/proc/self/ns/net").stat().st_ino == plan["host_network"]:
        sys.exit("this must start in namespaces of its own")
    raise_loopback()
    refuse_vsock()
    if "root" in plan:
        enter(Path(plan["root"]), plan["visible"])
    drop_capabilities()
    if "command" in plan:
        daemon = subprocess.Popen(plan["command"], env=plan["env"], stdin=subprocess.DEVNULL, stdout=sys.stderr)
        wait_until_listening(daemon, plan["address"])
    # Orphans come to this process, and must not stay as zombies.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
