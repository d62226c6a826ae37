"""The agent keeps a station for each phone on an adb server, and tells the service what it has."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from hexrig import __version__
from hexrig.abilities import all_abilities
from hexrig.errors import AccessError, HexrigError, ServiceAwayError
from hexrig.runtime.settings import Settings
from hexrig.runtime.work_client import WorkClient
from hexrig.work import PRESENCE_INTERVAL_S, Phone, Presence
from hexrig_agent.adb import AdbServer, Link, PhoneError
from hexrig_agent.fitness import Fitness
from hexrig_agent.recovery import Recovery
from hexrig_agent.spool import open_spool, send_left_over
from hexrig_agent.station import Rack, Station

SCAN_INTERVAL_S = 0.25
ANNOUNCE_RETRY_INTERVAL_S = 1.0

log = logging.getLogger(__name__)


def run_agent(
    client: WorkClient,
    name: str,
    settings: Settings,
    server: AdbServer,
    addresses: Iterable[str],
    stop: threading.Event,
) -> None:
    """Serves an adb server's phones until `stop` is set, and finishes the running cells. `addresses` stay connected.

    It waits for a service or an adb server that is away. A refused token raises, and sets `stop`.
    """
    with open_spool(settings.home, name) as spool:
        recovery = Recovery(server, stop, settings.phone_reset_command)
        rack = Rack(client, name, settings.cache, spool, recovery, Fitness.of(settings), stop)
        roster = Roster(server, lambda serial, state: Station(rack, Link(server, serial), state))
        announcer, left_over = Announcer(client, name, settings.note_alive), spool.waiting()
        try:
            for address in addresses:
                rack.recovery.keep_connected(address)
            while not stop.is_set():
                with suppress(ServiceAwayError):
                    for result in filter(Path.exists, left_over):
                        send_left_over(client, result)
                roster.scan()
                announcer.announce(roster.phones())
                stop.wait(SCAN_INTERVAL_S)
        finally:
            stop.set()
            roster.join()
        with suppress(HexrigError):
            announcer.announce(())


class Roster:
    """Keeps a station for each phone that adb lists, and never more than one for a serial."""

    def __init__(self, server: AdbServer, make_station: Callable[[str, str], Station]) -> None:
        self._server = server
        self._make_station = make_station
        self._stations: dict[str, Station] = {}
        self._outage = Outage(f"the adb server at {server.host}:{server.port}")

    def scan(self) -> None:
        """Asks adb for its phones, tells each station its phone's state, and starts a station for each new one."""
        try:
            states = self._server.states()
            self._outage.end()
        except PhoneError as error:
            states = {}
            self._outage.begin(f"{error}; start it with `adb -P {self._server.port} start-server`")
        self._stations = {serial: station for serial, station in self._stations.items() if station.is_alive()}
        for serial, station in self._stations.items():
            station.state = states.get(serial)
        for serial in states.keys() - self._stations.keys():
            self._stations[serial] = self._make_station(serial, states[serial])
            self._stations[serial].start()

    def phones(self) -> list[Phone]:
        """Lists the phones that adb still lists, as their stations last found them."""
        stations = (self._stations[serial] for serial in sorted(self._stations))
        return [station.phone for station in stations if station.phone and station.state is not None]

    def join(self) -> None:
        """Waits for every station to end."""
        for station in self._stations.values():
            station.join()


class Announcer:
    """Sends the agent's presence when it changes, and every PRESENCE_INTERVAL_S."""

    def __init__(self, client: WorkClient, name: str, on_heard: Callable[[], None]) -> None:
        self._client = client
        self._on_heard = on_heard
        self._presence = Presence(name=name, role="agent", version=__version__, abilities=all_abilities())
        self._due = 0.0
        self._outage = Outage(f"the service at {client.url}")

    def announce(self, phones: Iterable[Phone]) -> None:
        """Sends these phones if they have changed or it is time.

        Of the service's errors, only a refused token raises.
        """
        before, now = self._presence.phones, tuple(phones)
        if _standings(now) == _standings(before) and time.monotonic() < self._due:
            return
        _log_changes(before, now)
        self._presence = self._presence.model_copy(update={"phones": now})
        try:
            self._client.announce(self._presence)
        except AccessError:
            raise
        except HexrigError as error:
            self._outage.begin(str(error))
            self._due = time.monotonic() + ANNOUNCE_RETRY_INTERVAL_S
        else:
            self._outage.end()
            self._on_heard()
            self._due = time.monotonic() + PRESENCE_INTERVAL_S


class Outage:
    """Logs once that something is away, and once that it is back."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._away = False

    def begin(self, reason: str) -> None:
        """Notes that the subject is away, and logs the reason unless it was away already."""
        if not self._away:
            log.warning("waiting for %s: %s", self._subject, reason)
        self._away = True

    def end(self) -> None:
        """Notes that the subject answers, and logs that if it was away."""
        if self._away:
            log.info("%s is back", self._subject)
        self._away = False


def _standings(phones: Iterable[Phone]) -> set[tuple[str | None, ...]]:
    """Gives what must be announced at once if it changes. The vitals are left out, since they change all the time."""
    return {(phone.serial, phone.soc, phone.problem) for phone in phones}


def _log_changes(before: tuple[Phone, ...], now: tuple[Phone, ...]) -> None:
    for serial in sorted({phone.serial for phone in before} - {phone.serial for phone in now}):
        log.info("%s: gone", serial)
    for phone in now:
        if _standings([phone]) <= _standings(before):
            continue
        if phone.problem:
            log.warning("%s: %s", phone.serial, phone.problem)
        else:
            log.info("%s: online, %s, executor %s", phone.serial, phone.soc or "unknown SoC", phone.executor)
