"""Brings back a phone that is offline or silent: by reconnecting it, and then by a reboot.

adb can reboot only a phone whose adbd still starts commands. Any other needs the lab's own command to reset it.
"""

import logging
import os
import re
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from hexrig.errors import InputError
from hexrig.work import Remedy
from hexrig_agent.adb import AdbServer, Link, PhoneError
from hexrig_agent.identity import ONLINE

# One failed probe may be another agent's reconnecting, which must not be answered in kind.
FAILURES_BEFORE_REMEDY = 2
# These repeat until the phone has taken a reboot. Then it is only reconnected: it must not be rebooted for ever.
LADDER = (Remedy.RECONNECT, Remedy.RECONNECT, Remedy.REBOOT)
REMEDY_INTERVAL_S = 30.0
DIAL_INTERVAL_S = 1.0
RESET_TIMEOUT_S = 120.0

_ADDRESS = re.compile(r"\S+:\d{1,5}")

log = logging.getLogger(__name__)


class Ladder:
    """Counts one phone's failures, and picks ever stronger remedies for them."""

    def __init__(self) -> None:
        self._failures = 0
        self._remedies = 0
        self._due_at = 0.0
        self._was_rebooted = False

    def after_failure(self, now: float) -> Remedy | None:
        """Counts a failure, and gives the remedy to try now, if one is due."""
        self._failures += 1
        if self._failures < FAILURES_BEFORE_REMEDY or now < self._due_at:
            return None
        self._remedies += 1
        self._due_at = now + REMEDY_INTERVAL_S
        return Remedy.RECONNECT if self._was_rebooted else LADDER[(self._remedies - 1) % len(LADDER)]

    def after_reboot(self) -> None:
        """Notes that the phone took a request to reboot, or was reset."""
        self._was_rebooted = True


class Recovery:
    """Tries remedies on the failing phones of one adb server.

    It outlasts their stations, since a phone vanishes from adb's list while it reconnects.
    """

    def __init__(self, server: AdbServer, stop: threading.Event, reset_command: Sequence[str] = ()) -> None:
        self._server = server
        self._reset_command = reset_command
        self._stop = stop
        self._ladders: dict[str, Ladder] = {}
        self._dialers: dict[str, threading.Thread] = {}

    def keep_connected(self, address: str) -> None:
        """Connects a phone on the network, now and whenever the adb server loses it."""
        if not _ADDRESS.fullmatch(address):
            raise InputError(f"{address!r} is not HOST:PORT", "--connect")
        self._start_dialing(address, for_ever=True)

    def answered(self, serial: str) -> None:
        """Notes that a phone has answered, which clears its failures."""
        self._ladders.pop(serial, None)

    def failed(self, serial: str) -> None:
        """Notes that a phone has not answered, and tries the remedy that is due.

        A phone is spared a reboot only if it says that another agent has its lock: a silent one can say nothing.
        """
        ladder = self._ladders.setdefault(serial, Ladder())
        if (remedy := ladder.after_failure(time.monotonic())) is None:
            return
        link = Link(self._server, serial)
        with ExitStack() as stack:
            with suppress(PhoneError):
                if remedy is Remedy.REBOOT and stack.enter_context(link.hold()) is None:
                    return
            if self.apply(link, remedy) and remedy is Remedy.REBOOT:
                ladder.after_reboot()

    def apply(self, link: Link, remedy: Remedy) -> bool:
        """Reconnects or reboots a phone, and tells whether the request got through.

        Only the next probe or check can tell whether it helped, since a reboot cuts its own connection.
        """
        log.warning("%s: trying to %s it", link.serial, remedy)
        try:
            if remedy is Remedy.REBOOT:
                self._reboot(link)
            elif _ADDRESS.fullmatch(link.serial):
                # `adb reconnect` would make the server forget a phone on the network.
                self._server.disconnect(link.serial)
                self._start_dialing(link.serial, for_ever=False)
            else:
                self._server.reconnect(link.serial)
        except PhoneError as error:
            log.warning("%s: could not %s it: %s", link.serial, remedy, error)
            return False
        return True

    def _reboot(self, link: Link) -> None:
        """Reboots a phone over adb, or else resets it. It raises PhoneError if neither got through."""
        try:
            link.reboot()
        except PhoneError as error:
            if not self._reset_command:
                raise PhoneError(f"{error}; restart it by hand, or set HEXRIG_PHONE_RESET_COMMAND") from error
            log.warning("%s: resetting it, since %s", link.serial, error)
            _reset([*self._reset_command, link.serial])

    def _start_dialing(self, address: str, for_ever: bool) -> None:
        if not ((dialer := self._dialers.get(address)) and dialer.is_alive()):
            self._dialers[address] = threading.Thread(target=self._dial, args=(address, for_ever), daemon=True)
            self._dialers[address].start()

    def _dial(self, address: str, for_ever: bool) -> None:
        while not self._stop.is_set():
            with suppress(PhoneError):
                if address not in self._server.states():
                    self._server.connect(address)
                if not for_ever and self._server.states().get(address) == ONLINE:
                    return
            self._stop.wait(DIAL_INTERVAL_S)


def _reset(command: list[str]) -> None:
    # The command has no use for the agent's token.
    environment = {name: value for name, value in os.environ.items() if name != "HEXRIG_TOKEN"}
    try:
        subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, timeout=RESET_TIMEOUT_S, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise PhoneError(f"HEXRIG_PHONE_RESET_COMMAND failed: {error}") from error
