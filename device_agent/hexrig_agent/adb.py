"""Makes calls to an adb server, each with a real deadline.

adbutils' timeouts measure silence, and with one set, a `send` may be partial, which adbutils does not check.
So here the sockets block, and a watchdog cuts them when the call has to end.
"""

import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from adbutils import AdbClient, AdbConnection, AdbError

from hexrig.errors import LabError, LeaseLostError

# How long a healthy phone may take over a trivial command, even while it is busy.
PATIENCE_S = 20.0
# Slower than poor Wi-Fi: a transfer that cannot keep this up has stalled.
MIN_BYTES_PER_S = 256 * 1024
# Each file of a transfer waits for an answer.
MAX_S_A_FILE = 0.1
WATCHDOG_TICK_S = 0.05
MAX_QUOTED_OUTPUT_CHARS = 500
LOCK = "/data/local/tmp/hexrig.lock"
# mksh hands a child no descriptor above 2, so flock gets the file as its input. `read` ends with the connection.
HOLD_SCRIPT = f"""
exec 9>>{LOCK}
flock -n 0 <&9; case $? in 0) echo held;; 1) echo busy; exit;; *) exit;; esac
read line
"""
SHELL_STDIN, SHELL_STDOUT, SHELL_EXIT = 0, 1, 3
MAX_SYNC_CHUNK_BYTES = 64 * 1024
EXECUTABLE_FILE_MODE = 0o100755

# adbutils lets its parsing of a cut stream fail in all of these ways.
BROKEN_CALL = (AdbError, OSError, EOFError, AssertionError, ValueError, struct.error)


class PhoneError(LabError):
    """A phone, or the connection to it, failed."""


class _Connection(AdbConnection):  # type: ignore[misc]
    def _safe_connect(self) -> socket.socket:
        # Where nothing listens, adbutils would start a server on 5037, whatever port was asked for.
        stream: socket.socket = self._create_socket()
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return stream

    def close(self) -> None:
        # adbutils sleeps here, three times for each shell command.
        self.conn.close()


class _Call(AdbClient):  # type: ignore[misc]
    """The client of one call, which another thread can cut."""

    def __init__(self, host: str, port: int) -> None:
        super().__init__(host, port)
        self._connections: list[_Connection] = []
        self.cut_by: Exception | None = None

    def make_connection(self, timeout: float | None = None) -> _Connection:
        connection = _Connection(self.host, self.port)
        self._connections.append(connection)
        if self.cut_by:
            raise self.cut_by
        return connection

    def watch(self, check: Callable[[], None], done: threading.Event) -> None:
        try:
            while not done.wait(WATCHDOG_TICK_S):
                check()
        except (PhoneError, LeaseLostError) as error:
            self.cut_by = error
            for connection in self._connections:
                with suppress(OSError):
                    connection.conn.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for connection in self._connections:
            connection.close()


@dataclass(frozen=True)
class AdbServer:
    """An adb server's address, with the calls that go to the server and not to a phone."""

    host: str
    port: int
    patience_s: float = PATIENCE_S

    def states(self) -> dict[str, str]:
        """Gives each phone's state by its serial, as `adb devices` has it."""
        with self.call("listing phones", self.patience_s) as call:
            # adbutils' own list() splits at spaces, which both a serial and a state may hold.
            connection = call.make_connection()
            connection.send_command("host:devices")
            connection.check_okay()
            return dict(line.split("\t", 1) for line in connection.read_string_block().splitlines())

    def connect(self, address: str) -> None:
        """Asks the server to connect to a phone on the network. Only `states` tells whether it worked."""
        with self.call(f"connecting {address}", self.patience_s) as call:
            call.connect(address)

    def disconnect(self, address: str) -> None:
        """Makes the server drop a phone on the network."""
        with self.call(f"disconnecting {address}", self.patience_s) as call:
            call.disconnect(address)

    def reconnect(self, serial: str) -> None:
        """Makes the server close and reopen its connection to a phone."""
        with self.call(f"reconnecting {serial}", self.patience_s) as call:
            call.device(serial).open_transport("reconnect")

    @contextmanager
    def call(self, action: str, timeout_s: float, check: Callable[[], None] | None = None) -> Iterator[_Call]:
        """Gives a client whose connections are cut after `timeout_s`, or as soon as `check` raises."""
        deadline = time.monotonic() + timeout_s

        def check_all() -> None:
            if time.monotonic() > deadline:
                raise PhoneError(f"adb: {action} had no answer within {timeout_s:.0f} s")
            if check:
                check()

        call, done = _Call(self.host, self.port), threading.Event()
        threading.Thread(target=call.watch, args=(check_all, done), name="adb-watchdog", daemon=True).start()
        try:
            yield call
        except BROKEN_CALL as error:
            raise call.cut_by or PhoneError(f"adb: {action} failed: {_reason(error)}") from error
        finally:
            done.set()
            call.close()
        # A cut stream can look like a short, whole one.
        if call.cut_by:
            raise call.cut_by


@dataclass(frozen=True)
class Hold:
    """A held lock on a phone. It lasts as long as this connection, so no longer than the agent, adbd or the cable."""

    stream: socket.socket

    def is_kept(self) -> bool:
        """Tells whether the connection, and so the lock, is still there."""
        return not select.select([self.stream], [], [], 0)[0]


@dataclass(frozen=True)
class Link:
    """Runs commands on one phone and moves its files. Calls raise PhoneError, or LeaseLostError once cancelled."""

    server: AdbServer
    serial: str
    cancelled: threading.Event = field(default_factory=threading.Event)

    def until(self, cancelled: threading.Event) -> "Link":
        """Gives a link to the same phone whose calls end when this event is set."""
        return replace(self, cancelled=cancelled)

    def shell(self, action: str, script: str, takes_s: float = 0.0) -> bytes:
        """Runs a script that must succeed, and gives its standard output. `action` names it in errors."""
        with self._call(action, takes_s) as call:
            # The older protocol cannot tell a lost phone from the end of the output. Every Snapdragon with
            # an HTP has this one, which the public `shell2` would ask about over a connection of its own.
            result = call.device(self.serial)._shell_v2(script)
        if result.returncode != 0:
            output = result.output.decode(errors="replace").strip()[-MAX_QUOTED_OUTPUT_CHARS:]
            raise PhoneError(f"adb: {action} on {self.serial} exited with {result.returncode}: {output}")
        return bytes(result.stdout)

    @contextmanager
    def hold(self) -> Iterator[Hold | None]:
        """Locks the phone against every other agent for the block. Gives None if another has the lock."""
        with ExitStack() as stack:
            with self._call("locking the phone", 0.0) as call:
                connection = call.device(self.serial).open_transport()
                connection.send_command(f"shell,v2,raw:{HOLD_SCRIPT}")
                connection.check_okay()
                answer = _answer(connection)
                stream = stack.enter_context(connection.conn.dup())
            if answer not in ("held", "busy"):
                raise PhoneError(f"adb: locking {self.serial} failed: {answer}")
            yield Hold(stream) if answer == "held" else None
            if answer == "held":
                self._let_go(stream)

    def _let_go(self, stream: socket.socket) -> None:
        """Releases the lock and waits for its shell to end, or the next turn could find the lock still taken."""
        with suppress(OSError):
            stream.settimeout(self.server.patience_s)
            stream.sendall(struct.pack("<BIc", SHELL_STDIN, 1, b"\n"))
            stream.recv(1)

    def reboot(self) -> None:
        """Reboots the phone, and raises PhoneError unless adbd took the command. Its answer may well be cut off."""
        is_taken = False
        try:
            with self._call("rebooting", 0.0) as call:
                connection = call.device(self.serial).open_transport()
                connection.send_command("shell,v2,raw:reboot")
                connection.check_okay()
                is_taken = True
                # Hanging up sooner would end the command on the phone.
                connection.read_until_close()
        except PhoneError:
            if not is_taken:
                raise

    def push(self, files: Mapping[str, Path], folder: str) -> None:
        """Copies files, by name, into a folder on the phone.

        They share one connection: adbutils would take two for each file, and send 4 KB at a time.
        """
        with self._call(f"pushing to {folder}", _transfer_s(path.stat().st_size for path in files.values())) as call:
            connection = self._open_sync(call)
            for name, path in files.items():
                _send_file(connection, path, f"{folder}/{name}")

    def pull(self, folder: str, sizes: Mapping[str, int], into: Path) -> None:
        """Copies files, by name, from a folder on the phone. Their expected sizes set the deadline.

        They share one connection, since a script may leave tens of thousands.
        """
        with self._call(f"pulling from {folder}", _transfer_s(sizes.values())) as call:
            connection = self._open_sync(call)
            for name in sizes:
                _receive_file(connection, f"{folder}/{name}", into / name)

    def _open_sync(self, call: _Call) -> _Connection:
        connection: _Connection = call.device(self.serial).open_transport()
        connection.send_command("sync:")
        connection.check_okay()
        return connection

    @contextmanager
    def _call(self, action: str, takes_s: float) -> Iterator[_Call]:
        patience_s = self.server.patience_s
        next_probe = time.monotonic() + patience_s

        def check() -> None:
            nonlocal next_probe
            if self.cancelled.is_set():
                raise LeaseLostError(f"{action} on {self.serial} was cancelled")
            # A frozen phone is as silent as a long run. Only asking tells them apart.
            if takes_s > patience_s and time.monotonic() > next_probe:
                self.shell(f"a probe while {action}", "true")
                next_probe = time.monotonic() + patience_s

        check()
        with self.server.call(f"{action} on {self.serial}", patience_s + takes_s, check) as call:
            yield call


def _transfer_s(sizes: Iterable[int]) -> float:
    return sum(MAX_S_A_FILE + size / MIN_BYTES_PER_S for size in sizes)


def _packet(kind: bytes, data: bytes) -> bytes:
    return struct.pack("<4sI", kind, len(data)) + data


def _receive_file(sync: _Connection, remote: str, local: Path) -> None:
    sync.conn.sendall(_packet(b"RECV", remote.encode()))
    with local.open("wb") as file:
        while True:
            kind, size = struct.unpack("<4sI", sync.read_exact(8))
            if kind == b"DONE":
                return
            if kind not in (b"DATA", b"FAIL") or size > MAX_SYNC_CHUNK_BYTES:
                raise EOFError
            data = sync.read_exact(size)
            if kind == b"FAIL":
                raise AdbError(f"{local.name}: {data.decode(errors='replace')}")
            file.write(data)


def _send_file(sync: _Connection, local: Path, remote: str) -> None:
    sync.conn.sendall(_packet(b"SEND", f"{remote},{EXECUTABLE_FILE_MODE}".encode()))
    with local.open("rb") as file:
        while chunk := file.read(MAX_SYNC_CHUNK_BYTES):
            sync.conn.sendall(_packet(b"DATA", chunk))
    sync.conn.sendall(struct.pack("<4sI", b"DONE", int(time.time())))
    status, _ = struct.unpack("<4sI", sync.read_exact(8))
    if status != b"OKAY":
        raise AdbError(status.decode(errors="replace"))


def _answer(shell: _Connection) -> str:
    """Reads the first line of a running shell's output, or its complaints if it ends without one."""
    output, complaints = b"", b""
    while not output.endswith(b"\n"):
        kind, size = struct.unpack("<BI", shell.read_exact(5))
        data = shell.read_exact(size)
        if kind == SHELL_EXIT:
            return complaints.decode(errors="replace").strip()
        output, complaints = (output + data, complaints) if kind == SHELL_STDOUT else (output, complaints + data)
    return output.decode(errors="replace").strip()


def _reason(error: Exception) -> str:
    if str(error) == "FAIL":
        return "the phone refused the file; its storage may be full"
    if isinstance(error, AdbError | OSError) and str(error):
        return str(error)
    return "the connection was lost"
