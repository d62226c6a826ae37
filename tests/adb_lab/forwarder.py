"""A port on the host's loopback that leads to the adb server's socket, the one way into the lab."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

CHUNK_BYTES = 256 * 1024

Send = Callable[[bytes], None]
Tap = Callable[[Send], Send]
"""Wraps the sending of one connection's requests to the server."""


class Forwarder:
    def __init__(self, target: Path, tap: Tap = lambda send: send) -> None:
        self._tap = tap
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.connect(str(self._target))
            answers = threading.Thread(target=_copy, args=(server, client, client.sendall), daemon=True)
            answers.start()
            _copy(client, server, self._tap(server.sendall))
            answers.join()


def _copy(source: socket.socket, sink: socket.socket, send: Send) -> None:
    with suppress(OSError):
        while data := source.recv(CHUNK_BYTES):
            send(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
