"""The test runner's front: it hands its run to a warm emulator_runner.py, and ends as that run does.

Its first argument is that file's source. It imports little, since it starts for every cell.
"""

import json
import os
import socket
import sys

source = sys.argv.pop(1)
# An abstract socket ends with its process, as when the phone is killed. All phones share one network.
address = f"\0runner-{os.stat('/proc/self/ns/pid').st_ino}-{os.environ.get('LD_LIBRARY_PATH', '')[-16:]}"  # noqa: PTH116
connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
if connection.connect_ex(address):
    import subprocess

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        subprocess.Popen(
            [sys.executable, "-I", "-W", "ignore", "-c", source, str(listener.fileno())],
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
        connection.connect(address)

caller = {"argv": sys.argv, "folder": os.getcwd(), "environment": dict(os.environ)}  # noqa: PTH109
socket.send_fds(connection, [json.dumps(caller).encode()], [sys.stderr.fileno()])
if (status := int(connection.recv(16))) < 0:
    os.kill(os.getpid(), -status)
os._exit(status)
