"""The warm process: it imports torch and ExecuTorch once, then forks for each batch.

It never loads a case or an SDK. The worker sends one socket for each batch over the control socket.
"""

import faulthandler
import gc
import json
import os
import signal
import socket
import sys
import traceback
from typing import NoReturn

from hexrig_pipeline.process.children import die_with_parent
from hexrig_pipeline.process.hub import hub
from hexrig_pipeline.sandbox.readable import interpreter_paths

READY = b"r"
# At Python's 700, a lowering spends a twentieth of its time looking for garbage.
ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def serve(control_fd: int) -> None:
    """Warms up, then forks a batch's process for each socket that the worker sends, until the worker is gone."""
    control = socket.socket(fileno=control_fd)
    faulthandler.enable()
    # Imports make objects that live for ever; looking through them for garbage takes seconds.
    gc.disable()
    sys.meta_path.insert(0, hub)
    from hexrig_pipeline.warm_up import warm_up

    warm_up()
    interpreter_paths()
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS, 2, 2)
    gc.enable()

    # Nobody waits for a batch's process: the worker sees its socket close.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control.send(READY)
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not message:
            os._exit(0)
        if os.fork() == 0:
            control.close()
            _run_batch(socket.socket(fileno=descriptors[0]))
        os.close(descriptors[0])


def _run_batch(channel: socket.socket) -> NoReturn:
    from hexrig_pipeline import batch

    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        die_with_parent()
        # The worker ends the whole batch by its process group.
        os.setpgid(0, 0)
        channel.set_inheritable(False)
        channel.sendall(b"%d\n" % os.getpid())
        batch.run(json.loads(channel.makefile("rb").readline()), channel)
        # A process that the case started may keep the socket open.
        channel.sendall(b"\nend\n")
    except BaseException:  # noqa: BLE001 - a forked child must never return into its parent's loop
        traceback.print_exc()
    os._exit(0)
